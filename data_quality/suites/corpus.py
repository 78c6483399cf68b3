"""The corpus gate. docs/corpus.md describes the tables that it reads."""

from danlu.recipe.corpus import CorpusGate
from data_quality.checks import Check, between, equal, zero

ENOUGH_DOCUMENTS = "there are enough training documents"
FEW_BAD_RECORDS = "few records are unreadable"
LITTLE_UNREAD = "most of every source was read"
FEW_FILTERED = "the filters leave part of every source"
FEW_DUPLICATES = "not nearly all documents are duplicates"
NO_MOJIBAKE = "little text is wrongly decoded"
LONG_ENOUGH = "documents are long enough"
LEDGER_BALANCES = "the ledger balances"
SHARDS_MATCH_LEDGER = "the shards hold what the ledger kept"
SHARDS_MATCH_INDEX = "the shards have the rows that their index lists"
NOT_EMPTY = "no document is empty"
UNIQUE_IDS = "ids are unique"
NO_SHARED_TEXT = "no held-out text is in training"
NO_LEAK = "no held-out document is made up of passages of training text"
NO_SHARED_CLUSTER = "no duplicate cluster spans training and the holdout"

_DAMAGED = "no recipe should cause this: check the workspace's storage, and report it as a bug"


def corpus_checks(gate: CorpusGate) -> list[Check]:
    return [*_quality(gate), *(check.fix(_DAMAGED) for check in _integrity())]


def _quality(gate: CorpusGate) -> list[Check]:
    return [
        between(ENOUGH_DOCUMENTS, "corpus", "training_documents", gate.min_documents).fix(
            "add text, or see why records went with `danlu export REF FILE --dropped`",
            "gates.corpus.min_documents",
        ),
        between(FEW_BAD_RECORDS, "sources", "bad_share", high=gate.max_bad_share).fix(
            "mend the file, or set the source's `format`, `text_field` or `encoding`",
            "gates.corpus.max_bad_share",
        ),
        between(LITTLE_UNREAD, "sources", "unread_share", high=gate.max_unread_share)
        .if_measured()
        .fix(
            "convert or mend those files, or name them in the source's `exclude` if that is meant",
            "gates.corpus.max_unread_share",
        ),
        between(FEW_FILTERED, "sources", "filtered_share", high=gate.max_filtered_share).fix(
            "if the text is sound, loosen `corpus.filters` or the source's own `filters`",
            "gates.corpus.max_filtered_share",
        ),
        between(FEW_DUPLICATES, "corpus", "duplicate_share", high=gate.max_duplicate_share).fix(
            "check that `text_field` names the text, and not a label that many records share",
            "gates.corpus.max_duplicate_share",
        ),
        between(NO_MOJIBAKE, "sources", "mojibake_share", high=gate.max_mojibake_share).fix(
            "set the source's `encoding`, or mend whatever wrote the file",
            "gates.corpus.max_mojibake_share",
        ),
        between(LONG_ENOUGH, "corpus", "mean_bytes", gate.min_mean_bytes).fix(
            "check the sources' `text_field` and `layout`", "gates.corpus.min_mean_bytes"
        ),
    ]


def _integrity() -> list[Check]:
    return [
        equal(LEDGER_BALANCES, "sources", "records", "accounted_for"),
        equal(SHARDS_MATCH_LEDGER, "sources", "documents", "ledger_documents"),
        zero(SHARDS_MATCH_INDEX, "corpus", "misreported_shards"),
        zero(NOT_EMPTY, "corpus", "empty_documents"),
        zero(UNIQUE_IDS, "corpus", "repeated_ids"),
        zero(NO_SHARED_TEXT, "corpus", "shared_texts"),
        zero(NO_LEAK, "corpus", "leaked"),
        zero(NO_SHARED_CLUSTER, "corpus", "shared_clusters"),
    ]
