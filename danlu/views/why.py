"""What `why` found, what it did not search, and the story of each document."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from math import floor

from danlu.display.blocks import (
    Blocks,
    Bullets,
    Facts,
    Paragraph,
    Quote,
    Section,
    Span,
    Text,
    Tone,
    badges,
    joined,
)
from danlu.lineage.answers import InCorpus, Match, ModelThatSaw, Original, Story, Why
from danlu.lineage.ledgers import STORED_OF_LEFT_OUT
from danlu.lineage.marks import words
from danlu.wording import counted, size

_FATES = {"kept": "kept for training", "held_out": "held out", "dropped": "dropped"}
_DROPS = "`danlu export CORPUS FILE --dropped` lists them"
_HASHES = "Only a whole document can be found there, by its hashes; for less, search the sources"
_GAPS = {
    "too_large": "{texts} ({size}), beyond what is read by default. To search it all, {everything}",
    "damaged": "{texts} in shards that could not be opened. `danlu verify` names the files",
    "collected": f"{{texts}} of corpora that `danlu gc` has collected. {_HASHES}",
    "uncached": f"{{texts}} of dropped records, gone from the cache. {_HASHES}",
    "purged": "{texts} erased by a purge. An id, a URL or the whole text still finds the record",
    "unreadable": f"{{records}} that could not be read. {_DROPS}",
    "left_out": "{records} left out while reading, for a date, a domain or a kind of file, with at "
    f"most the first {STORED_OF_LEFT_OUT} characters stored. {_DROPS}",
}


@dataclass(frozen=True)
class Controls:
    """How a person asks for more, in one interface."""

    everything: str
    more: str


def why_answer(answer: Why, controls: Controls) -> Blocks:
    """What was not searched comes before the documents, where it cannot be overlooked."""
    yield Paragraph(Span(_headline(answer), "strong"))
    yield from map(Paragraph, _extent(answer, controls))
    yield Section("Not searched", [Bullets(_gaps(answer, controls))])
    for document in answer["documents"]:
        yield Section(document["id"], _story(document, document["match"], document["duplicate_of"]))


def model_line(model: ModelThatSaw) -> Text:
    how = "trained on it in" if model["how"] == "directly" else "started from"
    return [f"{model['ref']} (", *badges(words(model)), f"): {how} {model['through']}"]


def _headline(answer: Why) -> str:
    """It denies only what was searched in full."""
    if answer["matched_by"] in ("id", "url"):
        return f"Found by its {'id' if answer['matched_by'] == 'id' else 'URL'}."
    if answer["found"] == "exact":
        return "Found word for word."
    corpus = f"corpus named {answer['name']}" if answer["name"] else "corpus"
    absent = f"No {corpus} has this id, this URL or these words."
    if answer["not_searched"]:
        absent = "Not found so far: some text was not searched."
    return f"{absent} What follows is a resemblance." if answer["found"] else absent


def _closeness(match: Match) -> str:
    if match["verbatim"]:
        return "has it word for word"
    if match["share"] is None:
        return f"is about {match['similarity']:.0%} alike, by its hashes alone"
    if match["share"] == 1:
        return "only resembles it: all the words match, but not in one piece"
    return f"only resembles it: {floor(100 * match['share'] + 1e-9)}% of the words match"


def _extent(answer: Why, controls: Controls) -> list[str]:
    """How much was read, and whether more matches than is shown."""
    sentences = []
    if read := answer["searched"]:
        matches = f", of which {read['matches']:,} matched" if answer["more"] else ""
        texts = f"{counted(read['texts'], 'different text')} ({size(read['bytes'])})"
        scope = ", kept or dropped, of every version" if answer["passages_searched"] else ""
        sentences.append(f"Searched {texts}{scope}{matches}.")
    elif answer["matched_by"] == "id":
        sentences.append(f"To search the documents' text for it instead, {controls.everything}.")
    if answer["more"]:
        shown = len(answer["documents"])
        sentences.append(f"More documents match than the {shown} shown: {controls.more}.")
    return sentences


def _gaps(answer: Why, controls: Controls) -> list[str]:
    return [
        _GAPS[gap["cause"]].format(
            texts=counted(gap["count"], "text"),
            records=counted(gap["count"], "record"),
            size=size(gap["bytes"] or 0),
            everything=controls.everything,
        )
        + "."
        for gap in answer["not_searched"]
    ]


def _story(
    document: Story,
    match: Match | None = None,
    original: Original | None = None,
    similarity: float | None = None,
) -> Blocks:
    if match:
        tone: Tone = "good" if match["verbatim"] else "warning"
        yield Paragraph(Span(f"This document {_closeness(match)}.", tone))
    if context := match["context"] if match else []:
        yield Quote(
            [Span(each["text"], "match" if each["matched"] else "plain") for each in context]
        )
    missing = Span("purged" if document["purged"] else "not stored", "warning")
    text = " ".join(document["text"].split()) if document["text"] else missing
    place = ", ".join(filter(None, (document["file"], document["position"])))
    file = document["source_file"]
    yield Facts(
        [
            ("text", None if context else text),
            ("similarity", None if similarity is None else f"{similarity:.2f}"),
            ("source", f"{document['source']}: {place}"),
            ("file", joined([file["location"], f"sha256 {file['sha256']}"]) if file else None),
            ("url", document["url"]),
            ("date", document["date"]),
            ("own id", document["own_id"]),
            ("fate", f"{_fate(document)} in {document['corpus']}"),
            ("note", document["note"]),
            ("corpora", joined(_corpora(document["corpora"]))),
            ("models", joined(map(model_line, document["models"])) or "none was trained on it"),
        ]
    )
    if original:
        verb = "superseded by" if document["reason"] == "superseded" else "a copy of"
        story = _story(original, similarity=original["similarity"])
        yield Section(f"It is {verb} {original['id']}", story)


def _fate(record: Story | InCorpus) -> str:
    reason = f" as {record['reason'].replace('_', ' ')}" if record["reason"] else ""
    return _FATES[record["fate"]] + reason


def _corpora(corpora: list[InCorpus]) -> Iterator[str]:
    """A line for each name and fate."""

    def name_of(corpus: InCorpus) -> str:
        return corpus["ref"].partition("@")[0]

    by_name = sorted(corpora, key=name_of)
    for (name, fate), run in groupby(by_name, lambda each: (name_of(each), _fate(each))):
        versions = (
            each["ref"].removeprefix(name) + " (not accepted)" * (not each["accepted"])
            for each in run
        )
        yield f"{name}{', '.join(versions)}: {fate}"
