from collections.abc import Mapping
from typing import Self

from pydantic import Field, model_validator

from danlu.recipe.base import Amount, Gate, Location, Section, Share, require_distinct
from danlu.recipe.filters import FilterChoice
from danlu.recipe.sources import Source


class Dedup(Section):
    threshold: float = Field(0.8, ge=0.1, le=1)
    """Documents are near-duplicates at this Jaccard similarity of word 5-grams, or above."""


class Holdout(Section):
    """Changing either key draws the holdout afresh. Otherwise documents keep their split."""

    share: float = Field(0.02, gt=0, le=0.5)
    """The share of documents held out from training, to measure the model on."""
    max_bytes: Amount = 20_000_000
    """In a large corpus, the share shrinks so that about this much text is held out."""


class BlockList(Section):
    """Documents to keep out, together with their copies and near-copies."""

    ids: list[str] = []
    """Ids, as `danlu export` shows them."""
    urls: list[str] = []
    """Addresses of pages, however they are spelt."""
    domains: list[str] = []
    """Domains, with all that lie under them."""


class Corpus(Section):
    """What goes into the corpus, and what is kept out."""

    sources: list[Source] = Field(min_length=1)
    """Where the text comes from. Of two copies that arrive together, the earlier source's stays."""
    filters: FilterChoice = "auto"
    """A preset (`auto`, `web`, or `none`, which drops only empty documents), or a section."""
    dedup: Dedup = Field(default_factory=Dedup)
    """How duplicates are found."""
    holdout: Holdout = Field(default_factory=Holdout)
    """How much is held out from training."""
    block: BlockList = Field(default_factory=BlockList)
    """What must stay out of this and later versions."""
    decontaminate: list[Location] = []
    """Folders or files of evaluation sets. Documents that contain their dev or test texts go."""

    @model_validator(mode="after")
    def _distinct_names(self) -> Self:
        require_distinct((source.name for source in self.sources), "sources")
        return self

    @property
    def weights(self) -> dict[str, float] | None:
        """The weight of each source, or None when each counts by its size."""
        if all(source.weight is None for source in self.sources):
            return None
        return {source.name: source.weight or 1.0 for source in self.sources}

    def filters_of(self, source: Source) -> FilterChoice:
        return source.filters or self.filters


def source_shares(
    weights: Mapping[str, float] | None, sizes: Mapping[str, int]
) -> dict[str, float]:
    """The share of each source that has any text. The shares add up to 1."""
    present = {name: weights[name] if weights else size for name, size in sizes.items() if size}
    total = sum(present.values())
    return {name: value / total for name, value in present.items()}


class CorpusGate(Gate):
    """Thresholds of the corpus gate."""

    min_documents: Amount = 1
    """The fewest training documents."""
    min_mean_bytes: float = Field(8, ge=0)
    """The shortest that documents may be on average."""
    max_bad_share: Share = 0.1
    """The largest share of a source's records that may be unreadable."""
    max_unread_share: Share = 0.1
    """The largest share of a source's bytes that may go unread, as in scans, slides and records
    over the limit. Pictures, and files that the source's `exclude` names, do not count."""
    max_filtered_share: Share = 0.8
    """The largest share of a source's documents that the quality filters may drop."""
    max_duplicate_share: Share = 0.95
    """The largest share of documents that may be duplicates. One cluster counts 100 at most."""
    max_mojibake_share: Share = 0.05
    """The largest share of a source's documents that may look wrongly decoded."""
