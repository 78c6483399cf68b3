"""Telling from the sizes of new files alone that they cannot hold enough text."""

from pathlib import PurePosixPath

from danlu.recipe import Recipe
from danlu.storage import Artifact
from tasks.decision import Order
from tasks.drift.arrivals import files_since, name_files

_PLAIN = (".txt", ".md", ".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".html", ".xml")
_PLAIN_GROWTH, _PACKED_GROWTH = 1.5, 10  # as when GBK becomes UTF-8, or text is unpacked


def too_few_bytes(recipe: Recipe, order: Order, seen: Artifact) -> str | None:
    """Why the corpus of `order` is not worth building, if it is `seen` and a few small files."""
    new = files_since(seen.manifest.sources, order.sources)
    kept = files_since({}, seen.manifest.sources).keys() <= files_since({}, order.sources).keys()
    fetches = any(source.format == "reddit" for source in recipe.corpus.sources)
    if not new or not kept or fetches or order.settings != seen.manifest.settings:
        return None
    most = sum(
        file.size * (_PLAIN_GROWTH if PurePosixPath(file.name).suffix in _PLAIN else _PACKED_GROWTH)
        for file in new.values()
    )
    if most >= recipe.retrain.min_new_bytes:
        return None
    return f"the new files ({name_files(new)}) are {sum(f.size for f in new.values()):,} bytes"
