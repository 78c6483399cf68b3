"""The records that match a text, and what `why` says of each match and of the search."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any, get_args

from danlu.lineage.inventory import Gap
from danlu.lineage.ledgers import Sighting, first_copies
from danlu.lineage.passages import Passage
from danlu.lineage.searching import LEAST_SIMILARITY, search
from danlu.workspace import Artifact, Workspace

Texts = dict[bytes, str]  # by digest, where they may be quoted


class Matches:
    def __init__(
        self,
        workspace: Workspace,
        corpora: Sequence[Artifact],
        text: str,
        limit: int,
        everything: bool,
    ) -> None:
        self._passage = Passage(text.removeprefix("\ufeff").replace("\r\n", "\n"))
        self._search = search(workspace, corpora, self._passage, limit + 1, everything)
        self._hits = {hit.digest: hit for hit in self._search.hits}
        latest = {each.document: each for each in first_copies(corpora, self._hits, limit + 1)}
        # The best first. There are more than `limit` if more match.
        self.records = sorted(
            latest.values(), key=lambda e: (self._hits[e.fields["digest"]].rank, not e.shard)
        )

    def is_a_document(self, records: list[Sighting], texts: Texts) -> bool:
        """Whether the text is much like one of these as a whole, and not a passage of them."""
        return any(
            digest not in texts or self._passage.similarity(texts[digest]) >= LEAST_SIMILARITY
            for digest in {each.fields["digest"] for each in records}
        )

    def describe(self, record: Sighting, texts: Texts, as_document: bool) -> dict[str, Any]:
        hit = self._hits[record.fields["digest"]]
        if (text := texts.get(hit.digest)) is None:
            return {
                "similarity": hit.share,
                "verbatim": hit.verbatim,
                "exact": hit.verbatim,
                "share": 1.0 if hit.verbatim else None,
                "context": [],
            }
        measure = self._passage.similarity if as_document else self._passage.containment
        return {
            "similarity": measure(text),
            "verbatim": hit.verbatim,
            "exact": True,
            "share": hit.share,
            "context": [asdict(piece) for piece in self._passage.quotation(text)],
        }

    def coverage(self) -> dict[str, Any]:
        found = self._search
        return {
            "passages_searched": "too_large" not in found.gaps,
            "searched": {"texts": found.texts, "bytes": found.bytes, "matches": found.matches},
            "not_searched": [
                {
                    "cause": gap,
                    "count": found.gaps[gap],
                    "bytes": found.unread_bytes if gap == "too_large" else None,
                }
                for gap in get_args(Gap)
                if gap in found.gaps
            ],
        }
