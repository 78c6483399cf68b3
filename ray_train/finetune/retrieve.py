"""Search by sentence vectors, and fine-tuning for it on judged queries with hard negatives."""

import math
import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate, pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from danlu.datasets.ranking import best
from danlu.formats.model import AnyPooling, Description
from danlu.formats.pipeline import NORMS, Similarity, read_pipeline
from danlu.io.store import Store
from ray_train.embeddings.calibration import fit_calibrator
from ray_train.embeddings.encoder import Encoder
from ray_train.embeddings.export import write_modules
from ray_train.finetune.job import Predictions
from ray_train.finetune.loop import Optimizer, TuningRun, tuning_job

_SCALE = 20  # of cosines, in the loss
_NEGATIVES = 10  # mined for a query. Each step draws one
# A document that comes this near to the answer, from the corpus's mean score, is often one too.
_NEAREST_NEGATIVE = 0.95
_QUERIES_AT_ONCE = 64
_TRAINING_COST = 8  # of a query, in encodings of a document: two of them, forward twice and back

Report = Callable[[float], None]


class Prompts(NamedTuple):
    query: str
    document: str


@dataclass(frozen=True)
class _Lesson:
    query: str
    answers: list[str]
    negatives: list[str]


@dataclass(frozen=True)
class _Towers:
    """One model, which may put another prompt before a query than before a document."""

    queries: Encoder
    documents: Encoder
    pooling: AnyPooling

    def encode(
        self, queries: Sequence[str], documents: Sequence[str], report: Report
    ) -> tuple[Tensor, Tensor]:
        return (
            self.queries.encode(queries, [self.pooling])[self.pooling],
            self.documents.encode(documents, [self.pooling], report)[self.pooling],
        )


@tuning_job
def retrieve(
    run: TuningRun, documents: list[str], shipped: Description, prompts: Prompts
) -> Predictions:
    """A ranking for each query asked. A training target lists the numbers of its answers.

    If the model is not fine-tuned, the training examples are the sentences that calibrate it.
    """
    trains = run.tuning.mode == "fine-tune"
    model = run.load.encoder() if trains else None
    encoder = Encoder(run.load.folder, run.max_length, run.load.hardware.device, model=model)
    for_queries, for_documents = map(encoder.with_prompt, prompts)
    towers = _Towers(for_queries, for_documents, shipped.pooling)
    training = _TRAINING_COST * run.tuning.schedule.epochs * len(run.train)
    mining, learning, searching = _shares(
        run.report, [trains * len(documents), trains * training, len(documents)]
    )
    if trains:
        _train(towers, _lessons(towers, run, documents, mining), run, learning)
    vectors = towers.encode([each.text for each in run.asked], documents, searching)
    is_own = shipped.pooling == "own" and not trains
    similarity = encoder.pipeline.similarity if is_own else "cosine"
    if shipped.calibration != "none":
        [fitting] = encoder.encode([each.text for each in run.train], [shipped.pooling]).values()
        calibrator = fit_calibrator(shipped, fitting, run.tuning.seed)
        assert calibrator is not None
        vectors, similarity = (calibrator(vectors[0]), calibrator(vectors[1])), "cosine"
    rankings = [best(scores) for scores in _scores(*vectors, similarity)]
    return {
        "epochs": run.collect([rankings], partial(_save, encoder, shipped.pooling, prompts)),
        "details": {"documents_cut": towers.documents.count_cut(documents)},
    }


def _save(encoder: Encoder, pooling: AnyPooling, prompts: Prompts, folder: Path) -> None:
    """As sentence-transformers loads it, with the prompts and the similarity of its training."""
    encoder.model.save_pretrained(folder)
    encoder.tokenizer.save_pretrained(folder)
    for path in encoder.pipeline.modules:
        (Store(str(encoder.folder)) / path).copy_to(Store(str(folder)) / path)
    write_modules(folder, encoder, pooling, ())
    pipeline = read_pipeline(store := Store(str(folder)))
    named = pipeline.prompts | prompts._asdict()
    replace(
        pipeline,
        prompts=named,
        default_prompt="document" if all(prompts) else None,
        similarity="cosine",
    ).write(store)


def _shares(report: Report, sizes: list[int]) -> Iterator[Report]:
    """For steps of these sizes, each of which reports its own share done."""

    def part(start: int, stop: int) -> Report:
        return lambda done: report((start + done * (stop - start)) / sum(sizes))

    return (part(*ends) for ends in pairwise(accumulate(sizes, initial=0)))


def _scores(queries: Tensor, documents: Tensor, similarity: Similarity) -> Iterator[np.ndarray]:
    """For each query, those of every document."""
    if similarity == "cosine":
        queries, documents = F.normalize(queries), F.normalize(documents)
    norm = NORMS.get(similarity)
    for part in queries.split(_QUERIES_AT_ONCE):
        yield from (-torch.cdist(part, documents, norm) if norm else part @ documents.T).numpy()


def _lessons(
    towers: _Towers, run: TuningRun, documents: list[str], report: Report
) -> list[_Lesson]:
    vectors = towers.encode([each.text for each in run.train], documents, report)
    return [
        _Lesson(
            each.text,
            [documents[row] for row in each.target],
            [documents[row] for row in hard_negatives(scores, each.target)],
        )
        for each, scores in zip(run.train, _scores(*vectors, "cosine"), strict=True)
    ]


def hard_negatives(scores: np.ndarray, answers: list[int]) -> list[int]:
    """The documents that score highest, of those that stay clearly below the best answer."""
    top = scores[answers].max()
    is_wrong = scores < top - (1 - _NEAREST_NEGATIVE) * abs(top - scores.mean())
    is_wrong[answers] = False
    return [row for row in best(np.where(is_wrong, scores, -np.inf), _NEGATIVES) if is_wrong[row]]


def _train(towers: _Towers, lessons: list[_Lesson], run: TuningRun, report: Report) -> None:
    schedule, model = run.tuning.schedule, towers.queries.model
    steps = math.ceil(len(lessons) / schedule.batch_size)
    optimizer = Optimizer(model, schedule, schedule.epochs * steps, run.load.hardware)
    seeded = random.Random(run.tuning.seed)
    model.train()
    for epoch in range(schedule.epochs):
        order = seeded.sample(lessons, len(lessons))
        for step in range(steps):
            batch = order[step::steps]  # all as full, since a short one would have few negatives
            answers = [seeded.choice(each.answers) for each in batch]
            negatives = [seeded.choice(each.negatives) for each in batch if each.negatives]
            shown = [*dict.fromkeys(answers + negatives)]
            with run.load.hardware.autocast():
                queries = towers.queries.differentiable([it.query for it in batch], towers.pooling)
                documents = towers.documents.differentiable(shown, towers.pooling)
            is_answer = torch.tensor([[text in each.answers for text in shown] for each in batch])
            drawn = torch.tensor([*map(shown.index, answers)])
            optimizer.backward(contrastive_loss(queries, documents, drawn, is_answer))
            optimizer.step()
            report((epoch * steps + step + 1) / (schedule.epochs * steps))
        optimizer.require_finite(epoch)
    model.eval()


def contrastive_loss(
    queries: Tensor, documents: Tensor, drawn: Tensor, is_answer: Tensor
) -> Tensor:
    """Each query must pick its `drawn` document from all, and that document the query.

    Other pairs that `is_answer` marks are no rivals, in either direction.
    """
    logits = _SCALE * F.normalize(queries.float()) @ F.normalize(documents.float()).T
    drawn, is_answer = drawn.to(logits.device), is_answer.to(logits.device)
    own = logits.gather(1, drawn[:, None])
    rivals = logits.masked_fill(is_answer, -torch.inf)
    directions = (torch.cat([own, each], 1) for each in (rivals, rivals.T[drawn]))
    return -torch.stack([each.log_softmax(1)[:, 0].mean() for each in directions]).mean()
