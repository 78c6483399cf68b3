from danlu.recipe.tokenizer import TokenizerGate, TokensGate
from data_quality.checks import Check, between, equal, total_at_least, zero

ROUND_TRIP = "text decodes back to itself"
UNKNOWN = "few tokens are unknown"
COMPRESSION = "tokens compress the text"


def tokenizer_checks(gate: TokenizerGate, origin: str) -> list[Check]:
    """`origin` is `imported`, or the level of a BPE trained here."""
    advice = (
        "this tokenizer does not suit the text: choose another pretrain.init_from"
        if origin == "imported"
        else "raise tokenizer.vocab_size, or check that this is text"
    )
    compression = between(COMPRESSION, "tokenizer", "bytes_per_token", low=gate.min_bytes_per_token)
    unknown = between(UNKNOWN, "sources", "unknown_rate", high=gate.max_unknown_rate)
    lossless = [
        zero(ROUND_TRIP, "sources", "round_trip_failures"),
        zero("awkward text decodes back to itself", "tokenizer", "awkward_round_trip_failures"),
    ]
    like_roberta = [
        zero("special ids are RoBERTa's", "tokenizer", "special_ids_unlike_roberta"),
        between("the mask absorbs its leading space", "tokenizer", "mask_absorbs_space", 1, 1),
    ]
    return [
        # Only bytes can spell every text; WordPiece also drops spacing, and often case.
        *(
            lossless
            if origin == "byte"
            else [unknown.fix(advice, "gates.tokenizer.max_unknown_rate")]
        ),
        *([] if origin == "imported" else like_roberta),
        between("special tokens frame a text", "tokenizer", "frames_text", 1, 1),
        compression.fix(advice, "gates.tokenizer.min_bytes_per_token"),
    ]


SAME_IDS = "documents hold the ids that the tokenizer gives"


def tokens_checks(gate: TokensGate) -> list[Check]:
    enough = total_at_least("there are enough tokens", "shards", "tokens", gate.min_train_tokens)
    return [
        enough.only(split="train").fix("add text to the corpus", "gates.tokens.min_train_tokens"),
        zero("ids are in range", "shards", "ids_out_of_range"),
        zero("no special token stands in the text", "shards", "special_ids"),
        equal("every document of the corpus is here", "shards", "documents", "corpus_documents"),
        between("document, sentence and word starts agree", "shards", "starts_agree", 1, 1),
        zero(SAME_IDS, "shards", "sampled_documents_changed"),
    ]
