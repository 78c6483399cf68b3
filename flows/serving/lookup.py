"""The form that asks about a workspace, and builds nothing."""

from typing import Literal

from pydantic import Field

from danlu import progress
from danlu.errors import InputError
from danlu.lineage.graph import Direction
from danlu.lineage.lookups import STATUSES
from danlu.lineage.marks import marks_of
from danlu.recipe import load_recipe
from danlu.storage.refs import KINDS
from danlu.workspace import Workspace
from flows.pages.answers import diff_page, files_section, ls_page, standing_section, why_page
from flows.pages.markdown import heading, page, text
from flows.pages.publishing import publish
from flows.pages.stages import artifact_page, lineage_graph
from flows.serving.forms import Form, one_of
from flows.serving.served import base_overrides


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
    document's id or URL, or some of its words. For ls: a name, if only one line is wanted."""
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
            answer = self._answer(workspace, recipe.name)
        publish("answer", text(self.title()[:200]), page(*map(text, notes.messages), answer))
        return "The answer is under Artifacts."

    def _answer(self, workspace: Workspace, name: str) -> str:
        ref = self.subject.strip() or f"model/{name}@latest"
        match self.question:
            case "ls":
                return ls_page(
                    workspace.ls(self.kind, name=self.subject.strip(), status=self.status)
                )
            case "show":
                artifact = workspace.get(ref)
                standing = standing_section(str(artifact.ref), marks_of(workspace, artifact))
                return page(standing, artifact_page(artifact, workspace))
            case "lineage":
                found = workspace.lineage(ref, self.direction)
                graph = lineage_graph(workspace, ref, self.direction)
                return page(heading(found["ref"], 2), graph, files_section(found))
            case "diff":
                return diff_page(
                    workspace.diff(ref, self.other.strip() or f"model/{name}@champion")
                )
            case "why":
                return why_page(workspace.why(self.subject, passage=self.passage, limit=self.limit))
