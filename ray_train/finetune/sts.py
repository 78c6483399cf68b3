"""The similarity of sentence pairs: as the model would ship, and by pooling and calibration."""

from collections.abc import Sequence

from torch import Tensor

from danlu.datasets.metrics import cosines
from danlu.formats.model import Description
from danlu.formats.pipeline import NORMS, Similarity
from danlu.recipe.embeddings import variant_name
from danlu.recipe.evaluate import StsSettings
from ray_train.embeddings.calibration import fit_calibrator, fit_flow, fit_whitening
from ray_train.embeddings.jobs import load_encoder
from ray_train.finetune.job import JobInputs

_ENCODING_SHARE = 0.9  # of the progress bar


def score_as_shipped(inputs: JobInputs, shipped: Description, seed: int) -> list[float]:
    """The lone sentences among those asked are the ones that the encoder is calibrated on."""
    paired, lone = _paired(inputs), [each.text for each in inputs.asked if each.pair is None]
    encoder = load_encoder(inputs.model, shipped.max_length, inputs.gpu)
    [vectors] = encoder.encode([*paired, *lone], [shipped.pooling], inputs.report).values()
    pairs, fitting = vectors.split([len(paired), len(lone)])
    if calibrator := fit_calibrator(shipped, fitting, seed):
        return cosines(calibrator(pairs).numpy())
    similarity = encoder.pipeline.similarity if shipped.pooling == "own" else "cosine"
    return _similarities(pairs, similarity)


def score_variants(
    inputs: JobInputs, settings: StsSettings, seeds: Sequence[int | None]
) -> list[dict[str, list[float]]]:
    """For each seed, the cosines by variant, from one encoding. Only the flows differ by seed."""
    paired = _paired(inputs)
    encoded = load_encoder(inputs.model, settings.max_length, inputs.gpu).encode(
        [*paired, *(each.text for each in inputs.train)],
        settings.poolings,
        lambda done: inputs.report(_ENCODING_SHARE * done),
    )
    runs: list[dict[str, list[float]]] = [{} for _ in seeds]
    for number, (pooling, vectors) in enumerate(encoded.items(), 1):
        pairs, fitting = vectors[: len(paired)], vectors[len(paired) :]
        variants: dict[str, list[Tensor]] = {"none": [pairs] * len(seeds)}
        if "flow" in settings.calibrations:
            variants["flow"] = [fit_flow(fitting, settings.flow, n or 0)(pairs) for n in seeds]
        if "whitening" in settings.calibrations:
            whitened = fit_whitening(fitting, settings.whitening_dimensions)(pairs)
            variants["whitening"] = [whitened] * len(seeds)
        for calibration, by_seed in variants.items():
            for run, calibrated in zip(runs, by_seed, strict=True):
                run[variant_name(pooling, calibration)] = cosines(calibrated.numpy())
        inputs.report(_ENCODING_SHARE + (1 - _ENCODING_SHARE) * number / len(encoded))
    return runs


def _paired(inputs: JobInputs) -> list[str]:
    """The first and the second sentence of each pair in turn."""
    pairs = ((each.text, each.pair) for each in inputs.asked if each.pair is not None)
    return [text for pair in pairs for text in pair]


def _similarities(pairs: Tensor, similarity: Similarity) -> list[float]:
    if similarity == "cosine":
        return cosines(pairs.numpy())
    first, second = pairs[::2].double(), pairs[1::2].double()
    if similarity == "dot":
        return (first * second).sum(1).tolist()
    return [-each for each in (first - second).norm(NORMS[similarity], dim=1).tolist()]
