"""Look-ups in a large local workspace, each timed as a whole command, start-up included."""

import argparse
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.timing import print_table
from benchmarks.workspaces import many_artifacts, many_documents
from danlu.storage.catalogue import CACHE
from danlu.workspace import Workspace

_HEADER = ("Command", "Wall seconds", "CPU seconds", "Target")
_RUNS = 3


def timed(workspace: Workspace, words: list[str], expected: str, cold: bool = False) -> list[float]:
    """Medians of wall and CPU seconds. Fails unless the answer has what is expected."""
    command = [sys.executable, "-m", "danlu_cli", *words, "--workspace", workspace.store.url]
    runs = []
    for _ in range(_RUNS):
        if cold:
            workspace.store.remove(CACHE)
        cpu, wall = _children_seconds(), time.perf_counter()
        printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        runs.append((time.perf_counter() - wall, _children_seconds() - cpu))
        assert expected in printed, f"{words[0]} did not print {expected}"
    return [statistics.median(each) for each in zip(*runs, strict=True)]


def _children_seconds() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def artifacts(folder: Path, count: int) -> None:
    workspace = many_artifacts(folder, count)
    commands = {
        "ls": "verdict/line-0@50",
        "ls --json": "verdict/line-0@50",
        "ls model --metric validation_loss<0.2": "model/line-0@50",
        "lineage model/line-0": "1.jsonl",
        "lineage corpus/line-0@1 --down": "verdict/line-0@50",
        "lineage model/line-0 --mermaid": "50.jsonl",
    }
    rows = [("ls, the first time", *timed(workspace, ["ls"], commands["ls"], cold=True), 1)]
    rows += [(each, *timed(workspace, each.split(), commands[each]), 1) for each in commands]
    print_table(f"{len(workspace.refs()):,} artifacts", _HEADER, rows)


def documents(folder: Path, count: int, versions: int) -> None:
    workspace, document = many_documents(folder, count, versions)
    words = document["text"].split()
    queries = {
        "why ID": ([document["id"]], 2),
        "why URL": ([document["url"].replace("https://", "http://www.")], "none"),
        "why TEXT, with a word changed": ([" ".join([*words[:50], "new", *words[51:]])], 5),
        "why TEXT, a sentence": ([" ".join(words[30:45])], 5),
        "why TEXT, four words": ([" ".join(words[30:34])], 5),
    }
    rows = [
        (title, *timed(workspace, ["why", *query], document["position"]), target)
        for title, (query, target) in queries.items()
    ]
    absent = timed(workspace, ["why", " ".join(reversed(words))], "No corpus")
    rows.append(("why TEXT that is not there", *absent, 5))
    print_table(f"{count:,} documents, in the last of {versions} versions", _HEADER, rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--artifacts", type=int, default=5_000)
    parser.add_argument("--documents", type=int, default=1_000_000)
    parser.add_argument("--versions", type=int, default=5, help="of the corpus, as it grew")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        artifacts(Path(scratch, "artifacts"), arguments.artifacts)
        documents(Path(scratch, "documents"), arguments.documents, arguments.versions)


if __name__ == "__main__":
    main()
