"""Seeded samples of the training text, and how well a stored tokenizer fits each source's."""

import random
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import cycle

from tokenizers import Tokenizer

from danlu.formats.corpus import CorpusShard, corpus_shards, read_table
from danlu.formats.tokenizer import Vocabulary, read_tokenizer, read_vocabulary
from danlu.io.store import Store
from danlu.recipe.corpus import source_shares
from danlu.storage.records import Example
from data_quality.measurements import MAX_EXAMPLES, Measurements, Row, example
from data_quality.suites import tokenizer as suite
from tasks.core.stage import Job

# Long documents are sampled by the passage, or one book could fill a source's whole share.
_PASSAGE_LENGTH = 4096
# A large corpus is sampled from some of its shards: this many bytes are read for each one kept.
_READ_FACTOR = 16


_BYTES_PER_SOURCE = 300_000  # on which the fit is measured
# What a corpus may lack today and hold next month.
_AWKWARD_TEXTS = (
    "  Two  spaces,\ta tab\r\nand a <mask> in <s>markup</s> ",
    "丹炉　炼字。😀 é e\u0301 \x00\u200b",
)


@dataclass(frozen=True)
class Draw:
    """How many bytes of a sample come from one shard."""

    shard: CorpusShard
    bytes: int
    seed: int


def plan_draws(
    shards: Sequence[CorpusShard], cap: int, weights: Mapping[str, float] | None, seed: int
) -> list[Draw]:
    """Divides a sample among shards, by the sources' weights. A source too small is repeated."""
    training = [shard for shard in shards if shard.split == "train"]
    sizes: Counter[str] = Counter()
    for shard in training:
        sizes[shard.source] += shard.bytes
    draws = []
    for source, share in source_shares(weights, sizes).items():
        quota = round(share * min(cap, sizes.total()))
        candidates = [shard for shard in training if shard.source == source]
        random.Random(f"{seed} {source}").shuffle(candidates)
        chosen, available = [], 0
        while candidates and available < _READ_FACTOR * quota:
            chosen.append(candidates.pop())
            available += chosen[-1].bytes
        draws += [Draw(shard, quota * shard.bytes // available, seed) for shard in chosen]
    return draws


def read_draw(corpus: Store, draw: Draw) -> Iterator[tuple[str, str]]:
    """Yields passages with their documents' ids, up to the draw's size."""
    table = read_table(corpus, draw.shard.path, ["id", "text"]).to_pydict()
    passages = [
        (document, passage)
        for document, text in zip(table["id"], table["text"], strict=True)
        for passage in _passages(text)
    ]
    random.Random(f"{draw.seed} {draw.shard.path}").shuffle(passages)
    room = draw.bytes
    for document, passage in cycle(passages):
        data = passage.encode()
        if len(data) >= room:
            yield document, data[:room].decode(errors="ignore")
            return
        room -= len(data)
        yield document, passage


def _passages(text: str) -> Iterator[str]:
    start = 0
    while start < len(text):
        stop = start + _PASSAGE_LENGTH
        if stop < len(text) and (space := text.rfind(" ", start + 1, stop)) > 0:
            stop = space
        yield text[start:stop]
        start = stop


def measure_fit(job: Job) -> Measurements:
    """Measures the job's tokenizer on a sample of each source, for the gate."""
    corpus = job.inputs["corpus"].store
    shards = corpus_shards(corpus)
    draws = [
        draw
        for source in dict.fromkeys(shard.source for shard in shards)
        for draw in plan_draws(
            [shard for shard in shards if shard.source == source], _BYTES_PER_SOURCE, None, seed=0
        )
    ]
    results = job.engines.map("Checking the tokenizer", partial(_fit, corpus, job.output), draws)
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    examples: dict[str, list[Example]] = defaultdict(list)
    for draw, (counted, found) in zip(draws, results, strict=True):
        counts[draw.shard.source].update(counted)
        for check, documents in found.items():
            examples[check] = (examples[check] + documents)[:MAX_EXAMPLES]
    overall = _rates(sum(counts.values(), Counter()))
    whole = overall | _special_tokens(read_tokenizer(job.output), read_vocabulary(job.output))
    return Measurements(
        tables={
            "sources": [{"source": name} | _rates(counted) for name, counted in counts.items()],
            "tokenizer": [whole],
        },
        examples=examples,
        metrics={name: overall[name] for name in ("bytes_per_token", "unknown_rate")},
    )


def _fit(corpus: Store, output: Store, draw: Draw) -> tuple[Counter[str], dict[str, list[Example]]]:
    tokenizer, unknown = read_tokenizer(output), read_vocabulary(output).unknown_id
    counts: Counter[str] = Counter()
    found: dict[str, list[Example]] = {
        suite.ROUND_TRIP: [],
        suite.UNKNOWN: [],
        suite.COMPRESSION: [],
    }
    for document, passage in read_draw(corpus, draw):
        ids = tokenizer.encode(passage, add_special_tokens=False).ids
        size, changed = len(passage.encode()), tokenizer.decode(ids) != passage
        counts.update(bytes=size, tokens=len(ids), unknown=ids.count(unknown), changed=changed)
        shows = {suite.ROUND_TRIP: changed, suite.UNKNOWN: unknown in ids, suite.COMPRESSION: True}
        for check, documents in found.items():
            if shows[check] and len(documents) < MAX_EXAMPLES:
                documents.append(example(document, passage))
    return counts, found


def _rates(counts: Counter[str]) -> Row:
    tokens = max(counts["tokens"], 1)
    return {
        "bytes": counts["bytes"],
        "tokens": counts["tokens"],
        "bytes_per_token": round(counts["bytes"] / tokens, 3),
        "unknown_rate": round(counts["unknown"] / tokens, 5),
        "round_trip_failures": counts["changed"],
    }


def _special_tokens(tokenizer: Tokenizer, vocabulary: Vocabulary) -> Row:
    def encode(text: str) -> list[int]:
        return list(tokenizer.encode(text, add_special_tokens=False).ids)

    awkward_failures = sum(tokenizer.decode(encode(text)) != text for text in _AWKWARD_TEXTS)
    tokenizer.encode_special_tokens = False
    mask = tokenizer.id_to_token(vocabulary.mask_id)
    roberta = {
        "<s>": 0,
        "<pad>": 1,
        "</s>": 2,
        "<unk>": 3,
        "<mask>": tokenizer.get_vocab_size() - 1,
    }
    return {
        "vocab_size": tokenizer.get_vocab_size(),
        "awkward_round_trip_failures": awkward_failures,
        "special_ids_unlike_roberta": sum(
            tokenizer.token_to_id(t) != i for t, i in roberta.items()
        ),
        "frames_text": int(tokenizer.encode("").ids == [vocabulary.start_id, vocabulary.end_id]),
        "mask_absorbs_space": int(encode(f"a {mask}") == [*encode("a"), vocabulary.mask_id]),
    }
