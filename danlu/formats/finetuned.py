"""A fine-tuned model: a Hugging Face folder with its head, and what it was taught and scored on."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal, Self

from xxhash import xxh3_128_digest

from danlu.io.store import Store
from danlu.storage.records import Record

# Beside the folder, so that no export carries them.
TASK = "task.json"  # its entry in a recipe
LEARNT = "learnt.bin"  # the digests of its training texts, as a ledger has them

KEY = "danlu"  # of config.json, which holds the `Head`

HeadKind = Literal["classify", "tag", "squad", "summarize"]
HEADS: dict[str, HeadKind] = {  # by the end of the name of its Transformers class
    "ForSequenceClassification": "classify",
    "ForTokenClassification": "tag",
    "ForQuestionAnswering": "squad",
    "ForConditionalGeneration": "summarize",
}
_DIGEST_BYTES = 16


class Head(Record):
    """How a model is asked. The defaults serve one that was fine-tuned elsewhere."""

    kind: HeadKind
    max_length: int | None = None
    pairs: bool | None = None  # whether it reads two texts, if that is known
    columns: dict[str, str] = {}  # of its training files, by the task's keys
    stride: int = 128
    max_answer_tokens: int = 30
    may_abstain: bool = False

    @classmethod
    def of(cls, config: Mapping[str, Any]) -> Self | None:
        name = "".join(config.get("architectures") or [])
        kind = next((kind for ending, kind in HEADS.items() if name.endswith(ending)), None)
        own = config.get(KEY) or {}
        return cls(**own if own.get("kind") == kind else {"kind": kind}) if kind else None


def digest(text: str) -> bytes:
    return xxh3_128_digest(text.encode(errors="replace"))


def write_learnt(artifact: Store, texts: Iterable[str]) -> None:
    artifact.write(LEARNT, b"".join(sorted({*map(digest, texts)})))


def read_learnt(artifact: Store) -> frozenset[bytes]:
    data = artifact.read(LEARNT)
    return frozenset(data[at : at + _DIGEST_BYTES] for at in range(0, len(data), _DIGEST_BYTES))
