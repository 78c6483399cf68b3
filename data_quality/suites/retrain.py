"""A retrain's gates: the drift gate, and those of its bookkeeping, which have no threshold."""

from danlu.recipe.retrain import DriftGate
from data_quality.checks import Check, between, equal

NO_FLOOD = "the corpus grows at a plausible rate"
LITTLE_LOST = "earlier documents are still there"
SAME_SOURCES = "the mix of sources holds"
SAME_LANGUAGES = "new text is in the usual languages"
SAME_LENGTHS = "new documents are of the usual length"
SAME_DROP_RATE = "new records are dropped at the usual rate"
TOKENIZER_FITS = "the champion's tokenizer fits the new text"
NOT_FORMULAIC = "new text is as varied as earlier text"
NOT_SCRAMBLED = "new text has its words in order"

_PROBLEMS = {
    NO_FLOOD: "the corpus has grown implausibly fast",
    LITTLE_LOST: "too many earlier documents are gone",
    SAME_SOURCES: "the mix of sources has shifted",
    SAME_LANGUAGES: "new text is in other languages than before",
    SAME_LENGTHS: "new documents are much longer or shorter than before",
    SAME_DROP_RATE: "new records are dropped far more often than before",
    TOKENIZER_FITS: "the champion's tokenizer fits the new text badly",
    NOT_FORMULAIC: "new text is more formulaic than before",
    NOT_SCRAMBLED: "new text has its words out of order",
}
# Last in its sentence, and in backticks, so that a page can give it in the terms of a form.
_IF_MEANT = "if the change is meant, retrain once with `--set gates.drift.enabled=false`"


def drift_checks(gate: DriftGate, new_files: str) -> list[Check]:
    """New text against the last accepted corpus. docs/gates.md describes its tables."""
    if not gate.enabled:
        return []
    mend = f"mend or remove what is wrong in the new files ({new_files})"
    if not new_files:
        mend = "no file is new, so see what has been removed, or changed under `corpus`"

    def limit(name: str, table: str, column: str, key: str, advice: str = mend) -> Check:
        bound = {"low" if key.startswith("min") else "high": getattr(gate, key)}
        check = between(name, table, column, **bound)
        return check.otherwise(_PROBLEMS[name], f"{advice}; {_IF_MEANT}", f"gates.drift.{key}")

    return [
        limit(NO_FLOOD, "corpus", "growth", "max_growth"),
        limit(LITTLE_LOST, "sources", "lost_share", "max_lost_share", "put the files back"),
        limit(SAME_SOURCES, "corpus", "source_shift", "max_source_shift"),
        limit(SAME_LANGUAGES, "arrivals", "language_shift", "max_language_shift"),
        limit(SAME_LENGTHS, "arrivals", "length_ratio", "max_length_ratio"),
        limit(SAME_DROP_RATE, "arrivals", "drop_rise", "max_drop_rise"),
        limit(TOKENIZER_FITS, "arrivals", "tokenizer_fit", "min_tokenizer_fit"),
        limit(NOT_FORMULAIC, "arrivals", "formulaic_rise", "max_formulaic_rise"),
        limit(NOT_SCRAMBLED, "arrivals", "scrambled_rise", "max_scrambled_rise"),
    ]


def novelty_checks() -> list[Check]:
    marked = equal("every document is marked new or old", "shards", "marks", "documents")
    return [marked.otherwise("some documents are marked neither new nor old")]


def mix_checks() -> list[Check]:
    listed = equal(
        "each shard has the tokens that its index lists", "shards", "tokens", "listed_tokens"
    )
    traced = equal("every document has its row in the corpus", "shards", "documents", "rows")
    return [
        listed.otherwise("shards differ from their index"),
        traced.otherwise("some documents have no row in the corpus"),
    ]


def verdict_checks() -> list[Check]:
    stored = equal("every example's scores are stored", "comparisons", "stored", "examples")
    return [stored.otherwise("some examples' scores are missing")]
