"""The starting model's tokenizer, with any domain words added after its last id."""

import json
from collections.abc import Sequence

from tokenizers import AddedToken, Tokenizer, pre_tokenizers

from danlu.errors import InputError
from danlu.formats import tokenizer as tokenizer_format
from danlu.formats.tokenizer import Vocabulary
from danlu.text.words import is_unspaced
from tasks.core.stage import Job

Added = list[tuple[int, list[int]]]  # as in Vocabulary


def import_tokenizer(job: Job) -> Vocabulary:
    """Writes the starting model's tokenizer to the job's output."""
    pretrained = job.inputs["pretrained"].store
    original = Tokenizer.from_buffer(pretrained.read(tokenizer_format.TOKENIZER))
    tokenizer, added = extend(original, job.settings["add_words"])
    config = pretrained.read_json(tokenizer_format.CONFIG)
    config.pop("added_tokens_decoder", None)  # it would hide those in tokenizer.json
    job.output.write(tokenizer_format.TOKENIZER, tokenizer.to_str().encode())
    job.output.write_json(tokenizer_format.CONFIG, config)
    ids = tokenizer.get_vocab()
    roles = (ids[config[f"{role}_token"]] for role in tokenizer_format.ROLES)
    start, pad, end, unknown, mask = roles
    special = {id_ for id_, token in tokenizer.get_added_tokens_decoder().items() if token.special}
    return Vocabulary(
        max(ids.values()) + 1,
        *(start, pad, end, unknown, mask),
        special_ids=sorted(special | {start, pad, end, unknown, mask}),
        added=added,
    )


def extend(original: Tokenizer, words: Sequence[str]) -> tuple[Tokenizer, Added]:
    """Returns a tokenizer in which each word is one token, and every new token's old pieces."""
    words = list(dict.fromkeys(word.strip() for word in words))
    if "" in words:
        raise InputError("one of the words is empty", "tokenizer.add_words")
    tokenizer, added = Tokenizer.from_str(original.to_str()), list[tuple[int, list[int]]]()
    tokenizer.no_truncation()
    tokenizer.no_padding()
    byte_level = isinstance(tokenizer.pre_tokenizer, pre_tokenizers.ByteLevel)
    if byte_level:
        # A byte-level token includes the space before it, so a spaced word has two spellings.
        words += [f" {word}" for word in words if not _is_unspaced(word)]
        split = tokenizer.pre_tokenizer.pre_tokenize_str
        tokenizer, added = _add_merges(tokenizer, [word for word in words if len(split(word)) == 1])
    old_pieces = {
        word: _ids(original, word) for word in words if not _is_one_token(tokenizer, word)
    }
    known = tokenizer.get_vocab()
    for word in old_pieces:
        spaced = not byte_level and not _is_unspaced(word)
        tokenizer.add_tokens([AddedToken(word, single_word=spaced, normalized=spaced)])
    new = {word: id_ for word, id_ in tokenizer.get_vocab().items() if word not in known}
    return tokenizer, sorted([*added, *((id_, old_pieces[word]) for word, id_ in new.items())])


def _add_merges(tokenizer: Tokenizer, words: list[str]) -> tuple[Tokenizer, Added]:
    """Appends merges, which keeps decoding lossless and leaves other words' pieces whole."""
    spec = json.loads(tokenizer.to_str())
    vocab, merges = spec["model"]["vocab"], spec["model"]["merges"]
    vocab |= tokenizer.get_vocab()  # so that added tokens keep their ids
    pieces: dict[int, list[int]] = {}
    next_id = max(vocab.values()) + 1
    while pairs := {
        tuple(encoding.tokens[:2]): encoding.ids[:2]
        for encoding in tokenizer.encode_batch(words, add_special_tokens=False)
        if len(encoding) > 1
    }:
        for pair, ids in pairs.items():
            merges.append(list(pair))
            if vocab.setdefault("".join(pair), next_id) == next_id:
                pieces[next_id] = [old for id_ in ids for old in pieces.get(id_, [id_])]
                next_id += 1
        tokenizer = Tokenizer.from_str(json.dumps(spec))
    return tokenizer, list(pieces.items())


def _ids(tokenizer: Tokenizer, word: str) -> list[int]:
    return list(tokenizer.encode(word, add_special_tokens=False).ids)


def _is_one_token(tokenizer: Tokenizer, word: str) -> bool:
    tokens = tokenizer.encode(word, add_special_tokens=False).tokens
    return len(tokens) == 1 and tokens[0] not in ("[UNK]", "<unk>")


def _is_unspaced(word: str) -> bool:
    return bool(is_unspaced(list(map(ord, word))).any())
