"""The form that asks about a workspace, and builds nothing."""

from typing import Literal

from pydantic import Field

from danlu import progress
from danlu.display.blocks import Blocks, Paragraph, Section
from danlu.errors import InputError
from danlu.lineage.graph import Direction
from danlu.lineage.lookups import STATUSES
from danlu.lineage.marks import marks_of
from danlu.recipe import load_recipe
from danlu.storage.refs import KINDS
from danlu.views.artifact import artifact_page
from danlu.views.lineage import MOST_IN_A_CHART, lineage_graph, source_files
from danlu.views.lookups import difference, kind_and_name, listing
from danlu.views.why import Controls, why_answer
from danlu.workspace import Workspace
from flows.pages import publish
from flows.serving.forms import Form, one_of
from flows.serving.served import base_overrides

_FIELDS = Controls(
    everything="ask again with Passage switched on",
    more="ask again with a higher Limit to see them",
)


class _Notes:
    """What is said while a question is answered, such as the versions that a ref passed over."""

    def __init__(self) -> None:
        self.messages: dict[str, None] = {}  # each once

    def changed(self, bar: progress.Bar) -> None:
        pass

    def said(self, message: str) -> None:
        self.messages[message] = None


class LookupForm(Form):
    """Asks where anything came from. The answer is among the run's artifacts."""

    job, builds = "lookup", False

    question: Literal["ls", "show", "lineage", "diff", "why"] = "ls"
    """ls lists artifacts, show describes one, lineage draws its graph, diff compares two, and why
    tells what became of a document."""
    subject: str = ""
    """For show, lineage and diff: a ref, by default the recipe's latest model. For why: a
    document's id or URL, or some of its words. For ls: a name, or a kind and a name such as
    model/news."""
    passage: bool = False
    """For why: search all the stored text, however long that takes."""
    limit: int = Field(10, ge=1, le=200)
    """For why: the most documents to show."""
    other: str = ""
    """For diff: the ref to compare with, by default the champion."""
    direction: Direction = "up"
    """For lineage: up to what it was made from, or down to what was made from it."""
    kind: str | None = one_of(KINDS)
    """For ls: only this kind."""
    status: str | None = one_of(STATUSES)
    """For ls: only this status."""

    def title(self) -> str:
        return " ".join([self.question, *self.subject.split(), *self.other.split()])

    def run(self) -> str:
        recipe = load_recipe(self.recipe, base_overrides(self.recipe))
        workspace = Workspace(recipe.workspace)
        if not workspace.exists:
            raise InputError("there is no workspace yet", recipe.workspace, "run the line first")
        with progress.listening(notes := _Notes()):
            answer = list(self.answer(workspace, recipe.name))
        publish("answer", self.title()[:200], [*map(Paragraph, notes.messages), *answer])
        return "The answer is under Artifacts."

    def answer(self, workspace: Workspace, line: str) -> Blocks:
        ref = self.subject.strip() or f"model/{line}@latest"
        match self.question:
            case "ls":
                kind, name = kind_and_name(self.subject)
                listed = workspace.ls(kind or self.kind, name=name, status=self.status)
                listed.sort(key=lambda each: each["created"], reverse=True)  # a page has the first
                return listing(listed, filtered=any((kind, name, self.kind, self.status)))
            case "show":
                artifact = workspace.get(ref)
                return artifact_page(artifact, workspace, marks_of(workspace, artifact))
            case "lineage":
                found = workspace.lineage(ref, self.direction)
                graph = Section(found["ref"], [lineage_graph(found, MOST_IN_A_CHART)])
                return graph, Section("Source files", [source_files(found)])
            case "diff":
                other = self.other.strip() or f"model/{line}@champion"
                return difference(workspace.diff(ref, other))
            case "why":
                told = workspace.why(self.subject, passage=self.passage, limit=self.limit)
                return why_answer(told, _FIELDS)
