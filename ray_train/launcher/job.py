"""The driver of a Ray job: answers the request in its folder, and prints the replies to its log."""

import json
import os
import shutil
import sys
import tempfile
import time
from pathlib import Path

import ray

from ray_train.launcher import calls
from ray_train.launcher.answering import start_answering
from ray_train.launcher.protocol import HEARTBEAT_SECONDS, REPLY_MARK, is_last, request_name


def answer(request: Path, scratch: Path) -> bool:
    ray.init(log_to_driver=False)
    replies = scratch / "replies.jsonl"
    replies.touch()
    start_answering(request, calls.Outbox(calls.start_postman(), replies))
    with replies.open() as stream:
        line, printed = "", time.monotonic()
        while True:
            line += stream.readline()
            if line.endswith("\n"):
                _print(line)
                if is_last(reply := json.loads(line)):
                    return "result" in reply
                line, printed = "", time.monotonic()
            elif time.monotonic() - printed > HEARTBEAT_SECONDS:
                _print("\n")
                printed = time.monotonic()
            else:
                time.sleep(0.1)


def _print(line: str) -> None:
    sys.stdout.write(REPLY_MARK + line)
    sys.stdout.flush()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="danlu-") as folder:
        copy = Path(shutil.copy(request_name(1), folder))
        os.chdir(folder)  # a node that joins on the same machine unpacks the job's folder anew
        sys.exit(0 if answer(copy, Path(folder)) else 1)
