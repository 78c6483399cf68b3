"""A fine-tuned model on text as it comes: the rows that `danlu predict` writes."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import groupby, islice
from pathlib import Path
from typing import Any

from torch import Tensor
from transformers import (
    AutoModelForQuestionAnswering,
    AutoModelForSequenceClassification,
    AutoModelForTokenClassification,
)

from danlu.datasets.entities import entities_of
from danlu.datasets.examples import Example
from danlu.errors import InputError
from danlu.formats.finetuned import Head
from ray_train.finetune.classify import PROBLEM_TYPES
from ray_train.finetune.job import Schedule, Tuning
from ray_train.finetune.loading import Loader
from ray_train.finetune.loop import Batch, Features, Loop, TuningRun, features_of
from ray_train.finetune.squad import answers_of, longest_question, span_reader, windows_of
from ray_train.finetune.summarize import Writer
from ray_train.finetune.tag import inputs_of, pieces_of
from ray_train.hardware import select_hardware
from ray_train.onnx_runtime import OnnxModel

Row = dict[str, Any]
Predictor = Callable[[list[Example]], list[Row]]

_DIGITS = 6
# By model type: where the last layer has finished attending, and each row goes on alone.
_AFTER_LAST_ATTENTION = {
    **dict.fromkeys(["bert", "roberta", "xlm-roberta"], "encoder.layer.{}.attention.output"),
    "distilbert": "transformer.layer.{}.sa_layer_norm",
}


def load_predictor(folder: Path, head: Head, gpu: bool) -> Predictor:
    """Always in fp32, so that the rows are those of the export on any machine."""
    assert head.max_length
    tuning = Tuning("as-is", "fp32", Schedule(max_length=head.max_length))
    load = Loader(folder, select_hardware(gpu, tuning.precision), tuning.mode)
    return _PREDICTORS[head.kind](TuningRun([], [], tuning, load, lambda done: None), head)


def _classifier(run: TuningRun, _: Head) -> Predictor:
    tokenizer, model = run.load.tokenizer(), run.load.model(AutoModelForSequenceClassification)
    _finish_only_the_first_token(model)

    def label(batch: Batch, _: list[int]) -> Iterator[Row]:
        return _labelled(model(**batch).logits.cpu(), model.config)

    def predict(examples: list[Example]) -> list[Row]:
        features, cut = _encoded(examples, tokenizer, run.max_length)
        [rows] = Loop(model, run).run([], features, label)
        return _marked(rows, cut)

    return predict


def _finish_only_the_first_token(model: Any) -> None:
    """These heads read no other, which spares three quarters of the last layer."""
    if not isinstance(model, OnnxModel) and model.config.model_type in _AFTER_LAST_ATTENTION:
        name = _AFTER_LAST_ATTENTION[model.config.model_type]
        module = model.base_model.get_submodule(name.format(model.config.num_hidden_layers - 1))
        module.register_forward_pre_hook(lambda _, given: tuple(each[:, :1] for each in given))


def _labelled(logits: Tensor, config: Any) -> Iterator[Row]:
    """Scores are probabilities by the rule of Transformers' pipeline, or else a regression's."""
    names = [config.id2label[number] for number in range(logits.shape[1])]
    if config.problem_type == PROBLEM_TYPES["regression"]:
        return ({"label": (x := round(row[0], _DIGITS)), "score": x} for row in logits.tolist())
    if config.problem_type == PROBLEM_TYPES["multi-label"]:
        rows = logits.sigmoid().tolist()
        chosen = (
            {names[n]: round(p, _DIGITS) for n, p in enumerate(row) if p > 0.5} for row in rows
        )
        return ({"label": [*each], "score": [*each.values()]} for each in chosen)
    scores, best = (logits.softmax(1) if len(names) > 1 else logits.sigmoid()).max(1)
    return (
        {"label": names[number], "score": round(score, _DIGITS)}
        for number, score in zip(best.tolist(), scores.tolist(), strict=True)
    )


def _encoded(
    examples: list[Example], tokenizer: Any, max_length: int
) -> tuple[list[Features], list[bool]]:
    """With whether each was cut."""
    pairs = None if examples[0].pair is None else [each.pair for each in examples]
    texts = [each.text for each in examples]
    features = features_of(tokenizer(texts, pairs, truncation=True, max_length=max_length + 1))
    cut = [len(each["input_ids"]) > max_length for each in features]
    for n in (n for n, is_cut in enumerate(cut) if is_cut):
        again = tokenizer([texts[n]], pairs and [pairs[n]], truncation=True, max_length=max_length)
        [features[n]] = features_of(again)
    return features, cut


def _marked(rows: list[Row], cut: list[bool]) -> list[Row]:
    return [
        row | {"truncated": True} if is_cut else row for row, is_cut in zip(rows, cut, strict=True)
    ]


def _tagger(run: TuningRun, _: Head) -> Predictor:
    tokenizer, model = run.load.tokenizer(), run.load.model(AutoModelForTokenClassification)

    def predict(examples: list[Example]) -> list[Row]:
        encoded = tokenizer([each.text for each in examples], add_special_tokens=False)
        words = [[*_words(each)] for each in encoded.encodings]
        pieces = [
            piece
            for own in words
            for piece in pieces_of((ids for ids, *_ in own), tokenizer, run.max_length)
        ]

        def tag_words(batch: Batch, numbers: list[int]) -> Iterator[list[tuple[str, float]]]:
            scores, best = (each.tolist() for each in model(**batch).logits.softmax(2).max(2))
            for row, number in enumerate(numbers):
                firsts = pieces[number].firsts
                yield [(model.config.id2label[best[row][at]], scores[row][at]) for at in firsts]

        [tagged] = Loop(model, run).run([], inputs_of(pieces), tag_words)
        tags = (each for piece in tagged for each in piece)
        return [
            {"entities": [*_entities(example.text, own, [*islice(tags, len(own))])]}
            for example, own in zip(examples, words, strict=True)
        ]

    return predict


_Word = tuple[list[int], int, int]  # its tokens, and where it starts and ends in the text


def _words(encoding: Any) -> Iterator[_Word]:
    tokens = zip(encoding.word_ids, encoding.ids, encoding.offsets, strict=True)
    for _, group in groupby(tokens, lambda token: token[0]):
        _, ids, offsets = zip(*group, strict=True)
        yield list(ids), offsets[0][0], offsets[-1][1]


def _entities(text: str, words: list[_Word], tags: list[tuple[str, float]]) -> Iterator[Row]:
    # A published model may name its labels without B- and I-.
    names = [name if name == "O" or name[1:2] in ("-", "_") else f"I-{name}" for name, _ in tags]
    for first, stop, kind in entities_of(names):
        start, end = _trimmed(text, words[first][1], words[stop - 1][2])
        score = round(sum(score for _, score in tags[first:stop]) / (stop - first), _DIGITS)
        if start < end:
            yield {
                "label": kind,
                "text": text[start:end],
                "start": start,
                "end": end,
                "score": score,
            }


def _trimmed(text: str, start: int, end: int) -> tuple[int, int]:
    part = text[start:end]
    start += len(part) - len(part.lstrip())
    return start, start + len(part.strip())


def _answerer(run: TuningRun, head: Head) -> Predictor:
    tokenizer, model = run.load.tokenizer(), run.load.model(AutoModelForQuestionAnswering)

    def predict(examples: list[Example]) -> list[Row]:
        windows = [*windows_of(examples, tokenizer, run.max_length, head.stride)]
        read = span_reader(model, windows, head.max_answer_tokens)
        [spans] = Loop(model, run).run([], [each.features for each in windows], read)
        rows: list[Row] = []
        for each, span in zip(examples, answers_of(windows, spans, head.may_abstain), strict=True):
            start, end = _trimmed(each.text, span.start, span.end) if span else (0, 0)
            rows.append({"answer": each.text[start:end], "start": start, "end": end})
        questions = tokenizer([each.pair for each in examples], add_special_tokens=False).input_ids
        return _marked(rows, [len(ids) > longest_question(run.max_length) for ids in questions])

    return predict


def _summarizer(run: TuningRun, _: Head) -> Predictor:
    writer = Writer(run)
    if not hasattr(writer.model, "generate"):
        cause = "an ONNX summariser has no beam search of its own"
        raise InputError(cause, str(run.load.folder), "give the model that it was exported from")
    search = writer.search([], {})

    def predict(examples: list[Example]) -> list[Row]:
        asked = [each._replace(text=writer.prefix + each.text) for each in examples]
        features, cut = _encoded(asked, writer.tokenizer, run.max_length)
        loop = Loop(writer.model, run, copies=search["num_beams"])
        [summaries] = loop.run([], features, partial(writer.write, search))
        return _marked([{"summary": each} for each in summaries], cut)

    return predict


_PREDICTORS = {
    "classify": _classifier,
    "tag": _tagger,
    "squad": _answerer,
    "summarize": _summarizer,
}
