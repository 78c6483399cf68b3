"""The export's loss on held-out text that neither it nor an ancestor has trained on."""

import json
import math
from typing import NamedTuple

from danlu.storage import Artifact, digest_of
from danlu.workspace import Workspace
from ray_train.launcher import Json
from tasks.core.stage import Job
from tasks.evaluation.jobs import JobData, JobRunner, RayJob

_FUNCTION = "ray_train.downstream.held_out:held_out_loss"
_LARGEST_LOSS = 700  # of which the perplexity is still a float


class Probe(NamedTuple):
    """What decides the sequences and their masks."""

    sequence_length: int
    seed: int
    tokens: int

    @classmethod
    def of(cls, model: Artifact) -> "Probe":
        keys = ("sequence_length", "seed", "validation_tokens")
        return cls(*(model.manifest.settings[key] for key in keys))


def measure_held_out(workspace: Workspace, job: Job, probe: Probe | None = None) -> Json:
    """By the model's own probe, unless one is given."""
    from tasks.overlap.unseen import unseen_holdout

    model, tokens = job.inputs["model"], job.inputs["tokens"]
    start = model.manifest.inputs.get("pretrained")
    holdout = unseen_holdout(workspace, tokens, workspace.get(start.ref) if start else None, job)
    text = _validation_text(probe or Probe.of(model), holdout.tokens, holdout.split)
    settings = {"mode": "as-is", "precision": "fp32"}
    scoring = RayJob("held-out loss", _FUNCTION, 1, settings, text)
    runner = JobRunner(model, job)
    runner.finish([scoring])
    result = runner.result(scoring)
    loss = result["loss"] if result["targets"] and result["loss"] < _LARGEST_LOSS else None
    return {
        "loss": loss,
        "perplexity": None if loss is None else math.exp(loss),
        "loss_split": holdout.split,
        "spoilt_documents": holdout.left_out,
    }


def _validation_text(probe: Probe, tokens: Artifact, split: str) -> JobData:
    from ray_train.data import describe_validation

    facts = describe_validation(tokens, *probe, split=split).model_dump()
    content = json.dumps({"train": [], "asked": [], "facts": facts}).encode()
    shards = [shard["checksum"] for shard in facts["shards"]]  # whatever their location
    return JobData(content, digest_of(tokens.manifest.content, probe, shards))
