"""The jobs of an `sts` task: each pair's similarity as the model would ship, and by variant."""

from torch import Tensor

from danlu.datasets.metrics.similarity import cosines
from danlu.formats.embeddings import Description
from danlu.formats.pipeline import Similarity
from danlu.recipe.embeddings import StsSettings, variant_name
from ray_train.downstream.assignment import Assignment
from ray_train.embeddings.calibration import fit_calibrator
from ray_train.embeddings.encoder import Encoder
from ray_train.embeddings.flow import fit_flow
from ray_train.embeddings.handover import MAIN
from ray_train.embeddings.whitening import fit_whitening
from ray_train.launcher import Json

_ENCODING_SHARE = 0.9  # of the progress bar
_NORMS = {"manhattan": 1, "euclidean": 2}


def score_pairs(assignment: Assignment) -> Json:
    pairs = [each for each in assignment.asked if each.pair is not None]
    asked = [text for each in pairs for text in (each.text, each.pair or "")]
    return (_as_shipped if MAIN in assignment.settings else _by_variant)(assignment, asked)


def _as_shipped(assignment: Assignment, asked: list[str]) -> Json:
    """The lone sentences are those that the line's encoder is calibrated on."""
    shipped = Description.model_validate(assignment.settings[MAIN])
    lone = [each.text for each in assignment.asked if each.pair is None]
    encoder = Encoder(assignment.model, shipped.max_length, assignment.hardware.device)
    [vectors] = encoder.encode([*asked, *lone], [shipped.pooling], assignment.report).values()
    pairs, fitting = vectors.split([len(asked), len(lone)])
    if calibrator := fit_calibrator(shipped, fitting, assignment.settings.get("seed", 0)):
        return {MAIN: cosines(calibrator(pairs).numpy())}
    similarity = encoder.pipeline.similarity if shipped.pooling == "own" else "cosine"
    return {MAIN: _similarities(pairs, similarity)}


def _similarities(pairs: Tensor, similarity: Similarity) -> list[float]:
    if similarity == "cosine":
        return cosines(pairs.numpy())
    first, second = pairs[::2].double(), pairs[1::2].double()
    if similarity == "dot":
        return (first * second).sum(1).tolist()
    return [-each for each in (first - second).norm(_NORMS[similarity], dim=1).tolist()]


def _by_variant(assignment: Assignment, asked: list[str]) -> Json:
    """For each seed, the cosines by variant, from one encoding. Only the flows differ by seed."""
    given = dict(assignment.settings)
    seeds, settings = given.pop("seeds"), StsSettings.model_validate(given)
    encoded = Encoder(assignment.model, settings.max_length, assignment.hardware.device).encode(
        [*asked, *(each.text for each in assignment.train)],
        settings.poolings,
        lambda done: assignment.report(_ENCODING_SHARE * done),
    )
    runs: list[dict[str, list[float]]] = [{} for _ in seeds]
    for number, (pooling, vectors) in enumerate(encoded.items(), 1):
        pairs, fitting = vectors[: len(asked)], vectors[len(asked) :]
        variants: dict[str, list[Tensor]] = {"none": [pairs] * len(seeds)}
        if "flow" in settings.calibrations:
            variants["flow"] = [fit_flow(fitting, settings.flow, seed)(pairs) for seed in seeds]
        if "whitening" in settings.calibrations:
            whitened = fit_whitening(fitting, settings.whitening_dimensions)(pairs)
            variants["whitening"] = [whitened] * len(seeds)
        for calibration, by_seed in variants.items():
            for run, calibrated in zip(runs, by_seed, strict=True):
                run[variant_name(pooling, calibration)] = cosines(calibrated.numpy())
        assignment.report(_ENCODING_SHARE + (1 - _ENCODING_SHARE) * number / len(encoded))
    return {"runs": runs}
