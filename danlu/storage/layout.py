"""Where each record lies within a workspace."""

from danlu.storage.refs import Ref

NAMES, MANIFESTS, JUDGEMENTS, AMENDMENTS = "names", "manifests", "judgements", "amendments"
CHAMPIONS, SHIPMENTS, PURGES = "champions", "shipments", "purges"
MARKER = "danlu-workspace.json"
DERIVED = "cache/derived"  # what has been worked out from artifacts' files, by their checksums
RUN_INDEXES = "runs"  # within that, each named by the SHA-256 of its shard


def manifest(kind: str, fingerprint: str) -> str:
    return f"{MANIFESTS}/{kind}/{fingerprint}.json"


def claims(kind: str, name: str) -> str:
    return f"{NAMES}/{kind}/{name}"


def judgements(ref: Ref, fingerprint: str) -> str:
    # By name too: recipes that share an artifact each judge it by their own thresholds.
    return f"{JUDGEMENTS}/{ref.kind}/{ref.name}/{fingerprint}"


def amendments(kind: str, fingerprint: str) -> str:
    return f"{AMENDMENTS}/{kind}/{fingerprint}"


def numbered(path: str) -> tuple[str, int] | None:
    """Splits a path such as `corpus/news/3.json` into its folder and its number."""
    folder, _, name = path.rpartition("/")
    return (folder, int(name[:-5])) if name.endswith(".json") and name[:-5].isdecimal() else None
