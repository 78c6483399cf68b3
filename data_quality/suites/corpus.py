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
    return [*_quality(gate), *_integrity()]


def _quality(gate: CorpusGate) -> list[Check]:
    return [
        between(ENOUGH_DOCUMENTS, "corpus", "training_documents", gate.min_documents).otherwise(
            "there are too few training documents",
            "add text, or see why records went with `danlu export REF FILE --dropped`",
            "gates.corpus.min_documents",
        ),
        between(FEW_BAD_RECORDS, "sources", "bad_share", high=gate.max_bad_share).otherwise(
            "too many records are unreadable",
            "mend the file, or set the source's `format`, `text_field` or `encoding`",
            "gates.corpus.max_bad_share",
        ),
        between(LITTLE_UNREAD, "sources", "unread_share", high=gate.max_unread_share)
        .if_measured()
        .otherwise(
            "too much of a source was not read",
            "convert or mend those files, or name them in the source's `exclude` if that is meant",
            "gates.corpus.max_unread_share",
        ),
        between(FEW_FILTERED, "sources", "filtered_share", high=gate.max_filtered_share).otherwise(
            "the filters drop too much of a source",
            "if the text is sound, loosen `corpus.filters` or the source's own `filters`",
            "gates.corpus.max_filtered_share",
        ),
        between(
            FEW_DUPLICATES, "corpus", "duplicate_share", high=gate.max_duplicate_share
        ).otherwise(
            "too many documents are duplicates",
            "check that `text_field` names the text, and not a label that many records share",
            "gates.corpus.max_duplicate_share",
        ),
        between(NO_MOJIBAKE, "sources", "mojibake_share", high=gate.max_mojibake_share).otherwise(
            "too much text is wrongly decoded",
            "set the source's `encoding`, or mend whatever wrote the file",
            "gates.corpus.max_mojibake_share",
        ),
        between(LONG_ENOUGH, "corpus", "mean_bytes", gate.min_mean_bytes).otherwise(
            "documents are too short",
            "check the sources' `text_field` and `layout`",
            "gates.corpus.min_mean_bytes",
        ),
    ]


def _integrity() -> list[Check]:
    checks = {
        "the ledger does not account for every record": equal(
            LEDGER_BALANCES, "sources", "records", "accounted_for"
        ),
        "the shards differ from what the ledger kept": equal(
            SHARDS_MATCH_LEDGER, "sources", "documents", "ledger_documents"
        ),
        "shards differ from their index": zero(SHARDS_MATCH_INDEX, "corpus", "misreported_shards"),
        "some documents are empty": zero(NOT_EMPTY, "corpus", "empty_documents"),
        "ids are repeated": zero(UNIQUE_IDS, "corpus", "repeated_ids"),
        "held-out text is in training": zero(NO_SHARED_TEXT, "corpus", "shared_texts"),
        "held-out documents are made up of training text": zero(NO_LEAK, "corpus", "leaked"),
        "duplicates span training and the holdout": zero(
            NO_SHARED_CLUSTER, "corpus", "shared_clusters"
        ),
    }
    return [check.otherwise(problem, _DAMAGED) for problem, check in checks.items()]
