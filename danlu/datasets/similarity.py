"""Scored pairs in the layouts of STS-B, SemEval, SICK and QNLI, and a word-vector baseline."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from pathlib import PurePosixPath

import numpy as np

from danlu.datasets.columns import (
    PAIR,
    TEXT,
    TEXT_HEADINGS,
    Field,
    NoExamplesError,
    is_prose,
    named_pair,
    prose_columns,
)
from danlu.datasets.examples import Dataset, Example, Guess, Locations, Split
from danlu.datasets.files import Role, data_files, file_roles, read_bytes, read_text
from danlu.datasets.labels import are_withheld, as_number
from danlu.datasets.reader import Reader, TaskFile
from danlu.datasets.records import Records, is_binary_table, parse_records, read_records
from danlu.errors import InputError
from danlu.io.compression import open_decompressed
from danlu.io.decoding import decode, decode_blocks, split_lines
from danlu.recipe.evaluate import StsTask
from danlu.text.words import fold, words

_SCORE = Field(
    "score_field",
    [
        "score relatedness_score similarity_score similarity gold_score 分数 相似度",
        "gold label quality 标签",
    ],
    lambda cells: any(as_number(cell) is not None for cell in cells),
    "numbers",
)
_ENTAILMENT = {"entailment": 1.0, "not_entailment": 0.0}
_HUB_QNLI = ["question", "sentence", "label", "idx"]  # where 0 stands for entailment


_SEMEVAL_LINE = re.compile(
    r"""( [^\t]*\t [^\t]*\t \d{4}\w*\t \d+\t )?  # STS-B's genre, source, year and number
        \ *(?P<score> \d (?:[.,]\d+)? )?\ * \t (?P<sentence1> [^\t]*) \t (?P<sentence2> [^\t]*)
        (?(1) (?:\t.*)? | (?:\t[^\t]*\t.*)? )    # where the sentences were found
    """,
    re.VERBOSE,
)
_QUOTED = re.compile(r'"(?:[^"]|"")*"')


@dataclass(frozen=True)
class Pairs(Dataset[Mapping[str, None]]):
    """An example's id is `FILE:LINE`, and each file of a split is one of its subsets."""

    sentences: list[str] = field(default_factory=list)  # of every split, labelled or not
    is_entailment: bool = False  # its targets are 1 and 0, as QNLI's are

    def first_split(self, *preferred: Split) -> Split:
        return next(split for split in (*preferred, *self.splits) if split in self.splits)


def read_pairs(files: Locations, task: StsTask | None = None) -> Pairs:
    place = next(iter(files.values()), ".")
    reader = _Similarity(
        files, task or StsTask.model_construct(name="pairs", kind="sts", path=place)
    )
    pairs = {name: sentence_pairs(records) for name, records in reader.unanswered.items()}
    pairs |= {
        part.name: [(e.text, e.pair or "") for e in part.examples.values()] for part in reader.parts
    }
    sentences = [text for name in sorted(pairs) for pair in pairs[name] for text in pair if text]
    read = reader.dataset("entailment" if reader.is_entailment else "similarity", None)
    return Pairs(read.splits, {}, sentences, reader.is_entailment, report=read.report)


def subset_of(example: Example) -> str:
    return example.id.rpartition(":")[0]


def similarity_files(names: Sequence[str]) -> list[str]:
    """Also knows SemEval's own layout, which has `STS.input.X.txt` beside `STS.gs.X.txt`."""
    golds = gold_files(names)
    return sorted([*golds, *golds.values()]) or data_files(names)


def gold_files(names: Collection[str]) -> dict[str, str]:
    golds = {name: name.replace(".input.", ".gs.") for name in names if ".input." in name}
    return {name: gold for name, gold in golds.items() if gold in names}


def read_file(files: Locations, name: str, headings: Iterable[str] = TEXT_HEADINGS) -> Records:
    if gold := gold_files(files).get(name):
        return _read_with_gold(files[name], files[gold])
    return _read_pair_file(files[name], headings)


def sentence_pairs(records: Records) -> list[tuple[str, ...]]:
    """Empty unless it has two columns of sentences."""
    columns = named_pair(records) or prose_columns(records)
    return [*zip(*map(records.texts, columns), strict=True)] if len(columns) == 2 else []


class _Similarity(Reader[StsTask]):
    fields = (TEXT, PAIR, _SCORE)
    headings = TEXT_HEADINGS
    has_one_language = True
    is_entailment = False

    def roles(self) -> dict[str, Role]:
        return file_roles(gold_files(self.files) or self.files, self.task.splits)

    def may_lack_answers(self, name: str) -> bool:
        return True  # its sentences are still calibrated on

    def parse(self, name: str) -> Records:
        self.report.opened |= {name, gold_files(self.files).get(name, name)}
        return read_file(self.files, name, self.usual_names())

    def choose(self, records: Records) -> Iterator[Guess]:
        yield from (texts := self.choose_texts(records, (), paired=True))
        if len(texts) == 1:
            listed = ", ".join(records.columns)
            fix = f"set the task's `text_field` and `pair_field` to two of: {listed}"
            raise InputError("cannot find two columns of sentences", records.location, fix)
        yield _SCORE.choose(records, self.task.score_field, [guess.value for guess in texts])

    def examples(self, part: TaskFile) -> Iterator[Example | None]:
        records = part.records
        firsts, seconds, cells = (self.texts(part, each.key) for each in self.fields)
        if are_withheld(cells):
            raise NoExamplesError("no pair has a score", records.location, "give gold scores")
        if list(records.columns) == _HUB_QNLI:
            cells = [{"0": "entailment", "1": "not_entailment"}.get(cell, cell) for cell in cells]
        self.is_entailment |= any(cell.lower() == "not_entailment" for cell in cells)
        for row, cell in enumerate("" if cell == "-" else cell for cell in cells):
            score = _ENTAILMENT.get(cell.lower()) if self.is_entailment else as_number(cell)
            if not cell:
                self.skip(part, row, "having no score")
            elif score is None:
                wanted = "entailment or not_entailment" if self.is_entailment else "a number"
                fix = f"write {wanted}, or leave it empty to skip the pair"
                raise InputError(f"`{cell:.40}` is not a score", records.place(row), fix)
            elif not (firsts[row] and seconds[row]):
                fix = "complete the pair, or remove the line"
                raise InputError("a sentence is missing", records.place(row), fix)
            yield Example(part.id(row), firsts[row], seconds[row], score) if cell else None


def _read_pair_file(location: str, usual_names: Iterable[str]) -> Records:
    data = read_bytes(location)
    if is_binary_table(data, location):
        return read_records(location, usual_names)
    text = decode(data, location)
    return _semeval(text.split("\n"), location) or parse_records(text, location, usual_names)


def _read_with_gold(location: str, gold_location: str) -> Records:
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


_BLOCK_BYTES = 1 << 20


def check_word_vectors(location: str) -> None:
    """Refuses a file of another kind, by its first lines."""
    for line, _, numbers in islice(_entries(location), 10):
        _vector(numbers, location, line)


def averaged_vectors(location: str, sentences: Sequence[str]) -> np.ndarray:
    """A row for each sentence, zero if it has no known word. Only the words in use are held."""
    worded = [words(sentence) for sentence in sentences]
    wanted = {word for sentence in worded for word in sentence}
    known: dict[str, np.ndarray] = {}
    for line, word, numbers in _entries(location):
        # Files list the commonest first, so of `the` and `THE` the first is the one to keep.
        if (word := fold(word)) in wanted and word not in known:
            known[word] = _vector(numbers, location, line)
    if not known:
        fix = "give vectors for the task's language"
        raise InputError("it has none of the task's words", location, fix)
    zero = np.zeros_like(next(iter(known.values())))
    found = ([known[word] for word in sentence if word in known] for sentence in worded)
    return np.stack([np.mean(vectors or [zero], axis=0) for vectors in found])


def _entries(location: str) -> Iterator[tuple[int, str, str]]:
    """Each line's number, its word, and its numbers as text."""
    width = 0
    with open_decompressed(location) as stream:
        text = decode_blocks(iter(partial(stream.read, _BLOCK_BYTES), b""), location, "utf-8")
        for number, line in enumerate(split_lines(text, _BLOCK_BYTES), 1):
            word, _, numbers = (line or "").rstrip().replace("\t", " ").partition(" ")
            count = numbers.count(" ") + 1
            if not numbers or (
                number == 1 and word.isdecimal() and count == 1
            ):  # word2vec's header
                continue
            width = width or count
            if count < width:
                raise _not_vectors(location, number)
            if count == width:  # GloVe has a few words with spaces in them
                yield number, word, numbers
    if not width:
        raise _not_vectors(location, 1)


def _vector(numbers: str, location: str, line: int) -> np.ndarray:
    try:
        return np.array(numbers.split(" "), dtype=np.float32)
    except ValueError:
        raise _not_vectors(location, line) from None


def _not_vectors(location: str, line: int) -> InputError:
    fix = "give GloVe's or word2vec's text form, such as glove.6B.300d.txt; unzip it first"
    return InputError("this is not a word and its vector", f"{location}, line {line}", fix)
