"""The ids that `tokenizers` gives, by the fastest way that is known to be right."""

import orjson
from tokenizers import Tokenizer

from tasks.tokens.byte_level import ByteLevelEncoder, is_byte_level
from tasks.tokens.pieces import PieceEncoder


class Encoder:
    """Encodes as its tokenizer does."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self.tokenizer = tokenizer
        spec = orjson.loads(tokenizer.to_str())
        way = ByteLevelEncoder if is_byte_level(spec) else PieceEncoder
        self.encode = way(tokenizer, spec).encode
