"""Training a BPE, over bytes or characters, with RoBERTa's special tokens."""

import json
import os
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain

from tokenizers import (
    AddedToken,
    Regex,
    Tokenizer,
    decoders,
    models,
    pre_tokenizers,
    processors,
    trainers,
)

from danlu.formats import tokenizer as tokenizer_format
from danlu.formats.corpus import corpus_shards
from danlu.formats.tokenizer import Vocabulary
from danlu.io.store import Store
from tasks.core.stage import Job
from tasks.tokenizer.sample import Draw, plan_draws, read_draw

START, PAD, END, UNKNOWN, MASK = "<s>", "<pad>", "</s>", "<unk>", "<mask>"

_CONFIG = {
    "tokenizer_class": "RobertaTokenizer",
    "add_prefix_space": False,
    "clean_up_tokenization_spaces": False,
    "bos_token": START,
    "cls_token": START,
    "pad_token": PAD,
    "eos_token": END,
    "sep_token": END,
    "unk_token": UNKNOWN,
    "mask_token": MASK,
}
# RoBERTa's own class would put a byte-level splitter in place of the stored one.
_CHARACTER_CONFIG = _CONFIG | {"tokenizer_class": "PreTrainedTokenizerFast"}
_ALPHABET_SHARE = 0.75  # of a character-level vocabulary at most, to leave room for merges


def train_tokenizer(job: Job) -> tuple[Vocabulary, dict[str, object]]:
    """Trains on a sample of the corpus, and writes the result to the job's output."""
    corpus, settings = job.inputs["corpus"].store, job.settings
    draws = plan_draws(
        corpus_shards(corpus), settings["sample_bytes"], settings["weights"], settings["seed"]
    )
    sizes = job.engines.map("Sampling text", partial(_store_sample, corpus, job.work), draws)
    learn = partial(_learn, job.work, job.output, settings["vocab_size"], settings["level"])
    (size,) = job.engines.map("Training the BPE", learn, [draws])
    sampled = dict.fromkeys(sorted(draw.shard.source for draw in draws), 0)
    for draw, drawn in zip(draws, sizes, strict=True):
        sampled[draw.shard.source] += drawn
    return Vocabulary.like_robertas(size), {"sample_bytes": sampled}


def train_bpe(texts: Iterable[str], vocab_size: int, level: str = "byte") -> Tokenizer:
    """Trains a BPE, which has fewer entries than asked for if the text runs out of pairs."""
    if level == "byte":
        learner = Tokenizer(models.BPE())
        learner.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
        alphabet = pre_tokenizers.ByteLevel.alphabet()
    else:
        learner = Tokenizer(models.BPE(unk_token=UNKNOWN))
        learner.pre_tokenizer = pre_tokenizers.Split(
            Regex(tokenizer_format.WORD_PATTERN), "isolated"
        )
        texts = list(texts)
        alphabet = _commonest_characters(texts, int(_ALPHABET_SHARE * vocab_size))
    trainer = trainers.BpeTrainer(
        vocab_size=vocab_size - 1,
        special_tokens=[START, PAD, END, UNKNOWN],
        initial_alphabet=alphabet,
        limit_alphabet=len(alphabet),
        show_progress=False,
    )
    learner.train_from_iterator(texts, trainer)
    learnt = json.loads(learner.to_str())
    learnt["model"]["vocab"][MASK] = len(learnt["model"]["vocab"])
    tokenizer = Tokenizer.from_str(json.dumps(learnt))
    # The mask stands for a word and its space, so "the <mask>" must not leave a bare space.
    tokenizer.add_special_tokens([AddedToken(MASK, lstrip=True, special=True)])
    tokenizer.post_processor = processors.RobertaProcessing(
        (END, 2), (START, 0), add_prefix_space=False
    )
    tokenizer.decoder = decoders.ByteLevel() if level == "byte" else decoders.Fuse()
    return tokenizer


def _commonest_characters(texts: Iterable[str], most: int) -> list[str]:
    # The trainer would choose among equally rare characters in hash order.
    return [character for character, _ in Counter(chain.from_iterable(texts)).most_common(most)]


def _sample_path(draw: Draw) -> str:
    return f"sample/{draw.shard.path}.json"


def _store_sample(corpus: Store, work: Store, draw: Draw) -> int:
    passages = [passage for _, passage in read_draw(corpus, draw)]
    work.write_json(_sample_path(draw), passages)
    return sum(len(passage.encode()) for passage in passages)


def _learn(work: Store, output: Store, vocab_size: int, level: str, draws: list[Draw]) -> int:
    passages = (passage for draw in draws for passage in work.read_json(_sample_path(draw)))
    with _every_core():
        tokenizer = train_bpe(passages, vocab_size, level)
    output.write(tokenizer_format.TOKENIZER, tokenizer.to_str().encode())
    output.write_json(tokenizer_format.CONFIG, _CONFIG if level == "byte" else _CHARACTER_CONFIG)
    return int(tokenizer.get_vocab_size())


@contextmanager
def _every_core() -> Iterator[None]:
    """Lets the library use all cores. Training is one task, so the other workers are idle."""
    before = os.environ.get("TOKENIZERS_PARALLELISM", "true")
    os.environ["TOKENIZERS_PARALLELISM"] = "true"
    try:
        yield
    finally:
        os.environ["TOKENIZERS_PARALLELISM"] = before
