"""The drift gate's measurements.

Workers profile each source's earlier text and each arrival of new files. `measure_shifts` turns the
differences between those profiles into the tables that the gate reads.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache, partial
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from xxhash import xxh3_64_intdigest

from danlu.formats import tokenizer as tokenizer_format
from danlu.formats.corpus import CorpusShard, ledger_path, read_ledger, read_table
from danlu.io.store import Store
from danlu.storage import Artifact
from danlu.storage.records import Example
from danlu.text.passages import Passage, draw_passages
from data_quality.measurements import MAX_EXAMPLES, Measurements, Row, example
from data_quality.suites import retrain as suite
from tasks.engines.mapreduce import Executor
from tasks.overlap.exposure import COPIES, Exposure, Past, has_grown, rows_behind
from tasks.retrain.predictability import Rise, formulaic_rise, scrambled_rise

_EARLIER = -1  # in place of an arrival's number
_DROPPED = "dropped"  # the key of the examples that are not by language

_TEXTLESS = ("bad_record", "empty")
_SAMPLED_DOCUMENTS, _SAMPLED_CHARACTERS = 100, 1000  # of each shard, for the tokenizer
_SAMPLE_BYTES, _PASSAGE_BYTES, _SAMPLED_CHUNKS = 300_000, 1000, 8  # of each group
_THINNING = 10  # passages cut for each that is drawn
_READ_CHUNKS = 4  # of each source, among those that have not changed
# Less than this is no trend, so a shift counts only in proportion.
_ENOUGH_DOCUMENTS, _ENOUGH_BYTES, _ENOUGH_SAMPLE = 20, 10_000, 25_000
_SMALLEST_CORPUS = 5_000_000  # bytes: a corpus that has just begun may well grow many times over

File = tuple[str, str]  # a source, and a name within it
Group = tuple[str, int]  # a source and an arrival
Chunk = tuple[int, list[CorpusShard]]  # a part of the ledger, and the shards that it is behind


@dataclass
class Profile:
    """Counts and samples that describe a group of records."""

    counts: Counter[str] = field(default_factory=Counter)
    languages: Counter[str] = field(default_factory=Counter)
    examples: dict[str, list[Example]] = field(default_factory=dict)
    sample: list[Passage] = field(default_factory=list)  # in a random order

    @classmethod
    def joined(cls, profiles: Iterable["Profile"]) -> Self:
        total = cls()
        for profile in profiles:
            total.counts.update(profile.counts)
            total.languages.update(profile.languages)
            for key, found in profile.examples.items():
                total.examples[key] = [*total.examples.get(key, []), *found][:MAX_EXAMPLES]
            total.sample += profile.sample
        total.sample.sort(key=Passage.draw)
        return total


@dataclass(frozen=True)
class Profiler:
    """Profiles a corpus on Dask, a chunk of its ledger at a time."""

    recall: Exposure  # of the baseline
    champion: Store
    arrivals: Mapping[File, int]
    latest: int  # the arrival of text that is new in a file that is not
    added: frozenset[File]  # of the new files, those whose names are new too

    def profile(self, chunks: Sequence[Chunk], executor: Executor) -> dict[Group, Profile]:
        """A second pass draws the samples, since only the first can tell how large a group is."""
        shared = defaultdict(list)
        for chunk in chunks:
            if chunk[0] not in self.recall.matched and chunk[1]:
                shared[chunk[1][0].source].append(chunk)
        # Of the chunks that the baseline has too, only a few are read. Ledgers tell of the rest.
        unread = {number for own in shared.values() for number, _ in own}
        unread -= {n for own in shared.values() for n, _ in own[:: len(own) // _READ_CHUNKS + 1]}
        read = [chunk for chunk in chunks if chunk[0] not in unread]
        counted = executor.map("Measuring drift", self._count, read)
        counted += executor.map_light("Measuring earlier text", self._count_shared, sorted(unread))
        numbers = [*(number for number, _ in read), *sorted(unread)]
        found: dict[Group, list[Profile]] = defaultdict(list)
        sizes: dict[Group, dict[int, int]] = defaultdict(dict)
        for number, profiles in sorted(zip(numbers, counted, strict=True)):
            for group, profile in profiles.items():
                found[group].append(profile)
                sizes[group][number] = profile.counts["bytes"]
        shares = _sampling_shares(sizes)
        chosen = [chunk for chunk in chunks if chunk[0] in shares]
        for samples in executor.map(
            "Sampling new and earlier text", partial(self._draw, shares), chosen
        ):
            for group, sample in samples:
                found[group].append(Profile(sample=sample))
        return {group: Profile.joined(each) for group, each in found.items()}

    def _count(self, chunk: Chunk) -> dict[Group, Profile]:
        ledger = self._ledger(chunk)
        found: dict[Group, list[Profile]] = defaultdict(list)
        for group, records in _by_group(ledger, ledger):
            found[group].append(_of_drops(records))
        for group, texts, are_documents in self._texts(chunk, ledger):
            size = Profile(Counter(bytes=pc.sum(pc.binary_length(texts["text"])).as_py()))
            found[group].append(_of_documents(texts, self.champion) if are_documents else size)
        return {group: Profile.joined(each) for group, each in found.items()}

    def _count_shared(self, number: int) -> dict[Group, Profile]:
        columns = ["id", "source", "reason", "filtered", "bytes", "language"]
        ledger = read_ledger(self.recall.corpus, ledger_path(number), columns)
        documents = ledger.filter(ledger["reason"].is_null())
        sized = _of_sizes(documents["bytes"].to_numpy(), documents["language"])
        return {(ledger["source"][0].as_py(), _EARLIER): Profile.joined([_of_drops(ledger), sized])}

    def _draw(
        self, shares: Mapping[int, Mapping[Group, float]], chunk: Chunk
    ) -> list[tuple[Group, list[Passage]]]:
        wanted = shares[chunk[0]]
        return [
            (group, _draw_thinly(texts, wanted[group]))
            for group, texts, _ in self._texts(chunk, self._ledger(chunk))
            if group in wanted
        ]

    def _texts(self, chunk: Chunk, ledger: pa.Table) -> Iterator[tuple[Group, pa.Table, bool]]:
        """Documents, with true; and with false, the ends that earlier ones have gained."""
        for shard in chunk[1]:
            documents = read_table(self.recall.corpus, shard.path, ["id", "text", "language"])
            rows = rows_behind(ledger, shard)
            documents, ends = _cut_off_growth(documents, rows)
            for file, end in ends:
                yield (file[0], self.arrivals.get(file, self.latest)), end, False
            yield from ((group, own, True) for group, own in _by_group(documents, rows))

    def _ledger(self, chunk: Chunk) -> pa.Table:
        ledger = self.recall.ledger(chunk[0], "id", "source", "file", "reason", "filtered")
        is_shared = chunk[0] not in self.recall.matched
        arrivals = np.full(len(ledger), _EARLIER) if is_shared else self._arrivals(ledger)
        return ledger.append_column("arrival", pa.array(arrivals, pa.int64()))

    def _arrivals(self, ledger: pa.Table) -> list[int]:
        def arrival(file: File, past: int, reason: str | None) -> int:
            # Records without text are all alike, so only their file can say that they are new.
            is_new = past == Past.UNKNOWN or (reason in _TEXTLESS and file in self.added)
            return self.arrivals.get(file, self.latest) if is_new else _EARLIER

        files = zip(ledger["source"].to_pylist(), ledger["file"].to_pylist(), strict=True)
        return list(map(arrival, files, ledger["past"].to_pylist(), ledger["reason"].to_pylist()))


def _by_group(table: pa.Table, ledger: pa.Table) -> Iterator[tuple[Group, pa.Table]]:
    """`ledger` has a row for each of the table's."""
    for arrival in ledger["arrival"].unique().to_pylist():
        own = table.filter(pc.equal(ledger["arrival"], arrival))
        yield (ledger["source"][0].as_py(), arrival), own


def _cut_off_growth(
    documents: pa.Table, ledger: pa.Table
) -> tuple[pa.Table, list[tuple[File, pa.Table]]]:
    """The documents at the size that they were trained on, and the ends that they have gained."""
    grown = np.flatnonzero(has_grown(ledger, pc.binary_length(documents["text"]).to_numpy()))
    if not len(grown):
        return documents, []
    texts, ends = documents["text"].to_pylist(), []
    for number, row in zip(grown, ledger.take(grown).to_pylist(), strict=True):
        whole, size = texts[number].encode(), row["trained_bytes"]
        texts[number], end = (part.decode(errors="ignore") for part in (whole[:size], whole[size:]))
        ends.append(((row["source"], row["file"]), pa.table({"id": [row["id"]], "text": [end]})))
    return documents.drop_columns("text").append_column("text", [texts]), ends


def _draw_thinly(documents: pa.Table, share: float) -> list[Passage]:
    """For a small share, documents are drawn first, by their size, so that few are cut up."""
    sizes = pc.binary_length(documents["text"]).to_numpy()
    chances = np.minimum(1, _THINNING * share * np.ceil(sizes / _PASSAGE_BYTES))
    draws = [xxh3_64_intdigest(each.encode()) / 2**64 for each in documents["id"].to_pylist()]
    return [
        passage
        for row in np.flatnonzero(draws < chances).tolist()
        for passage in draw_passages(documents.slice(row, 1), _PASSAGE_BYTES, share / chances[row])
    ]


def _sampling_shares(sizes: Mapping[Group, Mapping[int, int]]) -> dict[int, dict[Group, float]]:
    """For each of a few evenly spaced chunks, the share to take of a group's text there."""
    shares: dict[int, dict[Group, float]] = defaultdict(dict)
    for group, by_chunk in sizes.items():
        holders = [number for number, size in by_chunk.items() if size]
        spaced = holders[:: len(holders) // _SAMPLED_CHUNKS + 1]
        for number in spaced:
            shares[number][group] = _SAMPLE_BYTES / sum(map(by_chunk.__getitem__, spaced))
    return dict(shares)


def _of_drops(ledger: pa.Table) -> Profile:
    """What the recipe selects out, by date, karma or a cap, is no fault of the text."""
    faulty = pc.is_in(ledger["reason"], pa.array([*_TEXTLESS, *COPIES]))
    dropped = ledger.filter(pc.or_(faulty, ledger["filtered"]))
    shown = dropped.slice(0, MAX_EXAMPLES).to_pylist()
    examples = [example(row["id"], f"dropped as {row['reason']}") for row in shown]
    return Profile(Counter(dropped=len(dropped)), examples={_DROPPED: examples})


def _of_sizes(sizes: np.ndarray, languages: pa.ChunkedArray) -> Profile:
    profile = Profile(Counter(documents=len(sizes), bytes=int(sizes.sum())))
    profile.counts.update({"log_bytes": float(np.log1p(sizes).sum())})
    for each in pc.value_counts(languages).to_pylist():
        profile.languages[each["values"] or "unknown"] += each["counts"]
    return profile


def _of_documents(documents: pa.Table, champion: Store) -> Profile:
    sizes = pc.binary_length(documents["text"]).to_numpy()
    spaced = np.arange(0, len(sizes), len(sizes) // _SAMPLED_DOCUMENTS + 1)
    profile = _of_sizes(sizes, documents["language"])
    tokenizer, unknown = _tokenizer(champion)
    for row in documents.take(spaced).to_pylist():
        text = row["text"][:_SAMPLED_CHARACTERS]
        ids = tokenizer.encode(text, add_special_tokens=False).ids
        size = len(text.encode())
        profile.counts.update(sampled_bytes=size, tokens=len(ids), unknown=ids.count(unknown))
        shown = profile.examples.setdefault(row["language"] or "unknown", [])
        shown += [example(row["id"], text)][: MAX_EXAMPLES - len(shown)]
    return profile


@lru_cache(maxsize=1)
def _tokenizer(model: Store) -> tuple[Any, int | None]:
    tokenizer = tokenizer_format.read_tokenizer(model)
    unknown = model.read_json(tokenizer_format.CONFIG).get("unk_token")
    return tokenizer, tokenizer.token_to_id(str(unknown))


def measure_shifts(
    corpus: Artifact,
    baseline: Artifact,
    profiles: Mapping[Group, Profile],
    files: Mapping[Group, str],  # of each arrival, in words
) -> Measurements:
    earlier = {source: each for (source, number), each in profiles.items() if number == _EARLIER}
    everything = Profile.joined(earlier.values())
    compared = []
    for source in corpus.metrics["sources"]:
        before = earlier.get(source, Profile())
        before = before if before.counts["documents"] else everything
        numbers = sorted(n for name, n in profiles if name == source and n != _EARLIER)
        for number in numbers or [0]:  # a source with nothing new has a row of no shift
            new = profiles.get((source, number), Profile())
            compared.append(_Arrival(files.get((source, number), source), source, before, new))
    rows = [each.row for each in compared]
    whole = _volume(corpus, baseline, rows)
    return Measurements(
        tables={"arrivals": rows, "sources": _losses(corpus, baseline, earlier), "corpus": [whole]},
        examples=_examples(compared),
        metrics=whole,
    )


@dataclass
class _Arrival:
    """Some new files of a source, beside its earlier text."""

    files: str
    source: str
    before: Profile
    new: Profile

    @cached_property
    def formulaic(self) -> Rise:
        return formulaic_rise(self.before.sample, self.new.sample)

    @cached_property
    def scrambled(self) -> Rise:
        return scrambled_rise(self.before.sample, self.new.sample)

    @cached_property
    def row(self) -> Row:
        was, now = self.before.counts, self.new.counts
        documents = _weight(was["documents"], now["documents"], _ENOUGH_DOCUMENTS)
        records = _weight(_records(was), _records(now), _ENOUGH_DOCUMENTS)
        tokenized = _weight(was["sampled_bytes"], now["sampled_bytes"], _ENOUGH_BYTES)
        sampled = _weight(was["bytes"], now["bytes"], _ENOUGH_SAMPLE)
        longer = _mean_log_length(now) - _mean_log_length(was)
        shifts = {
            "language_shift": documents * _shift(self.before.languages, self.new.languages),
            "length_ratio": math.exp(documents * abs(longer)),
            "drop_rise": records * (_drop_share(now) - _drop_share(was)),
            "tokenizer_fit": 1 + tokenized * (_coverage(now) / (_coverage(was) or 1) - 1),
            "formulaic_rise": sampled * self.formulaic.share,
            "scrambled_rise": sampled * self.scrambled.share,
        }
        sizes = {"records": _records(now), "documents": now["documents"], "bytes": now["bytes"]}
        rounded = {name: round(value, 4) for name, value in shifts.items()}
        return {"files": self.files, "source": self.source} | sizes | rounded

    @property
    def oddest(self) -> list[Example]:
        """Documents of the language that has gained most."""
        was, now = self.before.languages, self.new.languages
        shown = sorted(self.new.examples.keys() - {_DROPPED})
        gains = {key: now[key] / now.total() - was[key] / max(was.total(), 1) for key in shown}
        return self.new.examples[max(gains, key=gains.__getitem__)] if gains else []


def _weight(before: int, new: int, enough: int) -> float:
    return min(before, new, enough) / enough


def _shift(before: Mapping[str, float], after: Mapping[str, float]) -> float:
    """The share that would have to change its key to make one mix of the other."""
    first, second = sum(before.values()) or 1, sum(after.values()) or 1
    return sum(max(0, after[key] / second - before.get(key, 0) / first) for key in after)


def _records(counts: Counter[str]) -> int:
    return counts["documents"] + counts["dropped"]


def _drop_share(counts: Counter[str]) -> float:
    return counts["dropped"] / max(_records(counts), 1)


def _mean_log_length(counts: Counter[str]) -> float:
    return counts["log_bytes"] / max(counts["documents"], 1)


def _coverage(counts: Counter[str]) -> float:
    """Bytes a token, where an unknown token covers none."""
    tokens = max(counts["tokens"], 1)
    return counts["sampled_bytes"] / tokens * (1 - counts["unknown"] / tokens)


def _losses(corpus: Artifact, baseline: Artifact, earlier: Mapping[str, Profile]) -> list[Row]:
    rows = []
    for source in corpus.metrics["sources"]:
        funnel = baseline.metrics["sources"].get(source, {})
        had = funnel.get("kept", 0) + funnel.get("held_out", 0)
        lost = max(0, had - earlier.get(source, Profile()).counts["documents"])
        share = round(lost / max(had, _ENOUGH_DOCUMENTS), 4)
        rows.append({"source": source, "lost_documents": lost, "lost_share": share})
    return rows


def _volume(corpus: Artifact, baseline: Artifact, arrivals: list[Row]) -> Row:
    before, after = (
        {name: funnel["bytes"] for name, funnel in each.metrics["sources"].items()}
        for each in (baseline, corpus)
    )
    new = {
        f"new_{key}": sum(row[key] for row in arrivals) for key in ("records", "documents", "bytes")
    }
    return new | {
        "growth": round(new["new_bytes"] / max(baseline.metrics["bytes"], _SMALLEST_CORPUS), 4),
        "source_shift": round(_shift(before, after), 4),
    }


def _examples(compared: list[_Arrival]) -> dict[str, list[Example]]:
    """For each check, documents of the arrival that comes off worst."""

    def worst(column: str, sign: int = 1) -> _Arrival:
        return max(compared, key=lambda each: sign * each.row[column])

    def quoted(rise: Rise) -> list[Example]:
        return [example(*passage) for passage in rise.passages[:MAX_EXAMPLES]]

    return {
        suite.SAME_LANGUAGES: worst("language_shift").oddest,
        suite.SAME_LENGTHS: worst("length_ratio").oddest,
        suite.TOKENIZER_FITS: worst("tokenizer_fit", -1).oddest,
        suite.SAME_DROP_RATE: worst("drop_rise").new.examples.get(_DROPPED, []),
        suite.NOT_FORMULAIC: quoted(worst("formulaic_rise").formulaic),
        suite.NOT_SCRAMBLED: quoted(worst("scrambled_rise").scrambled),
    }
