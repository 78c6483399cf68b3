"""Tokens: a corpus as a tokenizer's ids. `danlu.formats.tokens` reads its files."""

from danlu.kinds import Kind


class Tokens(Kind):
    train_tokens: int = 0
    holdout_tokens: int = 0
    sources: dict[str, int] = {}  # the training tokens of each

    made_of = ("corpus",)
    bulk, holds_inputs = "shards", True
    key_figure, column = ("train_tokens", "{} tokens"), "tokens"
