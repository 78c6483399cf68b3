"""The models' losses on held-out text."""

import json
import math
from collections.abc import Mapping, Sequence

import numpy as np

from danlu.formats.verdict import Role, Subject
from danlu.io.store import Checksum
from danlu.recipe.retrain import Trial
from danlu.storage import Artifact
from danlu.text.passages import Passage
from tasks.core.stage import Job
from tasks.evaluation.jobs import JobData, JobRunner, RayJob
from tasks.evaluation.model_facts import ModelFacts
from tasks.evaluation.verdict.blanks import Blanks, Reader, make_blanks
from tasks.retrain.ruling import Drawn, Evidence, paired_interval

_FUNCTION = "ray_train.downstream.blanks:fill_blanks"
_LEAST_COVERAGE = 0.25
_NEAR_CHANCE = 0.9  # of the loss of a blind guess


class UntrainedHeadError(Exception):
    """The champion cannot fill blanks, so to beat it at that would prove nothing."""


def weigh_text(
    subject: Subject,
    passages: Sequence[Passage],
    models: Mapping[Role, Artifact],
    seeds: Sequence[int],
    trial: Trial,
    job: Job,
) -> Evidence:
    able = {role: model for role, model in models.items() if ModelFacts.of(model).predicts_masks}
    if "champion" not in able or "challenger" not in able:
        raise UntrainedHeadError
    readers = {role: Reader.of(model) for role, model in able.items()}
    blanks, notes = make_blanks(passages, readers, seeds), []
    if passages and blanks.coverage < _LEAST_COVERAGE and "published" in readers:
        del readers["published"]
        notes.append("the published model's tokenizer is too different for it to be scored on text")
        blanks = make_blanks(passages, readers, seeds)
    evidence = Evidence(subject, subject, "loss", len(seeds), notes=notes)
    if not blanks.counts:
        evidence.doubt = "the tokenizers agree on no token" if passages else "none is held out"
        return evidence
    if not blanks.same_tokenizer:
        notes.append(
            f"the tokenizers differ, so losses on {subject} are of the {blanks.coverage:.0%} of "
            "tokens on which they agree, chosen from the vocabulary that they share"
        )
    ids, examples = _examples(passages, blanks, trial.min_examples)
    counts = np.bincount(examples, blanks.counts)
    losses = {
        role: np.bincount(examples, _losses(models[role], subject, facts, job))
        for role, facts in blanks.questions.items()
    }

    def gain(chosen: Drawn, _runs: Drawn | None = None) -> float:
        challenger, champion = losses["challenger"][chosen].sum(), losses["champion"][chosen].sum()
        return float(100 * (1 - challenger / champion))

    evidence.scores = {role: float(each.sum() / counts.sum()) for role, each in losses.items()}
    chance = math.log(len(blanks.questions["champion"]["choices"]))
    is_imported = models["champion"].ref.kind == "pretrained"
    if is_imported and evidence.scores["champion"] > _NEAR_CHANCE * chance:
        raise UntrainedHeadError  # it was saved with a head of random weights
    evidence.rows = [
        {"id": id_, "blanks": int(counts[n])} | {r: losses[r][n] / counts[n] for r in losses}
        for n, id_ in enumerate(ids)
    ]
    evidence.gain = gain(np.arange(len(ids)))
    if len(ids) < trial.min_examples:
        evidence.doubt = f"too little is held out for an interval ({trial.min_examples} needed)"
    elif blanks.coverage < _LEAST_COVERAGE:
        evidence.doubt = "the tokenizers agree on too few tokens"
    else:
        evidence.interval = paired_interval(gain, len(ids))
    return evidence


def _examples(passages: Sequence[Passage], blanks: Blanks, enough: int) -> tuple[list[str], Drawn]:
    """The document of each example, and the example of each sequence.

    An example is a document, since its passages are alike; with too few documents, a passage.
    """
    documents = [passages[number].document for number in blanks.passages]
    keys = documents if len(set(documents)) >= enough else blanks.passages
    _, firsts, examples = np.unique(keys, return_index=True, return_inverse=True)
    return [documents[first] for first in firsts], examples


def _losses(model: Artifact, subject: str, facts: Mapping[str, object], job: Job) -> list[float]:
    content = json.dumps({"train": [], "asked": [], "facts": facts}).encode()
    # A published model may lack some of its head. It then scores as chance would.
    settings = {"precision": "fp32"} | ({"mode": "as-is"} if model.ref.kind == "model" else {})
    data = JobData(content, Checksum.of(content).sha256[:32])
    scoring, runner = (
        RayJob(f"{model.ref} on {subject}", _FUNCTION, 1, settings, data),
        JobRunner(model, job),
    )
    runner.finish([scoring])
    return list(runner.result(scoring)["losses"])
