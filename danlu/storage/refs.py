"""The names of artifacts."""

import re
from dataclasses import dataclass
from typing import Self

from danlu.errors import InputError, suggest

# In the order of the line. What each means is in danlu/kinds.
KINDS = ("corpus", "drift", "novelty", "pretrained", "tokenizer", "tokens", "mix", "model",
         "embeddings", "evaluation", "finetuned", "verdict", "ablation")  # fmt: skip
NAME_PATTERN = r"\w[\w.-]{0,79}"

_REF = re.compile(rf"(\w+)/({NAME_PATTERN})(?:@(?:(\d+)|(champion|latest)))?")


@dataclass(frozen=True)
class Ref:
    """What people call an artifact: `corpus/news@3`.

    A name alone means the latest version that nothing has turned down.
    """

    kind: str
    name: str
    number: int | None = None
    champion: bool = False  # `model/news@champion`, which may stand for a published model
    latest: bool = False  # `model/news@latest`: the highest number, whatever became of it

    @classmethod
    def of(cls, ref: "Ref | str") -> "Ref":
        return cls.parse(ref) if isinstance(ref, str) else ref

    @classmethod
    def parse(cls, text: str) -> Self:
        if not (match := _REF.fullmatch(text)):
            raise InputError(
                f"`{text}` is not a ref",
                fix="write KIND/NAME or KIND/NAME@NUMBER, such as corpus/news@3",
            )
        kind, name, number, word = match.groups()
        if kind not in KINDS:
            raise InputError(f"`{kind}` is not a kind of artifact", text, suggest(kind, KINDS))
        if word == "champion" and kind not in ("model", "finetuned"):
            raise InputError("only a model can be a champion", text, f"write model/{name}@champion")
        return cls(
            kind, name, int(number) if number else None, word == "champion", word == "latest"
        )

    def __str__(self) -> str:
        version = "champion" if self.champion else "latest" if self.latest else self.number
        return f"{self.kind}/{self.name}" + ("" if version is None else f"@{version}")
