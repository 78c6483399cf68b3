"""`danlu finetune` beside Transformers' `Trainer`, on the same examples and with the same settings.

python -m benchmarks.finetuning DATA [chemprot wnut17 resume-ner tnews] [--model M] [--seed N]

Each time is of a whole process. Danlu's includes its engines, its gates and a second scoring.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.timing import print_table
from danlu.datasets.entities import entities_of, tags_of, words_of
from danlu.recipe.evaluate import Evaluate
from ray_train.architectures import usable_positions
from tasks.downstream.kind import Setup
from tasks.downstream.kinds import read_task
from tasks.downstream.model import ModelFacts

_ENGLISH = "sentence-transformers/paraphrase-MiniLM-L3-v2"
_CHINESE = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
_CASES: dict[str, tuple[str, str, dict[str, Any]]] = {
    "chemprot": (_ENGLISH, "classify", {"epochs": 1}),
    "wnut17": (_ENGLISH, "tag", {"epochs": 2}),
    "resume-ner": (_CHINESE, "tag", {"epochs": 1, "max_train_examples": 1600}),
    "tnews": (_CHINESE, "classify", {"epochs": 2}),
}


def _case(case: str, model: str | None) -> tuple[str, str, dict[str, Any]]:
    """A model that is given has all the examples, for three epochs."""
    name, kind, keys = _CASES[case]
    return (model, kind, {"epochs": 3}) if model else (name, kind, keys)


def timed(*words: object) -> tuple[Any, float]:
    started, command = time.perf_counter(), [sys.executable, "-m", *map(str, words)]
    printed = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout
    return json.loads(printed[printed.rfind(b"\n{") + 1 :]), time.perf_counter() - started


def by_trainer(case: str, path: Path, model: str | None, seed: int) -> float:
    """As Transformers' examples do it: batches padded as they come, and a word's first token."""
    import transformers

    name, kind_name, keys = _case(case, model)
    [task] = Evaluate(tasks=[{"name": case, "kind": kind_name, "path": str(path), **keys}]).tasks
    kind, config = read_task(task), transformers.AutoConfig.from_pretrained(name)
    plan = kind.plan(
        Setup(
            ModelFacts(width=config.hidden_size, max_length=usable_positions(config.to_dict())),
            seed,
            on_gpu=False,
        )
    )
    [job], tags = plan.jobs, kind_name == "tag"
    schedule, labels = job.tuning.schedule, job.tags if tags else job.labels
    tokenizer, cut = (
        transformers.AutoTokenizer.from_pretrained(name),
        {"truncation": True, "max_length": schedule.max_length},
    )

    def encoded(example: Any) -> dict[str, Any]:
        if not tags:
            return {**tokenizer(example.text, **cut), "label": labels.index(example.target)}
        words = [word.strip() or tokenizer.unk_token for word in words_of(example)]
        row, own = (
            tokenizer(words, is_split_into_words=True, **cut),
            tags_of(example.target, len(words)),
        )
        owners = row.word_ids()
        firsts = [
            word if word != before else None
            for before, word in zip([None, *owners], owners, strict=False)
        ]
        targets = [-100 if word is None else labels.index(own[word]) for word in firsts]
        return {**row, "labels": targets, "words": [word for word in firsts if word is not None]}

    transformers.set_seed(seed)
    auto = (
        transformers.AutoModelForTokenClassification
        if tags
        else transformers.AutoModelForSequenceClassification
    )
    with tempfile.TemporaryDirectory() as scratch:
        arguments = transformers.TrainingArguments(
            scratch,
            num_train_epochs=schedule.epochs,
            learning_rate=schedule.learning_rate,
            per_device_train_batch_size=schedule.batch_size,
            per_device_eval_batch_size=schedule.batch_size,
            weight_decay=schedule.weight_decay,
            warmup_steps=schedule.warmup,
            adam_beta2=0.98,
            adam_epsilon=1e-6,
            save_strategy="no",
            disable_tqdm=True,
            seed=seed,
        )
        trainer = transformers.Trainer(
            auto.from_pretrained(name, num_labels=len(labels)),
            arguments,
            (
                transformers.DataCollatorForTokenClassification
                if tags
                else transformers.DataCollatorWithPadding
            )(tokenizer),
            [*map(encoded, plan.train)],
        )
        trainer.train()
        trainer.save_model(scratch)
        best = trainer.predict(asked := [*map(encoded, plan.scored)]).predictions.argmax(-1)

    def entities(example: Any, row: dict[str, Any], found: Any) -> list[Any]:
        at_words = (
            number for number, label in zip(found, row["labels"], strict=False) if label >= 0
        )
        by_word = dict(zip(row["words"], at_words, strict=True))
        return entities_of([labels[by_word.get(n, 0)] for n in range(len(words_of(example)))])

    found = [*map(entities, plan.scored, asked, best)] if tags else [labels[n] for n in best]
    return kind.score(plan.scored, found)[kind.metrics[0]]


def rows(data: Path, cases: list[str], given: str | None, seed: int) -> Iterator[list[object]]:
    for case in cases:
        model, kind, keys = _case(case, given)
        with tempfile.TemporaryDirectory() as workspace:
            words = ["--task", f"{case}={kind}:{data}/labelled/{case}", "--workspace", workspace]
            words += [f"--set={key}={value}" for key, value in (keys | {"seed": seed}).items()]
            ours, seconds = timed("danlu_cli", "finetune", model, *words, "--json")
        options = ["--trainer", f"--seed={seed}", *([f"--model={given}"] if given else [])]
        theirs, their_seconds = timed("benchmarks.finetuning", data, case, *options)
        score = next(iter(ours["tasks"][case].values()))
        yield [case, score, theirs["score"], seconds, their_seconds, their_seconds / seconds]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("cases", nargs="*", default=[*_CASES])
    parser.add_argument("--model", help="another start")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--trainer", action="store_true", help="run only the peer, on one case")
    arguments = parser.parse_args()
    data, cases, own = arguments.data.absolute(), arguments.cases, (arguments.model, arguments.seed)
    if arguments.trainer:
        print(json.dumps({"score": by_trainer(cases[0], data / "labelled" / cases[0], *own)}))
        return
    header = ["Task", "Score", "Trainer's", "Seconds", "Trainer's", "Speed"]
    print_table("Fine-tuning", header, rows(data, cases, *own))


if __name__ == "__main__":
    main()
