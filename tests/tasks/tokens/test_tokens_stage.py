import gzip
import json
import tarfile
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from huggingface_hub import try_to_load_from_cache
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, trainers

from danlu import Workspace
from danlu.formats.tokens import TokenArrays, token_shards
from tasks.tokenizer.imported import extend
from tasks.tokenizer.stage import TokenizerStage
from tasks.tokenizer.trained import train_bpe
from tasks.tokens import shards
from tasks.tokens.encoder import Encoder
from tasks.tokens.shards import tokenize
from tasks.tokens.stage import TokensStage
from tests.support import corpus_of, failed_checks, make_recipe, prose, run_stage, wordpiece

FRAGMENTS = [
    *" \n\t\r\x0b\x1c\x85\xa0\u3000\u200b\ufeff\x00",
    *"'’s,.-_!?“”，。1²éİß丹炉乡ひ😀\u0301𠀀\u088f",
    *["  ", "\n\n", "'s", "'ll", " the", "ship", "tide-net", "<mask>", "<s>", "[SEP]", "故乡"],
]
TEXTS = st.lists(st.sampled_from(FRAGMENTS) | st.characters(codec="utf-8"), max_size=25).map(
    "".join
)
ENGLISH = 'Mr. Smith\'s harbourmaster left\nthe U.S. port.  He said "no." Tides rose!\n\nA title'
CHINESE = "他说：“我们回到故乡。”然后北京大学开学了。对吗？"
# Merges across odd neighbours are what a wrong cut would break.
TRAINING = [
    prose(0),
    ENGLISH[:20],
    *(a + b + c for a in FRAGMENTS for b in FRAGMENTS for c in "s "),
]


def unigram():
    tokenizer = Tokenizer(models.Unigram())
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace()
    trainer = trainers.UnigramTrainer(
        vocab_size=150, special_tokens=["<unk>"], unk_token="<unk>", show_progress=False
    )
    tokenizer.train_from_iterator([prose(0), ENGLISH, CHINESE], trainer)
    return tokenizer


def composing(tokenizer):
    tokenizer.normalizer, tokenizer.post_processor = normalizers.NFC(), None
    return tokenizer


def encoder(tokenizer):
    tokenizer.encode_special_tokens = True
    return Encoder(tokenizer)


ENCODERS = {
    "bpe": encoder(train_bpe(TRAINING, 3000)),
    "characters": encoder(train_bpe(TRAINING, 3000, "character")),
    "bytes": encoder(train_bpe([], 261)),
    "wordpiece": encoder(wordpiece([*TRAINING, ENGLISH, CHINESE])),
    "bpe with words": encoder(extend(train_bpe(TRAINING, 900), ["tide-net", "故乡"])[0]),
    "bpe with a phrase": encoder(extend(train_bpe(TRAINING, 900), ["ship the"])[0]),
    "bpe with NFC": encoder(composing(train_bpe(TRAINING, 3000))),
    "wordpiece with words": encoder(extend(wordpiece(TRAINING), ["tide-net", "故乡"])[0]),
    "unigram": encoder(unigram()),
}


def split_at(ids, starts):
    return [ids[start:stop].tolist() for start, stop in pairwise(starts)]


@pytest.mark.parametrize("name", ENCODERS)
@settings(max_examples=150)
@given(documents=st.lists(TEXTS, min_size=1, max_size=4))
def test_ids_are_the_librarys_and_starts_nest(name, documents):
    arrays = tokenize(ENCODERS[name], documents)
    plain = ENCODERS[name].tokenizer.encode_batch_fast(documents, add_special_tokens=False)
    assert split_at(arrays.ids, arrays.document_starts) == [each.ids for each in plain]
    assert set(arrays.document_starts) <= set(arrays.sentence_starts)
    assert arrays.word_starts(0, len(arrays.ids))[arrays.sentence_starts[:-1]].all()


@pytest.mark.parametrize("name", ["FacebookAI/roberta-base", "answerdotai/ModernBERT-base"])
def test_ids_are_the_librarys_with_a_published_tokenizer(name):
    if not isinstance(path := try_to_load_from_cache(name, "tokenizer.json"), str):
        pytest.skip(f"{name} is not in the Hugging Face cache")
    ours = encoder(Tokenizer.from_file(path))
    texts = st.lists(TEXTS | st.sampled_from(["[unused1]", "[MASK]", " " * 30])).map("".join)

    @given(st.lists(texts, min_size=1, max_size=4))
    def agree(documents):
        arrays = tokenize(ours, documents)
        plain = ours.tokenizer.encode_batch_fast(documents, add_special_tokens=False)
        assert split_at(arrays.ids, arrays.document_starts) == [each.ids for each in plain]

    agree()


def test_ids_are_the_librarys_on_real_text(real_data):
    with gzip.open(real_data / "reuters-monthly" / "1987-02.jsonl.gz") as lines:
        documents = [json.loads(line)["text"] for line in lines]
    with tarfile.open(real_data / "luxun" / "luxun.tar.gz") as archive:
        documents += [archive.extractfile(m).read().decode() for m in archive if m.isfile()][:20]
    tokenizer = train_bpe(documents, 4000)
    arrays = tokenize(Encoder(tokenizer), documents)
    plain = tokenizer.encode_batch_fast(documents, add_special_tokens=False)
    assert split_at(arrays.ids, arrays.document_starts) == [each.ids for each in plain]


@pytest.mark.parametrize("name", ["bytes", "wordpiece"])
def test_sentences_and_words_in_english_and_chinese(name):
    arrays = tokenize(ENCODERS[name], [ENGLISH, CHINESE])

    def spelt(starts):
        decode = ENCODERS[name].tokenizer.decode
        pieces = ("".join(decode(ids).split()).lower() for ids in split_at(arrays.ids, starts))
        return " ".join(filter(None, pieces))

    assert spelt(arrays.sentence_starts) == (
        'mr.smith\'sharbourmasterlefttheu.s.port. hesaid"no." tidesrose! atitle '
        "他说：“我们回到故乡。” 然后北京大学开学了。 对吗？"
    )
    words = np.flatnonzero(arrays.word_starts(0, len(arrays.ids)))
    assert spelt([*words, len(arrays.ids)]) == (
        'mr . smith \' s harbourmaster left the u . s . port . he said " no . " tides rose ! '
        "a title 他 说 ： “ 我们 回到 故乡 。 ” 然后 北京大学 开学 了 。 对 吗 ？"
    )


def test_batching_and_storage_change_nothing(tmp_path, monkeypatch):
    documents = [ENGLISH, CHINESE, *map(prose, range(5))]
    whole = tokenize(ENCODERS["bpe"], documents)
    monkeypatch.setattr(shards, "_BATCH_LENGTH", 50)
    (tmp_path / "shard").write_bytes(tokenize(ENCODERS["bpe"], documents).encode())
    mapped = TokenArrays.map(tmp_path / "shard")
    assert mapped.encode() == whole.encode()
    assert mapped.word_starts(13, 45).tolist() == whole.word_starts(0, 99)[13:45].tolist()


def build(tmp_path, engines, stage=TokensStage, **sections):
    recipe = make_recipe(tmp_path, tokenizer={"vocab_size": 350}, **sections)
    texts = [*map(prose, range(9)), "A written <mask> or </s> is only text."]
    split = {("text", "train"): texts, ("text", "holdout"): [CHINESE]}
    corpus = corpus_of(Workspace(recipe.workspace), split)
    tokenizer = run_stage(TokenizerStage, recipe, engines, corpus=corpus).artifact
    return run_stage(stage, recipe, engines, corpus=corpus, tokenizer=tokenizer).artifact


def test_the_stage_mirrors_the_corpus(tmp_path, engines):
    artifact = build(tmp_path, engines)
    assert artifact.status == "accepted"
    index = token_shards(artifact.store)
    assert [(s.split, s.documents, s.sentences) for s in index] == [
        ("train", 10, 109),
        ("holdout", 1, 3),
    ]
    assert artifact.metrics["train_tokens"] == index[0].tokens


def test_the_gate_refuses_damaged_tokens(tmp_path, engines):
    class Spoiled(TokensStage):
        def build(self, job):
            built, path = super().build(job), token_shards(job.output)[0].path
            arrays = TokenArrays.decode(job.output.read(path))
            arrays.ids[:2] = 60_000, 2
            starts = np.delete(arrays.document_starts, 3)
            starts[1] += 1
            job.output.write(path, replace(arrays, document_starts=starts).encode())
            return built

    artifact = build(tmp_path, engines, Spoiled, gates={"tokens": {"min_train_tokens": "1M"}})
    assert failed_checks(artifact) == [finding.check for finding in artifact.judgement.findings]
    assert artifact.judgement.failures[-1].examples[0].id.startswith("text-train-")
