"""What a machine has, and whether it agrees with the one that runs the flow."""

import hashlib
import platform
import shutil
import socket
import tempfile
import uuid
from collections.abc import Mapping, Sequence
from functools import cache
from importlib import metadata
from pathlib import Path

from typing_extensions import TypedDict

from danlu.errors import InputError
from danlu.io.locations import fail_fast
from danlu.io.store import Store, open_location
from danlu.storage.node_cache import cache_folder
from danlu.version import __version__

# What must be equal for pickled tasks to load, and for results to be the same everywhere.
DASK_LIBRARIES = ("distributed", "numpy", "pyarrow", "pydantic", "tokenizers")
RAY_LIBRARIES = ("ray", "torch", "transformers", "numpy")

INSTALL_THE_SAME = "install one checkout of Danlu, with its requirements.lock, on every machine"
SHARE_THE_WORKSPACE = (
    "use an s3:// workspace, and give every machine the AWS credentials and AWS_ENDPOINT_URL"
)

_PATIENCE_SECONDS = 45
_WORKERS_PACKAGES = ("danlu", "data_quality", "ray_train", "tasks")


class Machine(TypedDict):
    """A machine's account of itself. A plain dictionary, which any version of Danlu can send."""

    host: str
    versions: dict[str, str]
    free_bytes: int
    workspace_problem: str | None
    source_problem: str | None
    gpu: str | None  # its name, if one was tried
    gpu_problem: tuple[str, str, str] | None  # the cause, place and fix


def versions(libraries: Sequence[str]) -> dict[str, str]:
    python = ".".join(platform.python_version_tuple()[:2])
    return {"danlu": f"{__version__} ({_source_digest()})", "python": python} | {
        name: _version(name) for name in libraries
    }


def _version(library: str) -> str:
    try:
        return metadata.version(library).partition("+")[0]  # a CPU build may drive CUDA ones
    except metadata.PackageNotFoundError:
        return "none"


@cache
def _source_digest() -> str:
    """Two checkouts share a version number."""
    root, digest = Path(__file__).parents[1], hashlib.sha256()
    for package in _WORKERS_PACKAGES:
        for path in sorted((root / package).rglob("*.py")):
            digest.update(path.read_bytes())
    return digest.hexdigest()[:8]


def differences(ours: Mapping[str, str], theirs: Mapping[str, str]) -> str:
    unlike = (name for name in ours if theirs.get(name) != ours[name])
    return ", ".join(f"{name} {theirs.get(name)} in place of {ours[name]}" for name in unlike)


def describe(libraries: Sequence[str], probe: str | None, sources: Sequence[str] = ()) -> Machine:
    """`probe` is a file that the flow's machine sees in the workspace; one is written beside it."""
    with fail_fast(_PATIENCE_SECONDS):
        workspace_problem = probe and (_unreadable(probe) or _unwritable(probe))
        source_problem = next(filter(None, map(_unreadable, sources)), None)
    return {
        "host": socket.gethostname(),
        "versions": versions(libraries),
        "free_bytes": min(map(free_bytes, [Path(tempfile.gettempdir()), cache_folder()])),
        "workspace_problem": workspace_problem,
        "source_problem": source_problem,
        "gpu": None,
        "gpu_problem": None,
    }


def require_fit(described: Machine, role: str, ours: Mapping[str, str] | None) -> None:
    named = f"the {role} on {described['host']}"
    if problem := described["workspace_problem"]:
        raise InputError(
            f"{named} cannot reach the workspace: {problem}", "workspace", SHARE_THE_WORKSPACE
        )
    if unlike := differences(ours or {}, described["versions"]):
        raise InputError(f"{named} has {unlike}", "compute", INSTALL_THE_SAME)


def free_bytes(folder: Path) -> int:
    return shutil.disk_usage(next(each for each in [folder, *folder.parents] if each.exists())).free


def _unreadable(location: str) -> str | None:
    try:
        with open_location(location, seekable=False) as stream:
            stream.read(1)
    except FileNotFoundError:
        return f"it does not see {location}"
    except Exception as error:  # botocore's errors share no base with OSError
        return f"it cannot read {location}: {getattr(error, 'cause', error)}"
    return None


def _unwritable(probe: str) -> str | None:
    folder, name = Store(probe.rpartition("/")[0]), f".probe-{uuid.uuid4().hex}"
    try:
        folder.write(name, b"probe")
        folder.remove(name)
    except Exception as error:
        return f"it cannot write to {folder.url}: {getattr(error, 'cause', error)}"
    return None
