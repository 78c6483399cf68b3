"""Checks all that a recipe needs of its services and machines, and names the fix for each lack."""

import os
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from danlu import machine, progress
from danlu.errors import DanluError
from danlu.io.locations import fail_fast
from danlu.io.store import Store
from danlu.recipe import Recipe
from danlu.storage.sources import find_files
from danlu.wording import counted, size
from danlu.workspace import Workspace
from flows.server import has_own_server
from tasks.engines import Engines
from tasks.engines.devices import choose_devices

_LEAST_FREE_BYTES = 2e9


@dataclass(frozen=True)
class Diagnosis:
    subject: str
    status: Literal["passed", "failed"]
    detail: str
    fix: str = ""


@dataclass
class Doctor:
    """Each check yields what it finds, and raises a `DanluError` where it cannot go on."""

    recipe: Recipe
    _probe: str | None = None  # a file in the workspace, which every node must see
    _sources: list[str] = field(default_factory=list)  # the first file of each

    def examine(self) -> list[Diagnosis]:
        checks: dict[str, Callable[[], Iterator[Diagnosis]]] = {
            "workspace": self._workspace,
            "sources": self._source_files,
            "this machine": self._this_machine,
            "Prefect": self._prefect,
            "Dask": self._dask,
            "Ray": self._ray,
        }
        found: list[Diagnosis] = []
        is_new = not Path(self.recipe.workspace).exists()
        try:
            for subject, check in checks.items():
                with progress.track(f"Checking {subject}"):
                    found += _until_failure(subject, check())
        finally:
            if self._probe:
                Store(self._probe).remove()
            if is_new:
                with suppress(OSError):
                    Path(self.recipe.workspace).rmdir()
        return found

    def _workspace(self) -> Iterator[Diagnosis]:
        store, name = Workspace(self.recipe.workspace).store, f".probe-{uuid.uuid4().hex}"
        try:
            with fail_fast():
                store.create(name, b"first")
        except OSError as error:
            fix = "check that the bucket exists, and the AWS credentials"
            raise DanluError(
                f"cannot write to {store.url}: {error}",
                fix="choose a folder that you can write to" if store.is_local else fix,
            ) from error
        self._probe = store.locate(name)
        yield Diagnosis("workspace", "passed", f"{store.url} takes create-only writes")

    def _source_files(self) -> Iterator[Diagnosis]:
        for source in self.recipe.corpus.sources:
            check = self._source(source.name, source.path)
            yield from _until_failure(f"source {source.name}", check)

    def _source(self, name: str, path: str) -> Iterator[Diagnosis]:
        with fail_fast():
            files = find_files(path, name)
        self._sources += [file.location for file in files if file.size][:1]
        detail = f"{len(files):,} files, {size(sum(file.size for file in files))}"
        yield Diagnosis(f"source {name}", "passed", detail)

    def _this_machine(self) -> Iterator[Diagnosis]:
        yield from _judge("this machine", [machine.describe((), None)], ())
        workspace = Path(self.recipe.workspace)
        if workspace.is_dir() and (free := machine.free_bytes(workspace)) < _LEAST_FREE_BYTES:
            fix = "make room, or see what `danlu gc` would free"
            yield Diagnosis("workspace", "failed", f"its disk has {size(free)} free", fix)

    def _prefect(self) -> Iterator[Diagnosis]:
        if not has_own_server():
            yield Diagnosis("Prefect", "passed", "embedded, since PREFECT_API_URL is not set")
            return
        import httpx
        import prefect
        from prefect.client.orchestration import get_client

        try:
            with get_client(sync_client=True) as client:
                version = client.api_version()
        except httpx.HTTPStatusError as error:
            fix = "set PREFECT_API_AUTH_STRING, and end PREFECT_API_URL with /api"
            raise DanluError(
                f"the server answered {error.response.status_code}", fix=fix
            ) from error
        except httpx.HTTPError as error:
            fix = "start it, or unset PREFECT_API_URL to use an embedded server"
            raise DanluError(f"cannot reach the server: {error}", fix=fix) from error
        if _release(version) < _release(prefect.__version__):
            cause = f"the server is {version}, older than this client's {prefect.__version__}"
            raise DanluError(cause, fix="upgrade the server")
        host = httpx.URL(os.environ["PREFECT_API_URL"]).host
        yield Diagnosis("Prefect", "passed", f"version {version} at {host}")

    def _dask(self) -> Iterator[Diagnosis]:
        if self.recipe.compute.dask == "local":
            yield Diagnosis("Dask", "passed", "local")
            return
        from tasks.engines.dask_cluster import connect, describe_workers

        with connect(self.recipe.compute.dask, patience=10) as client:
            workers = describe_workers(client, self._probe, self._sources)
        yield from _judge("Dask", workers, machine.DASK_LIBRARIES)

    def _ray(self) -> Iterator[Diagnosis]:
        devices = choose_devices(self.recipe)
        compute = devices.compute
        if compute.ray == "local" and not compute.accelerator:
            yield Diagnosis("Ray", "passed", devices.remark or "local, on the CPU")
            return
        with Engines(compute) as engines:
            pool = engines.ray.describe_pool(self._probe)
        yield from _judge("Ray", pool.nodes, machine.RAY_LIBRARIES)
        if lack := pool.shortfall:
            yield Diagnosis("Ray pool", "failed", lack.cause, lack.fix)
        else:
            yield Diagnosis("Ray pool", "passed", pool.supply)


def _until_failure(subject: str, check: Iterator[Diagnosis]) -> Iterator[Diagnosis]:
    try:
        yield from check
    except DanluError as error:
        yield Diagnosis(subject, "failed", error.cause, error.fix)


def _judge(
    engine: str, nodes: Sequence[machine.Machine], libraries: Sequence[str]
) -> Iterator[Diagnosis]:
    """Yields one line for each failure, with the hosts that have it, or else one for all."""
    failures: dict[tuple[str, str], dict[str, None]] = {}
    for node in nodes:
        for failure in _failures(node, machine.versions(libraries)):
            failures.setdefault(failure, {})[node["host"]] = None
    for (cause, fix), hosts in failures.items():
        yield Diagnosis(f"{engine}: {', '.join(hosts)}", "failed", cause, fix)
    if not failures:
        free = f"{size(min(node['free_bytes'] for node in nodes))} of disk free"
        cards = sorted({card for node in nodes if (card := node.get("gpu"))})
        hosts_up = len({node["host"] for node in nodes})
        agree = f"{counted(hosts_up, 'host')} with the same versions, the workspace and {free}"
        yield Diagnosis(engine, "passed", "; ".join([agree if libraries else free, *cards]))


def _failures(node: machine.Machine, ours: dict[str, str]) -> Iterator[tuple[str, str]]:
    if unlike := machine.differences(ours, node["versions"]):
        yield f"it has {unlike}", machine.INSTALL_THE_SAME
    if node["workspace_problem"]:
        yield node["workspace_problem"], machine.SHARE_THE_WORKSPACE
    if node["source_problem"]:
        yield node["source_problem"], "put the sources on S3, or at the same path on every worker"
    if node["free_bytes"] < _LEAST_FREE_BYTES:
        yield (
            f"it has {size(node['free_bytes'])} of disk free",
            "make room, or point DANLU_CACHE and TMPDIR at a larger disk",
        )
    if problem := node.get("gpu_problem"):
        yield problem[0], problem[2]


def _release(version: str) -> list[int]:
    return [int(part) for part in version.split(".")[:2]]
