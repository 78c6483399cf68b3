"""The one runner of every stage: it decides, then builds, commits and gates."""

import time
import uuid
from collections.abc import Mapping, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, replace
from importlib import metadata
from itertools import chain
from typing import Any, Self

from danlu import progress
from danlu.errors import DanluError
from danlu.io.store import Checksum, Store
from danlu.recipe.base import Gate
from danlu.storage import Artifact, Manifest, digest_of
from danlu.storage.layout import DERIVED
from danlu.storage.leases import leased
from danlu.storage.sharing import share
from danlu.storage.sources import ChecksumMemo, require_unchanged
from danlu.version import __version__
from data_quality import measurements
from data_quality.checks import Suite
from tasks.core.decision import Decision, decide
from tasks.core.stage import Built, Inputs, Job, Stage
from tasks.engines import Engines
from tasks.engines.memo import Memo

_LIBRARIES = ("dask", "datasketch", "great_expectations", "prefect", "ray", "tokenizers", "torch",
              "transformers")  # fmt: skip


@dataclass(frozen=True)
class Outcome:
    """What came of running a stage."""

    artifact: Artifact
    reused: bool
    reason: str
    seconds: float = 0
    role: str = ""  # by default its kind

    def unless_refused(self) -> Self:
        if self.artifact.status == "refused":
            raise GateRefusedError([self])
        return self


def describe_outcomes(outcomes: Sequence[Outcome]) -> dict[str, Any]:
    """The `artifacts` of a command's JSON, by role."""
    return {
        each.role or each.artifact.ref.kind: {
            "ref": str(each.artifact.ref),
            "reused": each.reused,
            "reason": each.reason,
            "status": each.artifact.status,
            "seconds": round(each.seconds, 1),
            "metrics": each.artifact.metrics,
        }
        for each in outcomes
    }


class GateRefusedError(DanluError):
    """The line stopped at a gate. The last of the outcomes is the refused one."""

    exit_status = 3

    def __init__(self, outcomes: list[Outcome]) -> None:
        artifact = outcomes[-1].artifact
        assert artifact.judgement is not None
        failures = artifact.judgement.failures
        told = (
            f"{each.complaint} (expected {each.expected}; found {each.observed})"
            for each in failures
        )
        fixes = list(dict.fromkeys(each.advice for each in failures if each.advice))
        if keys := dict.fromkeys(each.setting for each in failures if each.setting):
            fixes.append(f"see {', '.join(keys)}")
        super().__init__(
            f"the gate refused {artifact.ref}: {'; '.join(told)}",
            str(artifact.ref),
            "; ".join(fixes),
        )
        self.outcomes, self.failures = outcomes, failures
        self.args = (outcomes,)  # what unpickling passes to this constructor


class Runner:
    """Runs one stage. Making it refuses the stage's bad input, before any engine starts."""

    def __init__(self, stage: Stage, memo: ChecksumMemo) -> None:
        self.stage, self.workspace = stage, stage.workspace
        self.sources = stage.prepare(memo)
        self._named_inputs = stage.named_inputs()
        self._rival: str | None = None
        own_suite = getattr(stage.recipe.gates, stage.kind, Gate()).suite
        self.suite = Suite.assemble(stage.kind, stage.checks(), own_suite)

    @property
    def inputs(self) -> Inputs:
        """Its inputs, once it is bound to them."""
        return self.inputs_among({})

    def awaited(self, artifacts: Mapping[str, Artifact]) -> list[str]:
        """The kinds that it needs, and that are neither named by the recipe nor among these."""
        return [
            kind for kind in self.stage.needs if kind not in {**artifacts, **self._named_inputs}
        ]

    def inputs_among(self, artifacts: Mapping[str, Artifact]) -> Inputs:
        return {kind: artifacts[kind] for kind in self.awaited({})} | self._named_inputs

    def bound_to(self, artifacts: Mapping[str, Artifact]) -> Self:
        """A copy whose inputs are settled, so that it can run apart from its line."""
        runner = copy(self)
        runner._named_inputs = dict(self.inputs_among(artifacts))
        # Recorded, so that a challenger is known for one even if no verdict ever follows.
        runner._rival = str(artifacts["champion"].ref) if "champion" in artifacts else None
        return runner

    def decide(self, inputs: Inputs) -> Decision:
        return decide(self.stage, inputs, self.sources, self.suite.key)

    def materialise(self, inputs: Inputs, engines: Engines, flow_run: str | None = None) -> Outcome:
        """The stage's artifact, judged by today's gate. The caller must stop if it was refused."""
        assert all(artifact.status == "accepted" for artifact in inputs.values())
        started, stage = time.monotonic(), self.stage
        self.workspace.initialise()
        decision = self.decide(inputs)
        if decision.artifact is None:
            artifact, built = self._build_once(decision, inputs, engines, flow_run)
        else:
            fingerprint = decision.artifact.manifest.fingerprint
            artifact, built = self.workspace.claim(stage.kind, stage.name, fingerprint), False
        is_judged = artifact.judgement and artifact.judgement.key == self.suite.key
        if decision.action != "reuse" and not is_judged:
            artifact = self._judge(artifact)
        return Outcome(artifact, not built, decision.reason, time.monotonic() - started, stage.role)

    def _build_once(
        self, decision: Decision, inputs: Inputs, engines: Engines, flow_run: str | None
    ) -> tuple[Artifact, bool]:
        stage, store, fingerprint = self.stage, self.workspace.store, decision.order.fingerprint
        key = f"{stage.kind}/{fingerprint}"
        donor = stage.donor(inputs)
        needed = [*inputs.values(), *filter(None, [decision.parent, donor])]
        with leased(store / f"leases/{key}", [each.manifest.fingerprint for each in needed]):
            if self.workspace.find(stage.kind, stage.name, fingerprint):  # made while we waited
                return self.workspace.claim(stage.kind, stage.name, fingerprint), False
            progress.say(f"Building {stage.kind}/{stage.name}: {decision.reason}")
            folder = f"data/{key}/{uuid.uuid4().hex[:8]}"
            job = Job(
                inputs=inputs,
                sources=self.sources,
                settings=decision.order.settings,
                parent=decision.parent,
                output=store / folder,
                work=store / f"work/{key}",
                cache=store / f"cache/{stage.kind}",
                engines=engines,
                memo=Memo(store / DERIVED, stage.name),
                donor=donor
                and self.workspace.get(donor.ref),  # `gc` may have come before the lease
            )
            manifest = self._build(job, decision, folder, flow_run)
            artifact = self.workspace.commit(manifest, stage.name)
            won = artifact.manifest.folder == folder
            (job.work if won else job.output).remove()
            return artifact, won

    def _build(self, job: Job, decision: Decision, folder: str, flow_run: str | None) -> Manifest:
        stage, started = self.stage, time.monotonic()
        try:
            built = stage.build(job)
            if built.shared:
                self.workspace.allow_sharing()
            measured = stage.measure(replace(job, output=share(job.output, built.shared)), built)
            job.output.write(measurements.PATH, measured.encode())
            files = _checksums(job.output, built)
            job.output.flush()
            for file in chain.from_iterable(job.sources.values()):
                require_unchanged(file)
        except BaseException:
            with suppress(Exception):  # the first failure is the one worth telling
                job.output.remove()
            raise
        payload = {
            path: file.sha256 for path, file in files.items() if path.startswith(stage.payload)
        }
        return Manifest(
            kind=stage.kind,
            stage_version=stage.version,
            fingerprint=decision.order.fingerprint,
            content=digest_of(payload),
            inputs={kind: artifact.as_input() for kind, artifact in job.inputs.items()},
            parent=job.parent.as_input() if job.parent else None,
            rival=self._rival,
            sources=job.sources,
            settings=job.settings,
            folder=folder,
            files=files,
            metrics=built.metrics | measured.metrics,
            reason=decision.reason,
            seconds=round(time.monotonic() - started, 2),
            versions={"danlu": __version__} | {name: metadata.version(name) for name in _LIBRARIES},
            flow_run=flow_run,
        )

    def _judge(self, artifact: Artifact) -> Artifact:
        with progress.track(f"Judging {artifact.ref}"):
            from data_quality.gate import judge

            judgement = judge(artifact, self.suite, self.workspace.store)
        return self.workspace.record_judgement(artifact, judgement)


def _checksums(output: Store, built: Built) -> dict[str, Checksum]:
    own = {path: built.checksums.get(path) or output.checksum(path) for path in output.walk()}
    return dict(sorted((own | built.files).items()))
