"""The tokens stage beside `tokenizers`' own `encode_batch_fast` and gigatoken, in CPU seconds.

Ours is the whole stage on Dask: reading Parquet, ids, sentence and word starts, writing, reading
back and the gate. The peers are loaded already, and only encode texts that are in memory, on one
thread. Each meets a text for the first time.
"""

import argparse
import os
import tempfile
import time
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import gigatoken
import numpy as np

from benchmarks import text
from benchmarks.timing import measured, print_table
from danlu.formats.corpus import corpus_shards, read_table
from danlu.formats.tokenizer import read_tokenizer
from danlu.formats.tokens import TokenArrays, token_shards
from danlu.recipe import parse_recipe
from danlu.recipe.recipe import Compute
from danlu.storage import Artifact
from tasks.engines import Engines
from tasks.workflows.line import Line

_PEER_BATCH = 1000


def compare(documents: list[str], vocab_size: int, engines: Engines) -> tuple[float, ...]:
    """Megabytes of text, our CPU seconds and each peer's. Fails unless the ids are identical."""
    with tempfile.TemporaryDirectory() as scratch:
        (Path(scratch) / "text").mkdir()
        text.write_files(documents, Path(scratch) / "text")
        given = {
            "name": "benchmark",
            "corpus": {"sources": [{"name": "text", "path": "text"}], "filters": "none"},
            "tokenizer": {"vocab_size": vocab_size, "sample_bytes": "30MB"},
        }
        artifacts: dict[str, Artifact] = {}
        for runner in Line(parse_recipe(given, Path(scratch)), "tokens").runners:
            with measured() as ours:
                outcome = runner.materialise(runner.inputs_among(artifacts), engines)
            artifacts[runner.stage.kind] = outcome.artifact
        megabytes = sum(shard.bytes for shard in corpus_shards(artifacts["corpus"].store)) / 1e6
        return megabytes, ours.cpu_seconds, *map(sum, zip(*_peer_seconds(artifacts), strict=True))


def _peer_seconds(artifacts: dict[str, Artifact]) -> Iterator[tuple[float, float]]:
    """The library's and gigatoken's, for each shard."""
    corpus, tokens = artifacts["corpus"].store, artifacts["tokens"].store
    tokenizer = read_tokenizer(artifacts["tokenizer"].store)
    fastest = gigatoken.Tokenizer.from_json(tokenizer.to_str())
    for shard, ours in zip(corpus_shards(corpus), token_shards(tokens), strict=True):
        texts = read_table(corpus, shard.path, ["text"])["text"].to_pylist()
        ids, started = [], time.process_time()
        for start in range(0, len(texts), _PEER_BATCH):
            batch = texts[start : start + _PEER_BATCH]
            ids += [
                each.ids for each in tokenizer.encode_batch_fast(batch, add_special_tokens=False)
            ]
        between = time.process_time()
        rows = fastest.encode_batch(texts, parallel=False)
        yield between - started, time.process_time() - between
        expected = np.fromiter(chain.from_iterable(ids), np.int64)
        assert np.array_equal(TokenArrays.decode(tokens.read(ours.path)).ids, expected)
        assert np.array_equal(np.ravel(rows).to_numpy(), expected)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    text.add_data_flag(parser)
    parser.add_argument("--megabytes", type=float, default=200, help="of recombined English")
    arguments = parser.parse_args()
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    english, chinese, size = (
        text.english(arguments.data),
        text.chinese(arguments.data),
        arguments.megabytes,
    )
    cases = {
        "English, real": (english, 50_265),
        "English, recombined": (list(text.recombined(english, size, copies=0)), 50_265),
        "Chinese, real": (chinese, 16_384),
        "Chinese, recombined": (list(text.recombined(chinese, size / 10, copies=0)), 16_384),
    }
    with Engines(Compute(dask_workers=1)) as engines:
        first, second = (compare(chinese[:20], 1000, engines)[1] for _ in range(2))
        results = {name: compare(*case, engines) for name, case in cases.items()}
    print_table(
        f"Tokens, in MB of text a CPU second (start-up: {first - second:.1f} s a worker)",
        ["Text", "MB", "Danlu", "encode_batch_fast", "Ratio", "gigatoken"],
        [
            (name, mb, mb / ours, mb / peer, peer / ours, mb / fastest)
            for name, (mb, ours, peer, fastest) in results.items()
        ],
    )


if __name__ == "__main__":
    main()
