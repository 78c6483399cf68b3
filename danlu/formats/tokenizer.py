"""A tokenizer: a Hugging Face tokenizer folder, and a summary that needs no library to read."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Self

from danlu.io.store import Store

if TYPE_CHECKING:
    from tokenizers import Tokenizer

FOLDER = "hf"
TOKENIZER = f"{FOLDER}/tokenizer.json"
CONFIG = f"{FOLDER}/tokenizer_config.json"
SUMMARY = "vocabulary.json"
ROLES = ("cls", "pad", "sep", "unk", "mask")  # as CONFIG names the special tokens
# Where a byte-level BPE splits text before it merges. The character-level one splits there too.
WORD_PATTERN = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"


@dataclass(frozen=True)
class Vocabulary:
    size: int
    start_id: int  # <s> or [CLS]
    pad_id: int
    end_id: int  # </s> or [SEP]
    unknown_id: int
    mask_id: int
    special_ids: list[int]
    # Each token added to an imported tokenizer: its id, and the old ids that spelt it.
    added: list[tuple[int, list[int]]] = field(default_factory=list)

    @classmethod
    def like_robertas(cls, size: int) -> Self:
        return cls(size, 0, 1, 2, 3, size - 1, special_ids=[0, 1, 2, 3, size - 1])


def read_vocabulary(artifact: Store) -> Vocabulary:
    """Of a tokenizer, or of the tokens made with it."""
    stored = artifact.read_json(SUMMARY)
    return Vocabulary(**stored | {"added": [*map(tuple, stored.get("added", []))]})


def read_tokenizer(artifact: Store) -> "Tokenizer":
    """Set up for corpus text: nothing is cut or padded, and a written `<mask>` is only text."""
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_buffer(artifact.read(TOKENIZER))
    tokenizer.no_truncation()
    tokenizer.no_padding()
    tokenizer.encode_special_tokens = True
    return tokenizer
