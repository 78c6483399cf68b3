"""The kinds of artifact. Each has a module here, with a `Kind` of the same name.

A new kind is its name in `KINDS`, and until it has a module it is shown by its figures alone.
Listings load these modules, so the files that need a slow library are read by `danlu.formats`.
"""

from collections.abc import Callable, Iterator, Mapping
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any, ClassVar, Literal, Self

from pydantic import ConfigDict

from danlu.display.blocks import Blocks, Facts, Section
from danlu.storage import Artifact, Registry
from danlu.storage.catalogue import Entry, Standing
from danlu.storage.records import Record
from danlu.wording import flattened, number

Latest = Callable[[str], Entry | None]  # the last artifact of a kind to have judged another


class Kind(Record):
    """What artifacts of one kind mean. An instance is the metrics of one of them.

    A field that an earlier release did not store needs a default. Metrics that no field names
    are kept, and shown among the figures.
    """

    model_config = ConfigDict(extra="allow")

    @classmethod
    def of(cls, artifact: Artifact) -> Self:
        return cls.model_validate(artifact.metrics)

    # Standing and upkeep.

    made_of: ClassVar[tuple[str, ...]] = ()  # the inputs that take it along if they are turned down
    is_judgement: ClassVar[bool] = False  # a name alone means the newest, above all if it refuses
    can_be_champion: ClassVar[bool] = False
    has_weights: ClassVar[bool] = False  # so it may have seen text that is since purged
    bulk: ClassVar[str | None] = None  # the folder that `gc` may free
    holds_inputs: ClassVar[bool] = False  # while it is kept, `gc` spares what it was made from

    @classmethod
    def objection(cls, entry: Entry, latest: Latest) -> Standing | None:
        """What stands against one that its own gate has accepted."""
        return None

    # Export.

    export_as: ClassVar[Literal["folder", "lines"] | None] = None  # Hugging Face's, or JSON Lines
    has_card: ClassVar[bool] = False  # of our own writing, on which an export notes its standing

    @classmethod
    def exported_rows(cls, artifact: Artifact, dropped: bool) -> Iterator[Mapping[str, object]]:
        raise NotImplementedError

    # Display.

    key_figure: ClassVar[tuple[str, str]] = ("", "")  # a metric, and its wording in a listing
    column: ClassVar[str | None] = None  # in the report's graph; None bridges over it

    @classmethod
    def headline(cls, metrics: Mapping[str, Any]) -> str:
        """The figure by which a person tells one version from the next."""
        metric, wording = cls.key_figure
        return wording.format(number(metrics[metric])) if metric in metrics else ""

    def summary(self, artifact: Artifact, workspace: Registry) -> Blocks:
        """What a person looks for first. The summary of a run has it too."""
        return ()

    def details(self, artifact: Artifact) -> Blocks:
        """What only the artifact's own page adds."""
        figures = self.model_dump(exclude_unset=True)
        yield Section("Figures", [Facts(list(flattened(figures)))])


@cache
def kind_of(name: str) -> type[Kind]:
    if not find_spec(f"{__name__}.{name}"):
        return Kind
    kind: type[Kind] = getattr(import_module(f"{__name__}.{name}"), name.capitalize())
    return kind


def metrics_of(artifact: Artifact) -> Kind:
    return kind_of(artifact.ref.kind).of(artifact)
