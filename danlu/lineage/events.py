"""An artifact as an OpenLineage run. Its ids follow from it, so sending again adds nothing new.

A name is a data set, and a number is a version of it. No document's text goes into an event.
"""

import uuid
from datetime import datetime, timedelta
from typing import Any

from openlineage.client.event_v2 import InputDataset, Job, OutputDataset, Run, RunEvent, RunState
from openlineage.client.facet_v2 import (
    data_quality_assertions_dataset,
    dataset_version_dataset,
    error_message_run,
    output_statistics_output_dataset,
    processing_engine_run,
)

from danlu.io.locations import is_url
from danlu.storage import Artifact, Ref, Registry
from danlu.version import __version__

_PRODUCER = f"urn:danlu:{__version__}"
_MAX_FILES = 1_000  # of a source. One with more is a single data set, named by its folder


def events_of(registry: Registry, artifact: Artifact) -> list[RunEvent]:
    """Makes two events for the build, and two for its gate, which reads what the build wrote."""
    manifest, judgement, ref = artifact.manifest, artifact.judgement, artifact.ref
    earlier = filter(None, [*manifest.inputs.values(), manifest.parent])
    inputs = [_dataset(InputDataset, registry, Ref.parse(each.ref)) for each in earlier]
    inputs += _sources(artifact)
    statistics = output_statistics_output_dataset.OutputStatisticsOutputDatasetFacet(
        rowCount=artifact.metrics.get("kept"),
        size=artifact.size,
        fileCount=len(manifest.files),
        producer=_PRODUCER,
    )
    output = _dataset(OutputDataset, registry, ref, outputFacets={"outputStatistics": statistics})
    job = f"{ref.name}.{ref.kind}"
    started = manifest.created - timedelta(seconds=manifest.seconds)
    events = [
        _event(artifact, job, RunState.START, started, inputs=inputs, outputs=[output]),
        _event(artifact, job, RunState.COMPLETE, manifest.created, inputs=inputs, outputs=[output]),
    ]
    if judgement:
        job, judged = f"{job}.gate", [_judged(registry, artifact)]
        end = RunState.COMPLETE if judgement.passed else RunState.FAIL
        events += [
            _event(artifact, job, RunState.START, manifest.created, judgement.key, inputs=judged),
            _event(artifact, job, end, judgement.created, judgement.key, inputs=judged),
        ]
    return events


def _event(
    artifact: Artifact, job: str, state: RunState, time: datetime, key: str = "", **datasets: Any
) -> RunEvent:
    manifest = artifact.manifest
    identity = f"danlu:{job}:{manifest.fingerprint}:{manifest.created.isoformat()}:{key}"
    version = manifest.versions.get("danlu", __version__)
    facets: dict[str, Any] = {
        "processing_engine": processing_engine_run.ProcessingEngineRunFacet(
            version, "danlu", producer=_PRODUCER
        )
    }
    if state is RunState.FAIL and artifact.judgement:
        failed = "; ".join(each.complaint for each in artifact.judgement.failures)
        facets["errorMessage"] = error_message_run.ErrorMessageRunFacet(
            f"the gate refused {artifact.ref}: {failed}", "python", producer=_PRODUCER
        )
    return RunEvent(
        eventTime=time.isoformat(),
        eventType=state,
        run=Run(str(uuid.uuid5(uuid.NAMESPACE_URL, identity)), facets),
        job=Job("danlu", job),
        producer=_PRODUCER,
        **datasets,
    )


def _judged(registry: Registry, artifact: Artifact) -> InputDataset:
    assert artifact.judgement
    assertions = [
        data_quality_assertions_dataset.Assertion(each.expectation, each.passed, name=each.check)
        for each in artifact.judgement.findings
    ]
    facet = data_quality_assertions_dataset.DataQualityAssertionsDatasetFacet(
        assertions, producer=_PRODUCER
    )
    facets = {"dataQualityAssertions": facet}
    return _dataset(InputDataset, registry, artifact.ref, inputFacets=facets)


def _sources(artifact: Artifact) -> list[InputDataset]:
    datasets = []
    for files in artifact.manifest.sources.values():
        if len(files) > _MAX_FILES:
            folder = files[0].location.removesuffix(files[0].name).rstrip("/")
            datasets.append(InputDataset(*_address(folder)))
        else:
            datasets += [
                InputDataset(*_address(file.location), facets=_version(f"sha256:{file.sha256}"))
                for file in files
            ]
    return datasets


def _dataset(role: Any, registry: Registry, ref: Ref, **facets: Any) -> Any:
    address = _address(registry.store.locate(f"{ref.kind}/{ref.name}"))
    return role(*address, facets=_version(str(ref.number)), **facets)


def _version(version: str) -> dict[str, Any]:
    facet = dataset_version_dataset.DatasetVersionDatasetFacet(version, producer=_PRODUCER)
    return {"version": facet}


def _address(location: str) -> tuple[str, str]:
    """Gives a namespace and a name, by OpenLineage's conventions for files and for stores."""
    if not is_url(location):
        return "file", location
    protocol, _, rest = location.partition("://")
    bucket, _, key = rest.partition("/")
    return f"{protocol}://{bucket}", key
