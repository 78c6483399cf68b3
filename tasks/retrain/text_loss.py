"""The verdict's test on held-out text: the models fill the same blanks from the same choices.

Their tokenizers may differ. So a blank is a token that every tokenizer makes of the same
characters, and the choices are the tokens that all of them have. With one tokenizer, that is any
token and the whole vocabulary.
"""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Self, TypedDict, cast

import numpy as np
from tokenizers import Encoding, Tokenizer

from danlu.formats import tokenizer as tokenizer_format
from danlu.formats.corpus import CorpusShard, corpus_shards, read_table
from danlu.formats.verdict import Role, Subject
from danlu.io.store import Store
from danlu.kinds.novelty import Age, read_ages
from danlu.recipe.retrain import Trial
from danlu.storage import Artifact
from danlu.text.passages import Passage, draw_passages, halve
from ray_train.finetune.job import Cloze, JobInputs
from tasks.core.stage import Job, Settings
from tasks.downstream.jobs import JobData, JobRunner, ModelJob, Submission
from tasks.downstream.model import ModelFacts
from tasks.retrain.ruling import Drawn, Evidence, paired_interval

_LEAST_COVERAGE = 0.25
_NEAR_CHANCE = 0.9  # of the loss of a blind guess


LONGEST_PASSAGE = 2000  # bytes
_BLANK_SHARE = 0.15
# A token, where it ends in the text, and which of the equal ones there: a character can be several.
_Token = tuple[str, int, int]


class UntrainedHeadError(Exception):
    """The champion cannot fill blanks, so to beat it at that would prove nothing."""


@dataclass(frozen=True)
class ModelTokenizer:
    """A model's tokenizer, with what is needed to set it blanks."""

    tokenizer: Tokenizer
    mask_id: int
    length: int  # of the longest sequence that it has learnt from

    @classmethod
    def of(cls, model: Artifact) -> Self:
        tokenizer = tokenizer_format.read_tokenizer(model.store)
        mask = model.store.read_json(tokenizer_format.CONFIG)["mask_token"]
        length = model.manifest.settings.get("sequence_length") or ModelFacts.of(model).max_length
        return cls(tokenizer, tokenizer.get_vocab()[mask], length)

    def ordinary_tokens(self) -> set[str]:
        added = self.tokenizer.get_added_tokens_decoder().values()
        return set(self.tokenizer.get_vocab()) - {each.content for each in added if each.special}


@dataclass(frozen=True)
class Blanks:
    """One test, in the token ids of each model."""

    questions: dict[Role, Cloze]
    passages: list[int]  # that each sequence is from
    counts: list[int]  # of the blanks in each sequence
    coverage: float  # the share of the challenger's tokens that could be blanks
    same_tokenizer: bool


class _Losses(TypedDict):
    losses: list[float]  # summed over the blanks of each sequence


@dataclass(frozen=True)
class ClozeJob(ModelJob[_Losses]):
    """Its blanks may be many, so they come through the workspace as the data's facts."""

    cache_name = "downstream.blanks:fill_blanks"

    trained_here: bool  # a published model may lack some of its head, and then scores by chance

    def run(self, inputs: JobInputs) -> _Losses:
        from ray_train.finetune.masked_lm import fill_blanks

        return {"losses": fill_blanks(inputs, cast(Cloze, inputs.facts), self.trained_here)}

    def own_settings(self) -> Settings:
        return {"precision": "fp32"} | ({"mode": "as-is"} if self.trained_here else {})


def sample_passages(job: Job, age: Age, max_bytes: int, seed: int) -> list[Passage]:
    """A seeded sample of the held-out text of one age."""
    corpus, novelty = job.inputs["corpus"].store, job.inputs["novelty"]
    if not (size := novelty.metrics[f"{age.name.lower()}_held_out_bytes"]):
        return []
    draw = partial(_draw, corpus, novelty.store, age, max_bytes / size, seed)
    shards = [shard for shard in corpus_shards(corpus) if shard.split == "holdout"]
    drawn = job.engines.map(f"Sampling {age.name.lower()} held-out text", draw, shards)
    return [passage for passages in drawn for passage in passages]


def _draw(
    corpus: Store, novelty: Store, age: Age, share: float, seed: int, shard: CorpusShard
) -> list[Passage]:
    documents = read_table(corpus, shard.path, ["id", "text"])
    of_age = documents.filter(read_ages(novelty, shard) == age)
    return draw_passages(of_age, LONGEST_PASSAGE, share, seed)


def weigh_text(
    subject: Subject,
    passages: Sequence[Passage],
    models: Mapping[Role, Artifact],
    seeds: Sequence[int],
    trial: Trial,
    job: Job,
) -> Evidence:
    """The models' losses on these passages, with a set of blanks for each seed."""
    able = {role: model for role, model in models.items() if ModelFacts.of(model).predicts_masks}
    if "champion" not in able or "challenger" not in able:
        raise UntrainedHeadError
    readers = {role: ModelTokenizer.of(model) for role, model in able.items()}
    blanks, notes = make_blanks(passages, readers, seeds), []
    if passages and blanks.coverage < _LEAST_COVERAGE and "published" in readers:
        del readers["published"]
        notes.append("the published model's tokenizer is too different for it to be scored on text")
        blanks = make_blanks(passages, readers, seeds)
    evidence = Evidence(subject, subject, "loss", len(seeds), notes=notes)
    if not blanks.counts:
        evidence.doubt = "the tokenizers agree on no token" if passages else "none is held out"
        return evidence
    if not blanks.same_tokenizer:
        notes.append(
            f"the tokenizers differ, so losses on {subject} are of the {blanks.coverage:.0%} of "
            "tokens on which they agree, chosen from the vocabulary that they share"
        )
    ids, examples = _examples(passages, blanks, trial.min_examples)
    counts = np.bincount(examples, blanks.counts)
    losses = {
        role: np.bincount(examples, _losses(models[role], subject, cloze, job))
        for role, cloze in blanks.questions.items()
    }

    def gain(chosen: Drawn, _runs: Drawn | None = None) -> float:
        challenger, champion = losses["challenger"][chosen].sum(), losses["champion"][chosen].sum()
        return float(100 * (1 - challenger / champion))

    evidence.scores = {role: float(each.sum() / counts.sum()) for role, each in losses.items()}
    chance = math.log(len(blanks.questions["champion"]["choices"]))
    is_imported = models["champion"].ref.kind == "pretrained"
    if is_imported and evidence.scores["champion"] > _NEAR_CHANCE * chance:
        raise UntrainedHeadError  # it was saved with a head of random weights
    evidence.rows = [
        {"id": id_, "blanks": int(counts[n])} | {r: losses[r][n] / counts[n] for r in losses}
        for n, id_ in enumerate(ids)
    ]
    evidence.gain = gain(np.arange(len(ids)))
    if len(ids) < trial.min_examples:
        evidence.doubt = f"too little is held out for an interval ({trial.min_examples} needed)"
    elif blanks.coverage < _LEAST_COVERAGE:
        evidence.doubt = "the tokenizers agree on too few tokens"
    else:
        evidence.interval = paired_interval(gain, len(ids))
    return evidence


def _examples(passages: Sequence[Passage], blanks: Blanks, enough: int) -> tuple[list[str], Drawn]:
    """The document of each example, and the example of each sequence.

    An example is a document, since its passages are alike; with too few documents, a passage.
    """
    documents = [passages[number].document for number in blanks.passages]
    keys = documents if len(set(documents)) >= enough else blanks.passages
    _, firsts, examples = np.unique(keys, return_index=True, return_inverse=True)
    return [documents[first] for first in firsts], examples


def _losses(model: Artifact, subject: str, cloze: Cloze, job: Job) -> list[float]:
    scoring, data = ClozeJob(trained_here=model.ref.kind == "model"), JobData.of(facts=cloze)
    return JobRunner(model, job).run(Submission(f"{model.ref} on {subject}", scoring, data))[
        "losses"
    ]


def make_blanks(
    passages: Sequence[Passage], readers: Mapping[Role, ModelTokenizer], seeds: Sequence[int]
) -> Blanks:
    vocabularies = [reader.ordinary_tokens() for reader in readers.values()]
    shared, length = set.intersection(*vocabularies), min(each.length for each in readers.values())
    dice = [np.random.default_rng(seed) for seed in seeds]

    def fits(text: str) -> bool:
        return all(len(reader.tokenizer.encode(text)) <= length for reader in readers.values())

    sequences: dict[Role, list[tuple[list[int], list[int]]]] = {role: [] for role in readers}
    owners, counts, tokens, eligible = [], [], 0, 0
    for number, passage in enumerate(passages):
        for window in halve(passage.text, fits):
            encoded = {role: reader.tokenizer.encode(window) for role, reader in readers.items()}
            places = {role: _places(encoding) for role, encoding in encoded.items()}
            common = [
                token
                for token in places["challenger"]
                if token[0] in shared and all(token in each for each in places.values())
            ]
            tokens, eligible = tokens + len(places["challenger"]), eligible + len(common)
            for random in dice if common else ():
                count = max(1, round(_BLANK_SHARE * len(common)))
                chosen = [common[n] for n in random.permutation(len(common))[:count]]
                for role, encoding in encoded.items():
                    sequences[role].append((encoding.ids, sorted(places[role][t] for t in chosen)))
                owners.append(number)
                counts.append(count)
    questions: dict[Role, Cloze] = {
        role: {
            "sequences": sequences[role],
            "mask_id": reader.mask_id,
            "choices": sorted(map(reader.tokenizer.get_vocab().__getitem__, shared)),
        }
        for role, reader in readers.items()
    }
    is_same = all(vocabulary == shared for vocabulary in vocabularies)
    return Blanks(questions, owners, counts, eligible / max(tokens, 1), is_same)


def _places(encoding: Encoding) -> dict[_Token, int]:
    places, repeats = {}, Counter[tuple[str, int]]()
    described = zip(encoding.tokens, encoding.offsets, encoding.special_tokens_mask, strict=True)
    for place, (token, (_, end), is_frame) in enumerate(described):
        if not is_frame:
            places[token, end, repeats[token, end]] = place
            repeats[token, end] += 1
    return places
