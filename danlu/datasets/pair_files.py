"""The layouts that sentence pairs come in, each read as records with known columns."""

import re
from collections.abc import Iterable
from pathlib import PurePosixPath

from danlu.datasets.columns import is_prose
from danlu.datasets.files import read_bytes, read_text
from danlu.datasets.records import Records, is_binary_table, parse_records, read_records
from danlu.errors import InputError
from danlu.io.decoding import decode

_SEMEVAL_LINE = re.compile(
    r"""( [^\t]*\t [^\t]*\t \d{4}\w*\t \d+\t )?  # STS-B's genre, source, year and number
        \ *(?P<score> \d (?:[.,]\d+)? )?\ * \t (?P<sentence1> [^\t]*) \t (?P<sentence2> [^\t]*)
        (?(1) (?:\t.*)? | (?:\t[^\t]*\t.*)? )    # where the sentences were found
    """,
    re.VERBOSE,
)
_QUOTED = re.compile(r'"(?:[^"]|"")*"')


def read_pair_file(location: str, usual_names: Iterable[str]) -> Records:
    data = read_bytes(location)
    if is_binary_table(data, location):
        return read_records(location, usual_names)
    text = decode(data, location)
    return _semeval(text.split("\n"), location) or parse_records(text, location, usual_names)


def read_with_gold(location: str, gold_location: str) -> Records:
    """SemEval's own release, whose scores are a file of their own."""
    lines = read_text(location).rstrip("\n").split("\n")
    scores = read_text(gold_location).removesuffix("\n").split("\n")
    joined = [f"{score}\t{line}" for score, line in zip(scores, lines, strict=False)]
    records = _semeval(joined, location)
    if records is None or len(scores) < len(lines) or any(scores[len(lines) :]):
        cause = f"it should have a score or a blank for each pair of {PurePosixPath(location).name}"
        raise InputError(cause, gold_location)
    return records


def _semeval(lines: list[str], location: str) -> Records | None:
    """These have no header, rows of several widths, and bare quotation marks."""
    rows = {}
    for number, line in enumerate(lines, 1):
        if line.strip():
            if not (match := _SEMEVAL_LINE.fullmatch(line)):
                return None
            rows[number] = match
    columns = {name: [row[name] for row in rows.values()] for name in _SEMEVAL_LINE.groupindex}
    sentences = [columns["sentence1"], columns["sentence2"]]
    if not any(columns["score"]) or not all(map(is_prose, sentences)):
        return None
    if all(_QUOTED.fullmatch(cell) for cells in sentences for cell in cells if '"' in cell):
        for cells in sentences:  # a spreadsheet has saved the file
            cells[:] = [cell[1:-1].replace('""', '"') if '"' in cell else cell for cell in cells]
    return Records(location, columns, list(rows))
