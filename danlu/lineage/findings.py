"""What `why` found and what it did not search, in the same words for the terminal and the UI."""

from dataclasses import dataclass
from math import floor
from typing import Any

from danlu.lineage.ledgers import STORED_OF_LEFT_OUT
from danlu.wording import counted, size

Json = dict[str, Any]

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


def headline(answer: Json) -> str:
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


def closeness(match: Json) -> str:
    if match["verbatim"]:
        return "has it word for word"
    if match["share"] is None:
        return f"is about {match['similarity']:.0%} alike, by its hashes alone"
    if match["share"] == 1:
        return "only resembles it: all the words match, but not in one piece"
    return f"only resembles it: {floor(100 * match['share'] + 1e-9)}% of the words match"


def extent(answer: Json, controls: Controls) -> list[str]:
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


def gaps(answer: Json, controls: Controls) -> list[str]:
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
