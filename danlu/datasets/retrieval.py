"""A search task: BEIR's corpus, queries and judgements, or a table of questions and answers."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import TypedDict

from danlu.datasets.columns import Field, NoExamplesError, require
from danlu.datasets.examples import Dataset, Example, Guess, Locations
from danlu.datasets.files import data_files
from danlu.datasets.labels import as_number
from danlu.datasets.questions import by_question
from danlu.datasets.reader import Reader, TaskFile
from danlu.datasets.records import Records, as_text, read_records
from danlu.errors import InputError
from danlu.recipe.evaluate import RetrieveTask
from danlu.wording import counted

_CORPUS = re.compile(r"(^|/)corpus[^/]*(/[^/]+)?$", re.IGNORECASE)
_QUERIES = re.compile(r"(^|/)queries[^/]*(/[^/]+)?$", re.IGNORECASE)
_IDS = ("_id", "id", "doc_id", "query_id")
_GRADES = ("relevance", "grade", "rel", "相关性")
_MAYBE_GRADES = ("score", "label", "分数", "标签")  # or votes, or categories


class Documents(TypedDict):
    """The larger id comes first, since `trec_eval` gives it a tie."""

    ids: list[str]
    texts: list[str]


@dataclass(frozen=True)
class Collection(Dataset[Documents]):
    """An example is a query. Its target holds the grade of each judged document, by id."""

    # Of queries that are documents too, as in ArguAna. Ids that merely collide are not here.
    own_documents: frozenset[str] = frozenset()


def read_collection(files: Locations, task: RetrieveTask) -> Collection:
    corpus, queries = ([*filter(each.search, files)] for each in (_CORPUS, _QUERIES))
    if corpus and queries:
        return _read_beir(files, corpus, queries, task)
    if len(files) > 1 and any("qrels" in name for name in files):
        cause = (
            f"there are judgements here, but no file named `{'queries' if corpus else 'corpus'}`"
        )
        raise InputError(cause, task.path, "give corpus.jsonl, queries.jsonl and qrels/test.tsv")
    reader = _Answers(files, task)
    ids: dict[str, str] = {}  # an answer is known by the first row that has it
    for part, row, each in reader.rows():
        cell = part.records.columns[reader.column(part, "answer_field")][row]
        answers = filter(None, map(as_text, cell)) if isinstance(cell, list) else [each.pair or ""]
        grades = {}
        for number, answer in enumerate(answers, 1):
            own = f"{each.id}.{number}" if isinstance(cell, list) else each.id
            grades[ids.setdefault(answer, own)] = each.target
        part.examples[row] = Example(each.id, each.text, None, grades)
    documents = {id_: text for text, id_ in ids.items()}
    if len(documents) < len(ids):
        cause = "questions about different passages have the same `id`"
        raise InputError(cause, task.path, "give each question an id of its own")
    return _collection(reader, documents, by_text=True)


def _read_beir(
    files: Locations, corpus: list[str], queries: list[str], task: RetrieveTask
) -> Collection:
    judged = {name: place for name, place in files.items() if name not in (*corpus, *queries)}
    corpus, queries = data_files(corpus), data_files(queries)
    reader = _Judgements(judged, task)
    reader.report.opened |= {*corpus, *queries}
    documents = _texts_by_id(files[name] for name in corpus)
    asked = _texts_by_id(files[name] for name in queries)
    absent = [
        part.records.place(row) for part, row, it in reader.rows() if it.pair not in documents
    ]
    if 2 * len(absent) > sum(len(part.examples) for part in reader.parts):
        cause = "most of the judged documents are not in the corpus"
        raise InputError(cause, absent[0], "judge documents by their `_id`")
    for part, row, each in reader.rows():
        if each.text not in asked:
            cause = f"the query `{each.text:.60}` is judged, but is not among the queries"
            raise InputError(cause, part.records.place(row), "add it, or remove its judgements")
        part.examples[row] = Example(each.text, asked[each.text], None, {each.pair: each.target})
    own = (id_ for id_, text in asked.items() if text and documents.get(id_, "").endswith(text))
    return _collection(reader, documents, by_text=False, own=frozenset(own))


def _texts_by_id(locations: Iterable[str]) -> dict[str, str]:
    """A document is its title, a space and its text."""
    found: dict[str, str] = {}
    for location in locations:
        records = read_records(location, [*_IDS, "title", "text"])
        ids = records.texts(records.find(_IDS) or require(records, _IDS[0]))
        columns = filter(None, [records.find(["title"]), require(records, "text")])
        for row, (id_, *parts) in enumerate(zip(ids, *map(records.texts, columns), strict=True)):
            text = " ".join(parts).strip()
            if not id_ or found.setdefault(id_, text) != text:
                cause = f"two texts have the id `{id_:.60}`" if id_ else "this text has no id"
                raise InputError(cause, records.place(row), "give each an id of its own")
    return found


def _collection(
    reader: "_Pairs",
    documents: Mapping[str, str],
    by_text: bool,
    own: frozenset[str] = frozenset(),
) -> Collection:
    if len(documents) < 2:
        cause = "there is only one document to be found"
        raise InputError(cause, reader.task.path, "give questions that have different answers")
    ids = sorted(documents, reverse=True)
    rows = reader.dataset(f"a search of {counted(len(ids), 'document')}", None)
    splits = {}
    for split, examples in rows.splits.items():
        queries: dict[str, Example] = {}
        for each in examples:
            grades = queries.setdefault(each.text if by_text else each.id, each).target
            for id_, grade in each.target.items():
                if grades.setdefault(id_, grade) != grade:
                    cause = f"the query `{each.id}` has two grades for the document `{id_}`"
                    raise InputError(cause, reader.task.path, "keep one of them")
        splits[split] = [*queries.values()]
    facts = Documents(ids=ids, texts=[documents[id_] for id_ in ids])
    return Collection(splits, facts, own, report=rows.report)


class _Pairs(Reader[RetrieveTask]):
    """An example is one row: a query, a document and its grade."""

    headings = (*_GRADES, *_MAYBE_GRADES)

    def choose(self, records: Records) -> Iterator[Guess]:
        question, answer = super().choose(records)
        yield question
        if given := self.task.score_field:
            yield Guess("score_field", require(records, given), "")
        elif given is None and (found := self.grade_column(records)):
            yield Guess("score_field", found, "the column of relevance")
        yield answer

    def grade_column(self, records: Records) -> str | None:
        return records.find(self.headings)

    def examples(self, part: TaskFile) -> list[Example | None]:
        questions, answers = (self.texts(part, each.key) for each in self.fields)
        if not any(answers):
            fix = "give each question its answer"
            raise NoExamplesError("no question has an answer", part.records.location, fix)
        examples: list[Example | None] = [None] * len(answers)
        for row, (question, answer) in enumerate(zip(questions, answers, strict=True)):
            if question and answer:
                examples[row] = Example(part.id(row), question, answer, self._grade(part, row))
            else:
                self.skip(part, row, f"an empty {'answer' if question else 'question'}")
        return examples

    def _grade(self, part: TaskFile, row: int) -> int:
        if "score_field" not in self.report.columns:
            return 1
        cell = part.records.columns[self.column(part, "score_field")][row]
        if (grade := _as_number(cell)) is None or grade % 1:
            cause = f"`{as_text(cell):.40}` is not a grade of relevance"
            fix = "write a whole number: 0 for a wrong answer, and 1 or more for a right one"
            raise InputError(cause, part.records.place(row), fix)
        return int(grade)


class _Judgements(_Pairs):
    fields = (
        Field("question_field", ["query-id qid"]),
        Field("answer_field", ["corpus-id doc-id pid"]),
    )


class _Answers(_Pairs):
    fields = (
        Field("question_field", ["question query query_text anchor 问题 提问"]),
        Field(
            "answer_field",
            [
                "passage context context_text document positive 段落 文档",
                "answer answers response reply 答案 回答",
                "text content body 正文 内容",
            ],
        ),
    )
    has_one_language = True

    def parse(self, name: str) -> Records:
        records = super().parse(name)
        return by_question(records) if {"paragraphs", "qas"} & records.columns.keys() else records

    def grade_column(self, records: Records) -> str | None:
        if named := records.find(_GRADES):
            return named
        if not (column := records.find(_MAYBE_GRADES)):
            return None
        numbers = {_as_number(cell) for cell in records.columns[column]} - {None}
        if numbers <= {0, 1}:
            return column if numbers else None
        cause = f"cannot tell whether `{column}` says how well an answer fits its question"
        fix = f"set the task's `score_field` to {column}, or to '' if every answer is right"
        raise InputError(cause, records.location, fix)


def _as_number(cell: object) -> float | None:
    return {"true": 1, "false": 0}.get(as_text(cell).lower(), as_number(cell))
