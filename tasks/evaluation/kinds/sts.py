"""Sentence similarity: of the embedder that would ship, and of each pooling and calibration."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from danlu.datasets.examples import Example, Locations, subsample
from danlu.datasets.files import data_files
from danlu.datasets.metrics import Scorer
from danlu.datasets.metrics.labels import spearman
from danlu.datasets.metrics.similarity import auc, cosines, weighted_by_subset, word_overlap
from danlu.datasets.sentences import Sample, fitting_sentences, sample_corpus, sample_of
from danlu.datasets.similarity import Pairs, read_pairs, subset_of
from danlu.datasets.word_vectors import averaged_vectors, check_word_vectors
from danlu.errors import DivergedError
from danlu.formats.embeddings import Description
from danlu.recipe.embeddings import StsSettings, StsTask, variant_name
from danlu.storage import digest_of
from ray_train.embeddings.handover import MAIN
from ray_train.launcher import Json
from tasks.evaluation.kinds.kind import Baseline, Kind, Plan, Run, Setup

_WORD_VECTORS = "word-vectors"
_ROUNDING = 1e-9  # as `cosines` rounds


class Sts(Kind[StsTask]):
    """A prediction is a pair's similarity as the model would ship, and under each variant."""

    function = "ray_train.embeddings.scoring:score_pairs"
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
        return [MAIN, *names, *([_WORD_VECTORS] if self.task.word_vectors else [])]

    @property
    def metrics(self) -> Sequence[str]:
        return [*map(self._metric_of, self._variants)]

    def _metric_of(self, variant: str) -> str:
        return self._metric if variant == MAIN else f"{self._metric}/{variant}"

    def plan(self, setup: Setup) -> Plan:
        task, split = self.task, self.dataset.first_split("test", "dev")
        whole = self.dataset.splits[split]
        scored = subsample(whole, task.max_examples)
        if len({each.target for each in scored}) < 2:
            raise self.refusal("every pair has the same score", "give pairs that can be ranked")
        details: Json = {"split": split, "notes": [*self._notes(scored, whole)]}
        fitting = self._fitting(setup) if task.calibrations else Sample([], 0)
        if task.calibrations:
            details["fitted_on"] = self._describe(fitting)
            details["notes"] += self._fitting_notes(fitting, setup.model.width)
        encoder = setup.encoder
        shipped = encoder.description if encoder else Description.of_bare(setup.model.pipeline)
        details["main"] = variant_name(shipped.pooling, shipped.calibration)
        details["notes"].insert(0, f"`{self._metric}` is {_told(shipped, setup)}")
        # Two jobs on the same data, so that a verdict finds the first done by the evaluation.
        main: Json = {MAIN: shipped.model_dump(mode="json")}
        lone = encoder.sentences if encoder else []
        if encoder:
            main |= {"seed": encoder.seed, "calibrated_on": digest_of(lone)}
        variants = task.model_dump(mode="json", include=set(StsSettings.model_fields))
        variants["seeds"] = self.seeds(setup) if "flow" in task.calibrations else [None]
        return Plan(
            scored=scored,
            train=[Example("", sentence, None, None) for sentence in fitting.sentences],
            unscored=[Example("", sentence, None, None) for sentence in lone],
            settings={},
            jobs=[main] if setup.main_only else [main, variants],
            details=details,
        )

    def _fitting(self, setup: Setup) -> Sample:
        """The same for every model and seed, so that their scores can be compared."""
        fit_on, limit = self.task.fit_on, self.task.max_sentences
        if fit_on != "corpus":
            sentences = self.dataset.sentences if fit_on == "target" else self._other_sentences
            return sample_of(sentences, limit, seed=0)
        if not setup.in_line:
            fix = "write one with `danlu export corpus/NAME corpus.jsonl`, and give that path"
            raise self.refusal("`fit_on: corpus` is for a recipe, which has a corpus", fix)
        return sample_corpus(setup.corpus.store, limit, seed=0) if setup.corpus else Sample([], 0)

    @cached_property
    def _other_sentences(self) -> list[str]:
        files = self.other_files["fit_on"]
        sentences = fitting_sentences({name: files[name] for name in data_files([*files])})
        if len(set(sentences)) < 2:
            raise self.refusal("`fit_on` has too few sentences", "point it at NLI pairs or at text")
        return sentences

    def _describe(self, fitting: Sample) -> str:
        if self.task.fit_on == "target":
            return f"target: {fitting.described()} of the task, scored ones included"
        return f"{self.task.fit_on.rpartition('/')[2]}: {fitting.described()}"

    def _notes(self, scored: list[Example], whole: list[Example]) -> list[str]:
        notes = []
        if len(scored) < len(whole):
            notes.append(f"scored a subsample of {len(scored):,} of {len(whole):,} examples")
        if (subsets := len(set(map(subset_of, scored)))) > 1:
            notes.append(f"the mean of {subsets} subsets, weighted by size")
        return notes

    def _fitting_notes(self, fitting: Sample, width: int) -> list[str]:
        notes = [f"calibrated without labels on {self._describe(fitting)}"]
        kept = min(self.task.whitening_dimensions or width, width)
        if "whitening" in self.task.calibrations and len(set(fitting.sentences)) < 2 * kept:
            notes.append(f"too few sentences to whiten {kept} dimensions: set whitening_dimensions")
        return notes

    def runs(self, plan: Plan, results: list[Json]) -> list[Run]:
        shared = {MAIN: results[0][MAIN]}
        by_seed: list[tuple[int | None, Json]] = [(None, {})]
        if len(plan.jobs) > 1:
            by_seed = [*zip(plan.jobs[1]["seeds"], results[1]["runs"], strict=True)]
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

    def _by_subset(self, examples: Sequence[Example], predictions: Sequence[Any]) -> Json:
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

    def baseline(self, plan: Plan) -> Baseline:
        overlaps = (word_overlap(each.text, each.pair or "") for each in plan.scored)
        return Baseline("word overlap", [dict.fromkeys(self._variants, each) for each in overlaps])


def _told(shipped: Description, setup: Setup) -> str:
    pipeline, variant = setup.model.pipeline, variant_name(shipped.pooling, shipped.calibration)
    if setup.encoder:
        return f"that of the line's sentence encoder ({variant})"
    return f"by the model's own modules ({pipeline})" if pipeline else "by mean pooling"
