"""A few real examples as training would make them. Nothing is built, and no engine starts."""

import codecs
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, TypedDict

from pydantic import JsonValue
from tokenizers import Tokenizer, decoders

from danlu.errors import InputError
from danlu.formats.tokenizer import CONFIG, ROLES, Vocabulary, read_tokenizer, read_vocabulary
from danlu.formats.tokens import TokenArrays, token_shards
from danlu.io.store import Store
from danlu.kinds.pretrained import casing_of
from danlu.recipe import Recipe
from danlu.recipe.tokenizer import SUPPLIED
from danlu.storage import Artifact
from ray_train.data.batch import Batch
from ray_train.data.packing import FOLLOWS, Packer
from ray_train.data.stream import Purpose, generator
from ray_train.methods import METHODS, AnyMethod
from ray_train.methods.base import Target
from tasks.core.models import is_ref
from tasks.corpus.sampling import first_documents
from tasks.model.stage import ModelStage
from tasks.tokenizer.trained import train_bpe
from tasks.tokens.byte_level import BYTE_LETTERS
from tasks.tokens.encoder import Encoder
from tasks.tokens.shards import tokenize
from tasks.tokens.spans import spacy_spans, supplied_spans
from tasks.workflows.forecast import forecast
from tasks.workflows.line import Line

_MOST_EXAMPLES = 100
_SAMPLE_BYTES, _PARSED_CHARACTERS = 1_000_000, 30_000
_BYTES = {letter: byte for byte, letter in enumerate(BYTE_LETTERS)}


class DecoderInput(TypedDict):
    ids: list[int]
    positions: list[int]


class PreviewExample(TypedDict):
    original: list[int]  # the ids before the noise
    encoder: list[int]  # and after it
    decoder: DecoderInput | None
    segments: list[int] | None  # of a pair
    next_sentence: bool | None  # whether its second part follows, if the model is asked
    targets: list[Target]
    text: dict[str, list[str]]  # of each token in `original`, `encoder` and any `decoder`


class Preview(TypedDict):
    method: str
    packing: str
    switches: dict[str, JsonValue]
    sequence_length: int
    origin: str  # of the text, in words
    mask_id: int
    examples: list[PreviewExample]


def preview(recipe: Recipe, count: int) -> Preview:
    if not 1 <= count <= _MOST_EXAMPLES:
        raise InputError(f"a preview has 1 to {_MOST_EXAMPLES} examples", "--examples")
    line = Line(recipe, "model")
    recipe = line.recipe
    built = {step.kind: step.artifact for step in line.plan() if step.artifact}
    expected = forecast(recipe, built)
    if "tokens" in built:
        ModelStage(recipe, line.workspace).settings(built)  # refuses spans that the tokens lack
        tokenizer, vocabulary = read_tokenizer(built["tokenizer"].store), expected.vocabulary
        arrays, origin = _a_shard(built["tokens"], recipe.seed), str(built["tokens"].ref)
    else:
        texts, details = first_documents(recipe.corpus, _SAMPLE_BYTES)
        tokenizer, vocabulary, named = _tokenizer(line, built, texts, expected.vocabulary.size)
        arrays = _tokenized(recipe.tokenizer.spans, tokenizer, texts, details)
        origin = f"the first documents of the sources, with {named}"
    settings, _ = expected.training(recipe)
    packer = Packer(settings.switches.packing, settings.sequence_length, vocabulary)
    method = METHODS[settings.method](packer, settings.switches)
    spelling = partial(spell, tokenizer, vocabulary)
    return Preview(
        method=settings.method,
        packing=packer.packing,
        switches=settings.switches.as_json(),
        sequence_length=settings.sequence_length,
        origin=origin,
        mask_id=vocabulary.mask_id,
        examples=[*islice(preview_examples(method, arrays, settings.seed, spelling), count)],
    )


def preview_examples(
    method: AnyMethod, arrays: TokenArrays, seed: int, spelling: Callable[[list[int]], list[str]]
) -> Iterator[PreviewExample]:
    """The sequences of a shard in a random order, by the code that training uses."""
    random, starts = generator(seed, Purpose.PREVIEW), method.packer.cut(arrays)
    for chosen in random.permutation(len(starts) - 1):
        passage = method.packer.read(arrays, starts.item(chosen), starts.item(chosen + 1), random)
        example, decoder = method.example(passage, random), None
        ids = {"original": passage.ids.tolist(), "encoder": example.ids.tolist()}
        if read := Batch.of([example]).decoder:
            ids["decoder"] = read.ids.tolist()
            decoder = DecoderInput(ids=ids["decoder"], positions=read.positions.tolist())
        yield PreviewExample(
            original=ids["original"],
            encoder=ids["encoder"],
            decoder=decoder,
            segments=None if example.segments is None else example.segments.tolist(),
            next_sentence=example.next_sentence == FOLLOWS
            if "next_sentence" in method.terms
            else None,
            targets=method.describe_targets(example),
            text={name: spelling(each) for name, each in ids.items()},
        )


def _a_shard(tokens: Artifact, seed: int) -> TokenArrays:
    shards = [each for each in token_shards(tokens.store) if each.split == "train" and each.tokens]
    return TokenArrays.decode(tokens.store.read(shards[(seed - 1) % len(shards)].path))


def _tokenizer(
    line: Line, built: Mapping[str, Artifact], texts: Sequence[str], size: int
) -> tuple[Tokenizer, Vocabulary, str]:
    if stored := built.get("tokenizer"):
        return read_tokenizer(stored.store), read_vocabulary(stored.store), str(stored.ref)
    if (model := line.recipe.pretrain.init_from) is None:
        tokenizer = train_bpe(texts, size, line.recipe.tokenizer.level)
        tokenizer.encode_special_tokens = True
        return (
            tokenizer,
            Vocabulary.like_robertas(tokenizer.get_vocab_size()),
            "a BPE trained on them",
        )
    if stored := built.get("pretrained") or (line.workspace.get(model) if is_ref(model) else None):
        config, tokenizer = stored.store.read_json(CONFIG), read_tokenizer(stored.store)
        specials = [config[f"{role}_token"] for role in ROLES]
    else:
        tokenizer, specials = _published_tokenizer(model)
    start, pad, end, unknown, mask = ids = [*map(tokenizer.get_vocab().__getitem__, specials)]
    vocabulary = Vocabulary(tokenizer.get_vocab_size(), start, pad, end, unknown, mask, ids)
    return tokenizer, vocabulary, f"the tokenizer of {model}"


def _published_tokenizer(model: str) -> tuple[Tokenizer, list[str]]:
    from transformers import AutoTokenizer
    from transformers.utils import cached_file

    try:
        loaded = AutoTokenizer.from_pretrained(model, trust_remote_code=False)
        # Loading has put the tokenizer's files beside the config.
        folder = Path(str(cached_file(model, "config.json"))).parent
        if told := casing_of(Store(str(folder))):
            loaded = AutoTokenizer.from_pretrained(model, trust_remote_code=False, **told)
    except (OSError, ValueError) as error:
        cause = f"cannot load the tokenizer of {model}: {str(error).splitlines()[0]}"
        raise InputError(cause, "pretrain.init_from", "run `--until tokenizer` first") from error
    tokenizer = loaded.backend_tokenizer
    tokenizer.no_truncation()
    tokenizer.no_padding()
    tokenizer.encode_special_tokens = True
    return tokenizer, [getattr(loaded, f"{role}_token") for role in ROLES]


def _tokenized(
    annotator: str | None, tokenizer: Tokenizer, texts: list[str], details: list[Any]
) -> TokenArrays:
    spans = []
    if annotator == SUPPLIED:
        spans = list(supplied_spans(texts, [json.dumps(each or {}) for each in details]))
    elif annotator:  # parsing is slow
        texts = [text[: _PARSED_CHARACTERS // 20] for text in texts[:20]]
        spans = list(spacy_spans(annotator, texts))
    return tokenize(Encoder(tokenizer), texts, spans)


def spell(tokenizer: Tokenizer, vocabulary: Vocabulary, ids: Sequence[int]) -> list[str]:
    """The text of each token. A character of several tokens stands with the last of them."""
    is_byte_level = isinstance(tokenizer.decoder, decoders.ByteLevel)
    utf8, spelt = codecs.getincrementaldecoder("utf-8")("backslashreplace"), []
    for id_ in ids:
        token = tokenizer.id_to_token(id_) or "?"
        if id_ in vocabulary.special_ids:
            spelt.append(utf8.decode(b"", final=True) + token)
        elif is_byte_level and set(token) <= _BYTES.keys():
            spelt.append(utf8.decode(bytes(map(_BYTES.__getitem__, token))))
        elif isinstance(tokenizer.decoder, decoders.WordPiece):
            is_joined = token.startswith("##") or token[0] >= "\u2e80"  # as Chinese is
            spelt.append(token.removeprefix("##") if is_joined else f" {token}")
        else:
            spelt.append(token.replace("▁", " "))
    return spelt
