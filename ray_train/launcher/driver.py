"""The local driver: starts Ray on this machine, then answers requests until it is ended."""

import itertools
import os
import sys
import time
from contextlib import suppress
from pathlib import Path

import ray

from ray_train.launcher import calls
from ray_train.launcher.answering import start_answering
from ray_train.launcher.pool import ACCELERATOR_TYPE
from ray_train.launcher.protocol import (
    replies_name,
    request_name,
)

_OBJECT_STORE_BYTES = 100_000_000  # only small JSON values pass through it
_LONGEST_TEMP_FOLDER = 40  # Ray adds 65 characters, and a socket's path may have 107


def serve(folder: Path, accelerator: str = "", gpus: str = "0") -> None:
    _use_private_home(folder / "home")
    ray.init(
        address="local",
        num_gpus=int(gpus) or None,
        resources={ACCELERATOR_TYPE + accelerator: 1} if int(gpus) else None,
        include_dashboard=False,
        log_to_driver=False,
        object_store_memory=_OBJECT_STORE_BYTES,
        _temp_dir=_temp_folder(folder),
    )
    postman = calls.start_postman()
    for number in itertools.count(1):
        request = folder / request_name(number)
        while not request.exists():
            time.sleep(0.05)
        start_answering(request, calls.Outbox(postman, folder / replies_name(number)))


def _use_private_home(private: Path) -> None:
    """Ray probes cloud metadata addresses unless it finds a bootstrap file in the home folder.

    All else there, such as credentials and caches, links back to the user's own.
    """
    private.mkdir()
    (private / "ray_bootstrap_config.yaml").write_text("{}")
    (private / ".ray").mkdir()
    with suppress(OSError):  # a service's account may have no home
        for entry in Path.home().iterdir():
            if not (private / entry.name).exists():
                (private / entry.name).symlink_to(entry)
    os.environ["HOME"] = str(private)


def _temp_folder(folder: Path) -> str:
    if len(os.fsencode(folder)) <= _LONGEST_TEMP_FOLDER:
        return str(folder)
    return f"/proc/{os.getpid()}/cwd"  # the same folder, by a short name


if __name__ == "__main__":
    serve(Path.cwd(), *sys.argv[1:])
