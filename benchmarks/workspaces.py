"""Large workspaces in the real formats, made in seconds and without an engine."""

import random
from collections import Counter
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from danlu.formats.corpus import CACHE, DOCUMENT_COLUMNS, INDEX, CorpusShard, write_table
from danlu.io.store import Checksum
from danlu.storage import Judgement, Manifest, Ref, SourceFile, digest_of, layout
from danlu.storage.champions import Move
from danlu.storage.records import Claim, Finding, Input
from danlu.text import minhash
from danlu.workspace import Workspace
from tasks.corpus.columns import digests, to_binary, with_columns
from tasks.corpus.reading import permutations

MONTHS = 50
SHARD_DOCUMENTS, DOCUMENT_WORDS = 25_000, 100

# A retrain's stages, and what each reads. `champion` is the last month's model.
_STAGES = {
    "corpus": (),
    "drift": ("corpus", "champion"),
    "novelty": ("corpus", "champion"),
    "pretrained": ("champion",),
    "tokenizer": ("corpus", "pretrained"),
    "tokens": ("corpus", "tokenizer"),
    "mix": ("corpus", "novelty", "tokens"),
    "model": ("tokenizer", "pretrained", "mix"),
    "evaluation": ("corpus", "tokens", "model"),
    "verdict": ("corpus", "novelty", "model", "champion"),
}
_SETTINGS = {"dedup": {"threshold": 0.8}, "train": ["new", "old"]}
_FILE = Checksum.of(b"")
_FINDING = Finding(
    check="the shards agree with the ledger",
    expectation="expect_column_pair_values_to_be_equal",
    passed=True,
    expected="documents equal to ledger_documents",
    observed="1,024 to 250,000",
    advice="Something went wrong while the shards were written. Run the same command again.",
)


class _Writer:
    """Writes what `Workspace.commit` would, without its waiting for the disk."""

    def __init__(self, folder: Path) -> None:
        self.workspace, self._numbers = Workspace(folder), Counter[tuple[str, str]]()
        self.workspace.initialise()

    def add(self, kind: str, name: str, **fields: Any) -> Input:
        self._numbers[kind, name] += 1
        ref, store = Ref(kind, name, self._numbers[kind, name]), self.workspace.store
        key = digest_of(str(ref))
        fields = {"folder": f"data/{kind}/{key}/0", "settings": _SETTINGS} | fields
        manifest = Manifest(kind=kind, stage_version=1, fingerprint=key, content=key, **fields)
        store.write(layout.manifest(kind, key), manifest.encode())
        store.write(
            f"{layout.claims(kind, name)}/{ref.number}.json", Claim(fingerprint=key).encode()
        )
        judgement = Judgement(key=key, findings=[_FINDING] * (13 if kind == "corpus" else 4))
        store.write(f"{layout.judgements(ref, key)}/1.json", judgement.encode())
        return Input(ref=str(ref), fingerprint=key, content=key)


def many_artifacts(folder: Path, count: int) -> Workspace:
    """Lines that are each retrained for 50 months, with records as large as real ones."""
    writer = _Writer(folder)
    figures = {f"figure_{number}": 1 / (number + 3) for number in range(9)}
    example = {"id": "1", "text": "word " * 32, "note": "a copy of 2", "place": "a.jsonl, line 1"}
    examples = {"drop_examples": {f"reason {number}": [example] * 3 for number in range(6)}}
    for name in (f"line-{number}" for number in range(max(count // MONTHS // len(_STAGES), 1))):
        made: dict[str, Input] = {}
        for month in range(1, MONTHS + 1):
            for kind, needs in _STAGES.items():
                fields: dict[str, Any] = {
                    "inputs": {role: made[role] for role in needs if role in made},
                    "files": {f"part-{number}": _FILE for number in range(8)},
                    "metrics": figures | {"validation_loss": 9 / month, "kept": month},
                }
                if kind == "corpus":
                    fields |= {"parent": made.get(kind), "sources": _sources(month)}
                    fields["metrics"] |= examples
                made[kind] = writer.add(kind, name, **fields)
            made["champion"] = made["model"]
            move = Move(number=month, model=made["model"].ref, previous=None, how="verdict")
            writer.workspace.store.write(f"champions/{name}/{month}.json", move.encode())
    return writer.workspace


def _sources(months: int) -> dict[str, list[SourceFile]]:
    names = (f"{month}.jsonl" for month in range(1, months + 1))
    return {"text": [SourceFile(**dict(_FILE), name=n, location=f"/data/{n}") for n in names]}


def many_documents(folder: Path, count: int, versions: int) -> tuple[Workspace, dict[str, Any]]:
    """A corpus that grows to `count` documents, and one of them. No two ledgers share a file."""
    writer = _Writer(folder)
    store, banding = writer.workspace.store, minhash.Banding.for_threshold(0.8)
    corpus, shards = store / "data/corpus/all/0", max(count // SHARD_DOCUMENTS, versions)
    files: list[dict[str, Checksum]] = [{} for _ in range(versions)]
    index = []
    for number in range(shards):
        records = _records(number, count // shards)
        signatures = minhash.sign(minhash.shingles(records["text"]), permutations(store / CACHE))
        bands = to_binary(banding.keys(signatures).astype(np.uint32))
        ledger = with_columns(records, bands=bands).drop_columns(["text", "split", "language"])
        path = f"documents/{number:06}-train.parquet"
        checksum = write_table(corpus, path, records.select(DOCUMENT_COLUMNS))
        size = pc.sum(pc.binary_length(records["text"])).as_py()
        index.append(asdict(CorpusShard(path, "text", "train", len(records), size)))
        for version in range(number * versions // shards, versions):
            own = store / f"data/corpus/{version}/0"
            ledger = with_columns(ledger, cluster=np.full(len(ledger), version))
            name = f"ledger/{number:06}.parquet"
            files[version] |= {path: checksum, name: write_table(own, name, ledger)}
            Path(own.locate(path)).parent.mkdir(exist_ok=True)
            Path(own.locate(path)).hardlink_to(corpus.locate(path))
        if number == 0:
            document = records.slice(len(records) // 2, 1).to_pylist()[0]
    for version, own_files in enumerate(files):
        own_index = [shard for shard in index if shard["path"] in own_files]
        own_files[INDEX] = (store / f"data/corpus/{version}/0").write_json(INDEX, own_index)
        made = writer.add("corpus", "big", folder=f"data/corpus/{version}/0", files=own_files)
        writer.add(
            "model", "big", inputs={"tokens": writer.add("tokens", "big", inputs={"corpus": made})}
        )
    return writer.workspace, document


def _records(shard: int, count: int) -> pa.Table:
    dice = random.Random(0)
    words = pa.array(
        "".join(dice.choices("etaoinshrdlu", k=dice.randint(2, 9))) for _ in range(9999)
    )
    picks = np.random.default_rng(shard).integers(len(words), size=count * DOCUMENT_WORDS)
    starts = np.arange(0, len(picks) + 1, DOCUMENT_WORDS, dtype=np.int32)
    texts = pc.binary_join(pa.ListArray.from_arrays(starts, words.take(picks)), " ")
    hashes = digests(texts)
    ids = [each.hex() for each in hashes.to_pylist()]
    constants = {"source": "text", "file": "1.jsonl", "fate": "kept", "split": "train",
                 "language": "en", "date": "2026-01-01"}  # fmt: skip
    blanks = ("own_id", "details", "reason", "note", "duplicate_of")
    return pa.table(
        {"id": ids, "text": texts, "digest": hashes, "similarity": pa.nulls(count, pa.float64())}
        | {"url": [f"https://example.org/stories/{each[:12]}" for each in ids]}
        | {"position": [f"line {shard * count + row}" for row in range(count)]}
        | {name: pa.repeat(value, count) for name, value in constants.items()}
        | {name: pa.nulls(count, pa.string()) for name in blanks}
    )
