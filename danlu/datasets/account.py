"""What was read of a task's files, what was not, and what had to be guessed."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

_MAX_NAMED = 3


class Guess(NamedTuple):
    key: str  # of the task, in a recipe
    value: Any
    evidence: str


class FileRead(NamedTuple):
    name: str
    split: str
    examples: int


@dataclass
class Account:
    files: list[FileRead] = field(default_factory=list)
    columns: dict[str, str | list[str]] = field(default_factory=dict)  # by the keys that name them
    problem: str = ""
    guesses: list[Guess] = field(default_factory=list)
    # Names of files, and ids of rows, by the reason.
    passed_over: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    skipped: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    opened: set[str] = field(default_factory=set)  # the files on whose content all this depends

    @property
    def has_held_out_files(self) -> bool:
        return any(file.split in ("dev", "test") for file in self.files)

    def summary(self) -> str:
        splits = []
        for split in dict.fromkeys(file.split for file in self.files):
            names, _, counts = zip(*(f for f in self.files if f.split == split), strict=True)
            splits.append(f"{split}: {sum(counts):,} from {some_of(names)}")
        columns = (
            f"{key.removesuffix('_field')} `{names if isinstance(names, str) else some_of(names)}`"
            for key, names in self.columns.items()
        )
        return "; ".join([*splits, ", ".join(columns), self.problem])

    def notes(self) -> Iterator[str]:
        for reason, names in self.passed_over.items():
            yield f"passed over {some_of(names)}: {reason}"
        for reason, ids in self.skipped.items():
            yield f"rows skipped for {reason}: {len(ids):,}, such as {ids[0]}"

    def as_json(self) -> dict[str, Any]:
        def counted(found: dict[str, list[str]]) -> list[dict[str, Any]]:
            return [{"reason": k, "count": len(v), "first": v[:20]} for k, v in found.items()]

        return {
            "summary": self.summary(),
            "files": [file._asdict() for file in self.files],
            "columns": self.columns,
            "problem": self.problem,
            "passed_over": counted(self.passed_over),
            "skipped": counted(self.skipped),
        }


def some_of(names: Sequence[str]) -> str:
    more = f" and {len(names) - _MAX_NAMED:,} more" if len(names) > _MAX_NAMED + 1 else ""
    return ", ".join(names[:_MAX_NAMED] if more else names) + more
