"""The gates of the tokenizer, and of the tokens that it gives."""

from danlu.recipe.tokenizer import TokenizerGate, TokensGate
from data_quality.checks import Check, between, equal, total_at_least, zero

ROUND_TRIP = "text decodes back to itself"
UNKNOWN = "few tokens are unknown"
COMPRESSION = "tokens compress the text"
SAME_IDS = "documents hold the ids that the tokenizer gives"


def tokenizer_checks(gate: TokenizerGate, origin: str) -> list[Check]:
    """`origin` is `imported`, or the level of a BPE trained here."""
    advice = (
        "this tokenizer does not suit the text: choose another pretrain.init_from"
        if origin == "imported"
        else "raise tokenizer.vocab_size, or check that this is text"
    )
    lossless = [
        zero(ROUND_TRIP, "sources", "round_trip_failures").otherwise(
            "text changes when it is encoded and decoded"
        ),
        zero(
            "awkward text decodes back to itself", "tokenizer", "awkward_round_trip_failures"
        ).otherwise("awkward text changes when it is encoded and decoded"),
    ]
    mostly_known = between(
        UNKNOWN, "sources", "unknown_rate", high=gate.max_unknown_rate
    ).otherwise("too many tokens are unknown", advice, "gates.tokenizer.max_unknown_rate")
    like_roberta = [
        zero("special ids are RoBERTa's", "tokenizer", "special_ids_unlike_roberta").otherwise(
            "special ids differ from RoBERTa's"
        ),
        between(
            "the mask absorbs its leading space", "tokenizer", "mask_absorbs_space", 1, 1
        ).otherwise("the mask leaves its leading space behind"),
    ]
    return [
        # Only bytes can spell every text; WordPiece also drops spacing, and often case.
        *(lossless if origin == "byte" else [mostly_known]),
        *([] if origin == "imported" else like_roberta),
        between("special tokens frame a text", "tokenizer", "frames_text", 1, 1).otherwise(
            "a text is not framed by special tokens"
        ),
        between(
            COMPRESSION, "tokenizer", "bytes_per_token", low=gate.min_bytes_per_token
        ).otherwise(
            "tokens cover too little text each", advice, "gates.tokenizer.min_bytes_per_token"
        ),
    ]


def tokens_checks(gate: TokensGate) -> list[Check]:
    enough = total_at_least("there are enough tokens", "shards", "tokens", gate.min_train_tokens)
    return [
        enough.only(split="train").otherwise(
            "there are too few tokens", "add text to the corpus", "gates.tokens.min_train_tokens"
        ),
        zero("ids are in range", "shards", "ids_out_of_range").otherwise("ids are out of range"),
        zero("no special token stands in the text", "shards", "special_ids").otherwise(
            "special tokens stand in the text"
        ),
        equal(
            "every document of the corpus is here", "shards", "documents", "corpus_documents"
        ).otherwise("the count of documents differs from the corpus's"),
        between(
            "document, sentence and word starts agree", "shards", "starts_agree", 1, 1
        ).otherwise("document, sentence and word starts disagree"),
        zero(SAME_IDS, "shards", "sampled_documents_changed").otherwise(
            "documents hold other ids than the tokenizer gives"
        ),
    ]
