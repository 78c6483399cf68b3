"""`retrieve`: queries that search a collection, by the model's vectors and together with BM25."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any, Self

import numpy as np

from danlu.datasets.examples import Example, Locations
from danlu.datasets.metrics import RANKING_METRICS, Scorer, averaging, ranking_scores
from danlu.datasets.ranking import Bm25, Ranking, fused
from danlu.datasets.retrieval import Collection, read_collection
from danlu.formats.model import Description
from danlu.recipe.evaluate import RetrieveTask
from danlu.storage import digest_of
from ray_train.finetune.job import JobInputs, Mode, Predictions, Schedule, Tuning
from tasks.core.stage import Settings
from tasks.downstream.kind import Baseline, Plan, ResultOf, Run, Setup, mean_tokens
from tasks.downstream.model import ModelFacts
from tasks.downstream.supervised import Supervised, SupervisedJob

_SUFFIXES = {"model": "", "fusion": "/fusion"}  # of the metrics, by the ranking that they score
_DOCUMENT_PROMPTS = ("document", "passage", "corpus")  # as sentence-transformers looks for them
_SCORED_DEPTH = 100


@dataclass(frozen=True)
class RetrieveJob(SupervisedJob):
    cache_name = "finetune.retrieve:retrieve"

    shipped: Description
    query_prompt: str
    document_prompt: str
    calibrated_on: str | None = None  # for the line's encoder, a digest of its seed and sentences

    @classmethod
    def of(
        cls,
        model: ModelFacts,
        tuning: Tuning,
        query: str | None = None,
        document: str | None = None,
    ) -> Self:
        """By the model's own modules, and its own prompts unless others are given."""
        pipeline = model.pipeline

        def prompt(given: str | None, *names: str) -> str:
            own = (pipeline.prompts[name] for name in names if pipeline.prompts.get(name))
            return next(own, pipeline.prompt()) if given is None else given

        prompts = prompt(query, "query"), prompt(document, *_DOCUMENT_PROMPTS)
        return cls(tuning, Description.of_bare(pipeline), *prompts)

    def run(self, inputs: JobInputs) -> Predictions:
        from ray_train.finetune.retrieve import Prompts, retrieve

        if self.tuning.mode == "fine-tune":
            rows = {id_: row for row, id_ in enumerate(inputs.facts["ids"])}
            taught = (
                each._replace(target=[rows[id_] for id_ in _answers(each) if id_ in rows])
                for each in inputs.train
            )
            inputs = replace(inputs, train=[each for each in taught if each.target])
        prompts = Prompts(self.query_prompt, self.document_prompt)
        return retrieve(inputs, self.tuning, inputs.facts["texts"], self.shipped, prompts)

    def head_settings(self) -> Settings:
        return super().head_settings() | {"shipped": self.shipped.model_dump(mode="json")}


class Retrieve(Supervised[RetrieveTask]):
    """A prediction holds the ids of a query's best documents, by the model and by the fusion."""

    dataset: Collection
    picks_epoch_on_dev = False  # the whole collection would be encoded after every epoch
    most_cpu_epochs = 2

    def read(self, files: Locations) -> Collection:
        return read_collection(files, self.task)

    @property
    def metrics(self) -> Sequence[str]:
        return [name + suffix for suffix in _SUFFIXES.values() for name in RANKING_METRICS]

    @property
    def schedule(self) -> Schedule:
        return Schedule(1e-5, batch_size=16, epochs=2, weight_decay=0.01, warmup=0.1, clip_norm=1)

    def schedule_for(self, model: ModelFacts) -> Schedule:
        usual = super().schedule_for(model)
        return replace(usual, max_length=model.pipeline.max_length or usual.max_length)

    def tokens_an_example(self, train: list[Example], max_length: int) -> float:
        """A query comes with an answer and a negative."""
        documents = [Example("", text, None, None) for text in self.dataset.facts["texts"][:5000]]
        return mean_tokens(train, max_length) + 2 * mean_tokens(documents, max_length)

    def mode_for(self, model: ModelFacts) -> Mode:
        return "fine-tune" if self._fine_tunes else "as-is"

    @property
    def _fine_tunes(self) -> bool:
        has_training = self.task.ship or "train" in self.dataset.splits
        return self.task.mode == "fine-tune" or (self.task.mode == "auto" and has_training)

    @property
    def scores_shipped_vectors(self) -> bool:
        return not self._fine_tunes

    def check_model(self, model: ModelFacts) -> None:
        if model.has_decoder and self.task.ship:
            cause = "the model has a decoder, which sentence-transformers would run as well"
            raise self.refusal(cause, "choose a model that is only an encoder")

    def head_of(self, plan: Plan[Any]) -> None:
        """It has none: it ships as an embedder."""

    def learnt_texts(self, plan: Plan[Any]) -> list[str]:
        """Any document may have been mined as a negative."""
        return [*super().learnt_texts(plan), *self.dataset.facts["texts"]]

    def leave_out(self, are_purged: Callable[[list[str]], np.ndarray]) -> None:
        super().leave_out(are_purged)
        facts = self.dataset.facts
        for row in np.flatnonzero(are_purged(facts["texts"])):
            facts["texts"][row] = ""
            self.dataset.report.skipped["a purged text"].append(facts["ids"][row])

    def job(self, model: ModelFacts, tuning: Tuning) -> RetrieveJob:
        return RetrieveJob.of(model, tuning, self.task.query_prompt, self.task.document_prompt)

    def plan(self, setup: Setup) -> Plan[Any]:
        plan: Plan[Any] = super().plan(setup)
        job, known = plan.jobs[0], set(self.dataset.facts["ids"])
        if self._fine_tunes and not any(known.intersection(_answers(it)) for it in plan.train):
            cause = "no training query has a relevant document"
            raise self.refusal(cause, "judge some, or set the task's `mode` to as-is")
        if (encoder := setup.encoder) and not self._fine_tunes:
            shipped, schedule = encoder.description, job.tuning.schedule
            length = self.task.max_length or shipped.max_length or schedule.max_length
            job = replace(
                job,
                tuning=replace(
                    job.tuning, schedule=replace(schedule, max_length=length), seed=encoder.seed
                ),
                shipped=shipped,
                calibrated_on=digest_of(encoder.seed, encoder.sentences),
            )
            sentences = [Example("", each, None, None) for each in encoder.sentences]
            notes = [*plan.notes, "searched by the line's sentence encoder"]
            plan = replace(plan, jobs=[job], train=sentences, notes=notes)
        cut = f"a document is read up to {job.tuning.schedule.max_length:,} tokens"
        notes = [*plan.notes, cut, *_judgement_notes(plan.scored, known)]
        if self._fine_tunes:
            notes += _familiarity_note(plan.train, plan.scored)
        return replace(plan, notes=notes)

    def runs(self, plan: Plan[SupervisedJob], result_of: ResultOf) -> list[Run]:
        lexical = [self._bm25(each.text) for each in plan.scored]
        return [
            run._replace(
                predictions=[
                    {"model": self._hits(each, own), "fusion": self._hits(each, own, theirs)}
                    for each, own, theirs in zip(plan.scored, run.predictions, lexical, strict=True)
                ]
            )
            for run in super().runs(plan, result_of)
        ]

    def scorer(self, examples: Sequence[Example], predictions: Sequence[Any]) -> Scorer:
        return averaging(
            [
                {
                    name + suffix: score
                    for ranking, suffix in _SUFFIXES.items()
                    for name, score in ranking_scores(each.target, hits[ranking]).items()
                }
                for each, hits in zip(examples, predictions, strict=True)
            ]
        )

    def baseline(self, plan: Plan[Any]) -> Baseline:
        hits = (self._hits(each, self._bm25(each.text)) for each in plan.scored)
        return Baseline("BM25", [dict.fromkeys(_SUFFIXES, each) for each in hits])

    @cached_property
    def _bm25(self) -> Callable[[str], Ranking]:
        return cache(Bm25(self.dataset.facts["texts"]).search)

    def _hits(self, query: Example, *rankings: Ranking) -> list[str]:
        """A query does not find itself, unless it has been judged to."""
        ids = self.dataset.facts["ids"]
        if query.id in self.dataset.own_documents and query.id not in query.target:
            rankings = tuple([row for row in each if ids[row] != query.id] for each in rankings)
        return [ids[row] for row in fused(*rankings)[:_SCORED_DEPTH]]


def _answers(query: Example) -> list[str]:
    return [id_ for id_, grade in query.target.items() if grade > 0]


def _familiarity_note(train: list[Example], scored: list[Example]) -> Iterator[str]:
    """Fine-tuning helps these far more than the others."""
    taught = {id_ for each in train for id_ in _answers(each)}
    if count := sum(not taught.isdisjoint(_answers(each)) for each in scored):
        yield f"scored queries that share an answer with a training query: {count:,}"


def _judgement_notes(queries: list[Example], known: set[str]) -> Iterator[str]:
    """`trec_eval` counts both against every model."""
    if hopeless := [each.id for each in queries if not _answers(each)]:
        yield f"queries that score 0, having no relevant document: {len(hopeless):,}"
    if absent := [id_ for each in queries for id_ in _answers(each) if id_ not in known]:
        yield f"relevant documents that are not in the corpus: {len(absent):,}, such as {absent[0]}"
