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
    "Write a vector for each sentence of a file, in order.",
    _MODEL,
    argument("file", metavar="FILE", help="a sentence a line, or CSV, JSON or Parquet"),
    argument("-o", "--output", help="a .npy or .jsonl file (./FILE.vectors.npy)"),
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
    "Write a model as a Hugging Face folder, or a corpus as JSON Lines.",
    argument("ref", metavar="REF", help="such as model/news@champion or corpus/news@3"),
    argument("path", metavar="PATH", help="a folder or a file that is not there yet"),
    argument("--dropped", action="store_true", help="a corpus's drops, with reasons"),
    argument("--force", action="store_true", help="write over what is at PATH"),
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
        workspace=arguments.workspace,
    )
    noun = "record" if "records" in written else "file"
    amount, standing = counted(written[f"{noun}s"], noun), ", ".join(words(cast(Marks, written)))
    told = f"Wrote {amount} of {written['ref']} ({standing}) to {written['path']}"
    return Result(written, lambda: [Lines([told])])
