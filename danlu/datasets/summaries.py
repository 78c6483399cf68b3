"""Documents with their reference summaries."""

from collections.abc import Iterable

from danlu.datasets.columns import Field, NoExamplesError
from danlu.datasets.examples import Dataset, Example, Locations
from danlu.datasets.reader import Part, Reader
from danlu.errors import InputError
from danlu.recipe.evaluate import SummarizeTask


def read_summaries(files: Locations, task: SummarizeTask) -> Dataset:
    return _Summaries(files, task).dataset("summaries")


class _Summaries(Reader[SummarizeTask]):
    fields = (
        Field("text_field", ["article document", "text content dialogue body 正文 内容", "source"]),
        Field(
            "summary_field", ["highlights summary 摘要", "abstract target", "headline title 标题"]
        ),
    )

    def examples(self, part: Part) -> Iterable[Example]:
        documents, summaries = (self.texts(part, each.key) for each in self.fields)
        if "" in summaries:
            place, fix = part.records.place(summaries.index("")), "give it one, or remove it"
            error = InputError if any(summaries) else NoExamplesError
            raise error("a document has no summary", place, fix)
        return [Example(part.id(n), text, None, summaries[n]) for n, text in enumerate(documents)]
