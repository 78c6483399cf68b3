"""From profiles to the tables that the drift gate reads."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from danlu.storage import Artifact
from danlu.storage.records import Example
from data_quality.measurements import MAX_EXAMPLES, Measurements, Row, example
from data_quality.suites import retrain as suite
from tasks.drift.arrivals import File, name_files
from tasks.drift.predictability import Rise, formulaic_rise, scrambled_rise
from tasks.drift.profiles import DROPPED, EARLIER, Group, Profile

# Less than this is no trend, so a shift counts only in proportion.
_ENOUGH_DOCUMENTS, _ENOUGH_BYTES, _ENOUGH_SAMPLE = 20, 10_000, 25_000
_SMALLEST_CORPUS = 5_000_000  # bytes: a corpus that has just begun may well grow many times over


def measure_shifts(
    corpus: Artifact,
    baseline: Artifact,
    profiles: Mapping[Group, Profile],
    files: Mapping[File, int],
) -> Measurements:
    earlier = {source: each for (source, number), each in profiles.items() if number == EARLIER}
    everything = Profile.joined(earlier.values())
    compared = []
    for source in corpus.metrics["sources"]:
        before = earlier.get(source, Profile())
        before = before if before.counts["documents"] else everything
        numbers = sorted(n for name, n in profiles if name == source and n != EARLIER)
        for number in numbers or [0]:  # a source with nothing new has a row of no shift
            new = profiles.get((source, number), Profile())
            named = name_files(f for f in files if f[0] == source and files[f] == number)
            compared.append(_Arrival(named or source, source, before, new))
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
            "language_shift": documents * shift(self.before.languages, self.new.languages),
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
        shown = sorted(self.new.examples.keys() - {DROPPED})
        gains = {key: now[key] / now.total() - was[key] / max(was.total(), 1) for key in shown}
        return self.new.examples[max(gains, key=gains.__getitem__)] if gains else []


def _weight(before: int, new: int, enough: int) -> float:
    return min(before, new, enough) / enough


def shift(before: Mapping[str, float], after: Mapping[str, float]) -> float:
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
        "source_shift": round(shift(before, after), 4),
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
        suite.SAME_DROP_RATE: worst("drop_rise").new.examples.get(DROPPED, []),
        suite.NOT_FORMULAIC: quoted(worst("formulaic_rise").formulaic),
        suite.NOT_SCRAMBLED: quoted(worst("scrambled_rise").scrambled),
    }
