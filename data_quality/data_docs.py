"""Data Docs: the pages that Great Expectations writes about a judgement."""

import html
from pathlib import Path
from typing import Any

from danlu.io.store import Store

_SITE = "danlu"


def add_site(context: Any, folder: Path) -> None:
    for name in context.get_site_names():
        context.delete_data_docs_site(name)
    context.add_data_docs_site(
        _SITE,
        {
            "class_name": "SiteBuilder",
            "show_how_to_buttons": False,
            "store_backend": {
                "class_name": "TupleFilesystemStoreBackend",
                "base_directory": str(folder),
            },
            "site_index_builder": {"class_name": "DefaultSiteIndexBuilder"},
        },
    )


def build_site(context: Any) -> None:
    # Great Expectations writes unexpected values into its pages as HTML, and ours are documents.
    results = context.validation_results_store
    for key in results.list_keys():
        validation = results.get(key)
        for each in validation.results:
            each.result = _escaped(each.result)
        results.set(key, validation)
    context.build_data_docs()


def _escaped(value: Any) -> Any:
    if isinstance(value, dict):
        return {_escaped(key): _escaped(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return list(map(_escaped, value))
    return html.escape(value) if isinstance(value, str) else value


def publish_site(site: Path, workspace: Store, folder: str) -> str:
    """Copies the pages to the workspace, and returns the path of their index."""
    for name in Store(str(site)).walk():
        if not name.startswith("static/fonts/") and not name.endswith(".gif"):  # megabytes, unused
            workspace.upload(site / name, f"{folder}/{name}")
    return f"{folder}/index.html"
