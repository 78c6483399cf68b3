"""`sts`: sentence similarity, by the embedder that would ship and by each of its variants."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypedDict

import numpy as np

from danlu.datasets.examples import Example, Locations, subsample
from danlu.datasets.files import data_files
from danlu.datasets.metrics import Scorer, auc, cosines, spearman, weighted_by_subset, word_overlap
from danlu.datasets.similarity import (
    Pairs,
    averaged_vectors,
    check_word_vectors,
    read_pairs,
    subset_of,
)
from danlu.datasets.texts import SentenceSample, fitting_sentences, sample_corpus, sample_of
from danlu.errors import DivergedError
from danlu.formats.model import Description
from danlu.recipe.embeddings import variant_name
from danlu.recipe.evaluate import StsSettings, StsTask
from danlu.storage import digest_of
from ray_train.finetune.job import JobInputs
from tasks.core.stage import Settings
from tasks.downstream.jobs import ModelJob
from tasks.downstream.kind import (
    Baseline,
    Details,
    Plan,
    ResultOf,
    Run,
    Setup,
    TaskKind,
    subsample_note,
)

_MAIN = "main"  # among the variants: the embedder as it would ship
_WORD_VECTORS = "word-vectors"
_ROUNDING = 1e-9  # as `cosines` rounds


_Similarities = dict[str, list[float]]  # of each pair, by variant


class _VariantRuns(TypedDict):
    runs: list[_Similarities]  # one a seed


@dataclass(frozen=True)
class ShippedJob(ModelJob[_Similarities]):
    """Apart from the variants, so that a verdict finds it done by the evaluation."""

    cache_name = "embeddings.scoring:score_pairs"
    version = 2

    shipped: Description
    seed: int = 0
    calibrated_on: str | None = None  # for the line's encoder, a digest of its sentences

    def run(self, inputs: JobInputs) -> _Similarities:
        from ray_train.finetune.sts import score_as_shipped

        return {_MAIN: score_as_shipped(inputs, self.shipped, self.seed)}

    def own_settings(self) -> Settings:
        fitting = {"seed": self.seed, "calibrated_on": self.calibrated_on}
        return {_MAIN: self.shipped.model_dump(mode="json")} | (
            fitting if self.calibrated_on else {}
        )


@dataclass(frozen=True)
class VariantsJob(ModelJob[_VariantRuns]):
    cache_name = ShippedJob.cache_name
    version = 2

    variants: StsSettings
    seeds: Sequence[int | None]  # a single None, if no flow is fitted

    def run(self, inputs: JobInputs) -> _VariantRuns:
        from ray_train.finetune.sts import score_variants

        return {"runs": score_variants(inputs, self.variants, self.seeds)}

    def own_settings(self) -> Settings:
        keys = self.variants.model_dump(mode="json", include=set(StsSettings.model_fields))
        return keys | {"seeds": self.seeds}


_StsPlan = Plan[ShippedJob | VariantsJob]


class Sts(TaskKind[StsTask]):
    """A prediction is a pair's similarity as the model would ship, and under each variant."""

    dataset: Pairs

    @staticmethod
    def other_paths(task: StsTask) -> dict[str, str]:
        paths = {"fit_on": task.fit_on, "word_vectors": task.word_vectors}
        return {
            key: path for key, path in paths.items() if path and path not in ("target", "corpus")
        }

    def read(self, files: Locations) -> Pairs:
        if self.task.word_vectors:
            check_word_vectors(self._word_vectors_file)
        return read_pairs(files, self.task)

    @property
    def _word_vectors_file(self) -> str:
        first, *others = self.other_files["word_vectors"].values()
        if others:
            raise self.refusal("`word_vectors` names several files", f"choose one, such as {first}")
        return first

    @property
    def _metric(self) -> str:
        return "auc" if self.dataset.is_entailment else "spearman"

    @property
    def _variants(self) -> list[str]:
        calibrations = dict.fromkeys(["none", *self.task.calibrations])
        poolings = dict.fromkeys(self.task.poolings)
        names = [variant_name(pooling, each) for pooling in poolings for each in calibrations]
        return [_MAIN, *names, *([_WORD_VECTORS] if self.task.word_vectors else [])]

    @property
    def metrics(self) -> Sequence[str]:
        return [*map(self._metric_of, self._variants)]

    def _metric_of(self, variant: str) -> str:
        return self._metric if variant == _MAIN else f"{self._metric}/{variant}"

    def plan(self, setup: Setup) -> _StsPlan:
        task, split = self.task, self.dataset.first_split("test", "dev")
        whole = self.dataset.splits[split]
        scored = subsample(whole, task.max_examples)
        if len({each.target for each in scored}) < 2:
            raise self.refusal("every pair has the same score", "give pairs that can be ranked")
        if encoder := setup.encoder:
            main = ShippedJob(encoder.description, encoder.seed, digest_of(encoder.sentences))
        else:
            main = ShippedJob(Description.of_bare(setup.model.pipeline))
        variants = VariantsJob(task, self.seeds(setup) if "flow" in task.calibrations else [None])
        details: Details = {"split": split}
        notes = [f"`{self._metric}` is {_told(main.shipped, setup)}"]
        notes += subsample_note("scored", scored, whole)
        if (subsets := len(set(map(subset_of, scored)))) > 1:
            notes.append(f"the mean of {subsets} subsets, weighted by size")
        fitting = self._fitting(setup) if task.calibrations else SentenceSample([], 0)
        if task.calibrations:
            details["fitted_on"] = self._describe(fitting)
            notes += self._fitting_notes(fitting, setup.model.width)
        details["main"] = variant_name(main.shipped.pooling, main.shipped.calibration)
        return Plan(
            scored=scored,
            jobs=[main] if setup.main_only else [main, variants],
            train=_unlabelled(fitting.sentences),
            unscored=_unlabelled(encoder.sentences if encoder else []),
            details=details,
            notes=notes,
        )

    def _fitting(self, setup: Setup) -> SentenceSample:
        """The same for every model and seed, so that their scores can be compared."""
        fit_on, limit = self.task.fit_on, self.task.max_sentences
        if fit_on != "corpus":
            sentences = self.dataset.sentences if fit_on == "target" else self._other_sentences
            return sample_of(sentences, limit, seed=0)
        if not setup.in_line:
            fix = "write one with `danlu export corpus/NAME corpus.jsonl`, and give that path"
            raise self.refusal("`fit_on: corpus` is for a recipe, which has a corpus", fix)
        return (
            sample_corpus(setup.corpus.store, limit, seed=0)
            if setup.corpus
            else SentenceSample([], 0)
        )

    @cached_property
    def _other_sentences(self) -> list[str]:
        files = self.other_files["fit_on"]
        sentences = fitting_sentences({name: files[name] for name in data_files([*files])})
        if len(set(sentences)) < 2:
            raise self.refusal("`fit_on` has too few sentences", "point it at NLI pairs or at text")
        return sentences

    def _describe(self, fitting: SentenceSample) -> str:
        if self.task.fit_on == "target":
            return f"target: {fitting.described()} of the task, scored ones included"
        return f"{self.task.fit_on.rpartition('/')[2]}: {fitting.described()}"

    def _fitting_notes(self, fitting: SentenceSample, width: int) -> list[str]:
        notes = [f"calibrated without labels on {self._describe(fitting)}"]
        kept = min(self.task.whitening_dimensions or width, width)
        if "whitening" in self.task.calibrations and len(set(fitting.sentences)) < 2 * kept:
            notes.append(f"too few sentences to whiten {kept} dimensions: set whitening_dimensions")
        return notes

    def runs(self, plan: _StsPlan, result_of: ResultOf) -> list[Run]:
        shared: _Similarities = {}
        by_seed: list[tuple[int | None, _Similarities]] = [(None, {})]
        for job in plan.jobs:
            if isinstance(job, ShippedJob):
                shared[_MAIN] = result_of(job)[_MAIN]
                continue
            by_seed = [*zip(job.seeds, result_of(job)["runs"], strict=True)]
            if self.task.word_vectors:
                texts = [text for each in plan.scored for text in (each.text, each.pair or "")]
                shared[_WORD_VECTORS] = cosines(averaged_vectors(self._word_vectors_file, texts))
        runs = []
        for seed, own in by_seed:
            columns = shared | own
            for variant, similarities in columns.items():
                self._require_ranking(variant, similarities)
            rows = zip(*columns.values(), strict=True)
            predictions = [dict(zip(columns, row, strict=True)) for row in rows]
            runs.append(Run(seed, predictions, self._by_subset(plan.scored, predictions)))
        return runs

    def _require_ranking(self, variant: str, similarities: list[float]) -> None:
        """Ranks would turn these into a correlation of zero, which reads as a score."""
        is_finite = np.isfinite(similarities).all()
        if is_finite and np.ptp(similarities) > _ROUNDING * np.abs(similarities).max():
            return
        if variant == _WORD_VECTORS:
            cause = "the word vectors cover too few of its words, or are not finite"
            raise self.refusal(cause, "give other `word_vectors`")
        if is_finite:
            fault = "every pair is equally similar, as when a model has collapsed to one vector"
            fix = "check that the model reads this language, or train it again at a lower rate"
        else:
            fault = "the calibration has diverged, and its vectors are not finite"
            fix = "lower `flow.learning_rate`, or fit on more sentences"
        raise DivergedError(f"`{self._metric_of(variant)}` has no value: {fault}", self.place, fix)

    def _by_subset(self, examples: Sequence[Example], predictions: Sequence[Any]) -> Details:
        subsets: dict[str, list[tuple[Example, Any]]] = {}
        for example, prediction in zip(examples, predictions, strict=True):
            subsets.setdefault(subset_of(example), []).append((example, prediction))
        if len(subsets) == 1:
            return {}
        return {
            "subsets": {
                name: self.score(*zip(*rows, strict=True)) for name, rows in subsets.items()
            }
        }

    def scorer(self, examples: Sequence[Example], predictions: Sequence[Any]) -> Scorer:
        return weighted_by_subset(
            auc if self.dataset.is_entailment else spearman,
            [each.target for each in examples],
            [*map(subset_of, examples)],
            {
                self._metric_of(name): [each[name] for each in predictions]
                for name in predictions[0]
            },
        )

    def baseline(self, plan: _StsPlan) -> Baseline:
        overlaps = (word_overlap(each.text, each.pair or "") for each in plan.scored)
        return Baseline("word overlap", [dict.fromkeys(self._variants, each) for each in overlaps])


def _unlabelled(sentences: list[str]) -> list[Example]:
    return [Example("", sentence, None, None) for sentence in sentences]


def _told(shipped: Description, setup: Setup) -> str:
    pipeline, variant = setup.model.pipeline, variant_name(shipped.pooling, shipped.calibration)
    if setup.encoder:
        return f"that of the line's sentence encoder ({variant})"
    return f"by the model's own modules ({pipeline})" if pipeline else "by mean pooling"
