"""Commands that use a finished model."""

from argparse import Namespace
from typing import cast

import danlu
from danlu_cli.command import Result, argument, at_most_one, command, set_option, workspace_option

_MODEL = argument("model", metavar="MODEL", help="a ref, a folder or a hub name")
_MODES = {
    "as-is": "score the head that the model has, with no fine-tuning",
    "probe": "fit a linear head on the frozen encoder: quick, and a few points lower",
}


@command(
    "Score a model on downstream tasks, fine-tuning it where needed.",
    _MODEL,
    argument(
        "--task",
        action="extend",
        nargs="+",
        required=True,
        metavar="KIND:PATH",
        help="such as classify:reviews.csv, glue:data/SST-2 or sts:pairs.tsv",
    ),
    at_most_one(
        *(
            argument(f"--{mode}", action="store_const", const=mode, dest="mode", help=summary)
            for mode, summary in _MODES.items()
        )
    ),
    set_option("epochs=3, max_examples=500 or sst2.seeds=5"),
    workspace_option(),
)
def evaluate(arguments: Namespace) -> Result:
    from danlu_cli.views.runs import evaluation_view

    scored = danlu.evaluate(
        arguments.model,
        arguments.task,
        mode=arguments.mode,
        overrides=arguments.overrides,
        workspace=arguments.workspace,
    )
    return Result(scored, lambda: evaluation_view(scored.detail, scored.workspace))


@command(
    "Fine-tune a model on a task, and keep it as finetuned/NAME@N.",
    _MODEL,
    argument(
        "--task",
        action="extend",
        nargs="+",
        required=True,
        metavar="NAME=KIND:PATH",
        help="such as topics=classify:topics.csv or names=tag:conll/",
    ),
    set_option("epochs=3 or learning_rate=5e-5"),
    workspace_option(),
)
def finetune(arguments: Namespace) -> Result:
    from danlu_cli.views.runs import finetuning_view

    tuned = danlu.finetune(
        arguments.model,
        arguments.task,
        overrides=arguments.overrides,
        workspace=arguments.workspace,
    )
    return Result(tuned, lambda: finetuning_view(tuned.detail, tuned.workspace))


@command(
    "Write a fine-tuned model's prediction for each record of a file, in order.",
    _MODEL,
    argument("file", metavar="FILE", help="a text a line, or CSV, JSON, Parquet or a workbook"),
    argument("-o", "--output", help="a .jsonl file (./FILE.predictions.jsonl)"),
    argument("--text-field", metavar="NAME", help="the column of the texts, or of the passages"),
    argument("--pair-field", metavar="NAME", help="the column of a second text, or the question"),
    argument("--max-length", type=int, metavar="N", help="tokens read at once (as in training)"),
    set_option("compute.workers=8"),
    workspace_option(),
)
def predict(arguments: Namespace) -> Result:
    from danlu.api import PredictOptions
    from danlu_cli.views.runs import predictions_view
    from tasks.workflows.predict import default_output

    output: str = arguments.output or default_output(arguments.file)
    predicted = danlu.predict(
        str(arguments.model),
        str(arguments.file),
        output,
        overrides=arguments.overrides,
        workspace=arguments.workspace,
        **{name: getattr(arguments, name) for name in PredictOptions.__annotations__},
    )
    return Result(predicted, lambda: predictions_view(predicted.detail))


@command(
    "Write a vector for each sentence of a file, or each document of a corpus.",
    _MODEL,
    argument(
        "file", metavar="FILE", help="a sentence a line, CSV, JSON or Parquet, or a corpus's ref"
    ),
    argument("-o", "--output", help="a .npy, .jsonl or .parquet file (./FILE.vectors.npy)"),
    argument("--text-field", metavar="NAME", help="the column of the sentences"),
    argument(
        "--pooling",
        choices=("cls", "mean", "last-two", "first-last"),
        help="default: the model's own modules, else mean, or first-last when calibrating",
    ),
    argument(
        "--max-length", type=int, metavar="N", help="tokens a sentence (all that the model reads)"
    ),
    at_most_one(
        argument("--prompt", metavar="TEXT", help="what to put before each sentence"),
        argument(
            "--prompt-name", metavar="NAME", help="one of the model's own prompts (its default)"
        ),
    ),
    argument(
        "--calibration",
        choices=("flow", "whitening", "none"),
        help="first make an encoder that can be exported (default with --fit-on: flow)",
    ),
    argument(
        "--fit-on", metavar="PATH", help="what to calibrate on: text, pairs or a corpus ref (FILE)"
    ),
    set_option("embeddings.whitening_dimensions=256"),
    workspace_option(),
)
def embed(arguments: Namespace) -> Result:
    from danlu.api import EmbedOptions
    from danlu_cli.views.runs import vectors_view
    from tasks.workflows.embed import default_output

    output: str = arguments.output or default_output(arguments.file)
    embedded = danlu.embed(
        str(arguments.model),
        str(arguments.file),
        output,
        overrides=arguments.overrides,
        workspace=arguments.workspace,
        **{name: getattr(arguments, name) for name in EmbedOptions.__annotations__},
    )
    return Result(embedded, lambda: vectors_view(embedded.detail, embedded.workspace))


@command(
    "Write a model as a Hugging Face folder or for ONNX Runtime, or a corpus as JSON Lines.",
    argument("ref", metavar="REF", help="such as model/news@champion or corpus/news@3"),
    argument("path", metavar="PATH", help="a folder or a file that is not there yet"),
    argument("--dropped", action="store_true", help="a corpus's drops, with reasons"),
    argument("--force", action="store_true", help="write over what is at PATH"),
    argument(
        "--format",
        choices=("transformers", "onnx"),
        default="transformers",
        help="of a model (transformers)",
    ),
    argument("--int8", action="store_true", help="quantise the ONNX graph, and score it anew"),
    argument("--task", metavar="KIND:PATH", help="what to score int8 on (the model's own task)"),
    workspace_option(),
)
def export(arguments: Namespace) -> Result:
    from danlu.display.blocks import Lines
    from danlu.lineage.marks import words
    from danlu.lineage.standing import Marks
    from danlu.wording import counted

    written = danlu.export(
        arguments.ref,
        arguments.path,
        dropped=arguments.dropped,
        force=arguments.force,
        format=arguments.format,
        int8=arguments.int8,
        task=arguments.task,
        workspace=arguments.workspace,
    )
    noun = "record" if "records" in written else "file"
    amount, standing = counted(written[f"{noun}s"], noun), ", ".join(words(cast(Marks, written)))
    told = f"Wrote {amount} of {written['ref']} ({standing}) to {written['path']}"
    lines = [told]
    if "difference" in written:
        lines.append(f"In fp32 its outputs are the original's to {written['difference']:.0e}")
    for task, scores in written.get("tasks", {}).items():
        metric, original = next(iter(written["original_tasks"][task].items()))
        lines.append(
            f"In int8, {task} has {metric} {scores[metric]:.2f} (original: {original:.2f})"
        )
    return Result(written, lambda: [Lines(lines)])
