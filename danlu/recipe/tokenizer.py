"""The settings of the tokenizer and the tokens, and their gates."""

from pathlib import Path
from typing import Literal

from pydantic import Field, ValidationInfo, field_validator

from danlu.recipe.base import Amount, Gate, Section, Share, recipe_folder

SUPPLIED = "supplied"


class Tokenizer(Section):
    """A BPE. With `pretrain.init_from`, that model's tokenizer is used instead."""

    level: Literal["byte", "character"] = "byte"
    """What merges start from. Bytes can spell any text; with characters, rare ones are unknown."""
    vocab_size: Amount | None = Field(None, ge=261, le=1_000_000)
    """Entries, the 256 bytes and 5 special tokens included. By default it grows with the corpus,
    up to RoBERTa's 50,265."""
    sample_bytes: Amount = 200_000_000
    """The most text to train on. A larger corpus is sampled, by the sources' weights."""
    add_words: list[str] = []
    """With `pretrain.init_from`: domain words that each become one new token."""
    spans: str | None = Field(None, min_length=1)
    """Marks entities and noun phrases among the tokens, for SpanBERT's masking: `supplied` takes
    those that come with the documents, and anything else names a spaCy pipeline or its folder."""

    @field_validator("spans")
    @classmethod
    def _locate_folder(cls, given: str | None, info: ValidationInfo) -> str | None:
        is_path = given is not None and "/" in given
        return str(recipe_folder(info) / Path(str(given)).expanduser()) if is_path else given


class TokenizerGate(Gate):
    """Thresholds of the tokenizer gate."""

    min_bytes_per_token: float = Field(1.2, ge=0)
    """The least compression of the corpus. Bare bytes, with nothing learnt, give 1."""
    max_unknown_rate: Share = 0.05
    """Unless the BPE is our own and byte-level: the largest share of unknown tokens in a source."""


class TokensGate(Gate):
    """Thresholds of the tokens gate."""

    min_train_tokens: Amount = 1
    """The fewest training tokens."""
