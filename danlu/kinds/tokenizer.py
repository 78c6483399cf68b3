"""A tokenizer, trained or imported. `danlu.formats.tokenizer` reads its files."""

from danlu.kinds import Kind


class Tokenizer(Kind):
    vocab_size: int = 0
    added_tokens: int = 0

    made_of = "corpus", "pretrained"
    export_as = "folder"
    key_figure, column = ("vocab_size", "{} entries"), "tokenizer"
