"""Commands that use a finished model."""

from danlu_cli.parser.options import Add, with_overrides, with_workspace


def add_commands(add: Add) -> None:
    _add_evaluate(add)
    _add_embed(add)


def _add_evaluate(add: Add) -> None:
    evaluate = add("evaluate", "Score a model on downstream tasks, fine-tuning it where needed.")
    evaluate.add_argument("model", metavar="MODEL", help="a ref, a folder or a hub name")
    evaluate.add_argument(
        "--task",
        action="extend",
        nargs="+",
        required=True,
        metavar="KIND:PATH",
        help="such as glue:data/SST-2; the kinds are glue, classify, tag, squad, summarize and sts",
    )
    modes = {
        "as-is": "score the head that the model has, with no fine-tuning",
        "probe": "fit a linear head on the frozen encoder: quick, and a few points lower",
    }
    choice = evaluate.add_mutually_exclusive_group()
    for mode, summary in modes.items():
        choice.add_argument(
            f"--{mode}", action="store_const", const=mode, dest="mode", help=summary
        )
    with_overrides(evaluate, "epochs=3, max_examples=500 or sst2.seeds=5")
    with_workspace(evaluate)


def _add_embed(add: Add) -> None:
    embed = add("embed", "Write a vector for each sentence of a file, in order.")
    embed.add_argument("model", metavar="MODEL", help="a ref, a folder or a hub name")
    embed.add_argument("file", metavar="FILE", help="a sentence a line, or CSV, JSON or Parquet")
    embed.add_argument("-o", "--output", help="a .npy or .jsonl file (./FILE.vectors.npy)")
    embed.add_argument("--text-field", metavar="NAME", help="the column of the sentences")
    embed.add_argument(
        "--pooling",
        choices=("cls", "mean", "last-two", "first-last"),
        help="default: the model's own modules, else mean, or first-last when calibrating",
    )
    embed.add_argument(
        "--max-length", type=int, metavar="N", help="tokens a sentence (all that the model reads)"
    )
    prompt = embed.add_mutually_exclusive_group()
    prompt.add_argument("--prompt", metavar="TEXT", help="what to put before each sentence")
    prompt.add_argument(
        "--prompt-name", metavar="NAME", help="one of the model's own prompts (its default)"
    )
    embed.add_argument(
        "--calibration",
        choices=("flow", "whitening", "none"),
        help="first make an encoder that can be exported (default with --fit-on: flow)",
    )
    embed.add_argument(
        "--fit-on", metavar="PATH", help="what to calibrate on: text, pairs or a corpus ref (FILE)"
    )
    with_overrides(embed, "embeddings.whitening_dimensions=256")
    with_workspace(embed)
