"""Commands that start from text or a recipe."""

from danlu_cli.parser.options import Add, with_overrides, with_workspace


def add_commands(add: Add) -> None:
    demo = add("demo", "Run the whole line on text that is already on this machine.")
    demo.add_argument(
        "folder", nargs="?", default="danlu-demo", help="for its text and recipe (./danlu-demo)"
    )
    with_workspace(demo, "FOLDER/workspace")
    with_overrides(demo)

    init = add("init", "Look at some files and write a commented recipe for them.")
    init.add_argument("paths", nargs="+", metavar="PATH", help="a file, folder or glob of text")
    init.add_argument("--name", help="of the line (default: from the first path)")
    init.add_argument(
        "--task", action="append", default=[], metavar="KIND:PATH", help="a task to evaluate on"
    )
    with_overrides(init, "layout=line or topics.label_field=tag", "give a key, not to be guessed")
    init.add_argument("-o", "--output", default="recipe.yaml", help="where (recipe.yaml)")
    with_workspace(init, "workspace, beside the recipe")

    plan = add("plan", "Say what a run would reuse or build, and why. Builds nothing.")
    run = add("run", "Run the line, resuming whatever was interrupted.")
    for command in (plan, run):
        command.add_argument("recipe", metavar="RECIPE", help="a YAML file")
        command.add_argument(
            "--until",
            choices=("corpus", "tokenizer", "tokens", "model", "embeddings", "evaluation"),
            default="evaluation",
            help="the last stage",
        )
        with_overrides(command)
    plan.add_argument("--retrain", action="store_true", help="of a retrain, not a run")
    plan.add_argument(
        "--text", metavar="SIZE", help="only estimate, for this much text such as 160GB"
    )
    _add_preview(add)
    _add_ablate(add)
    doctor = add("doctor", "Check the services, versions, GPUs and disks that a recipe needs.")
    doctor.add_argument("recipe", metavar="RECIPE", help="a YAML file")
    with_overrides(doctor, "compute.ray=http://head:8265")


def _add_preview(add: Add) -> None:
    preview = add("preview", "Show what the model will see, and what it must predict.")
    preview.add_argument("recipe", metavar="RECIPE", help="a YAML file")
    preview.add_argument("-n", "--examples", type=int, default=3, metavar="N", help="how many (3)")
    with_overrides(preview, "pretrain.method=spanbert")


def _add_ablate(add: Add) -> None:
    ablate = add("ablate", "Train variants of a recipe on equal budgets, and compare them.")
    ablate.add_argument("recipe", metavar="RECIPE", help="a YAML file")
    ablate.add_argument(
        "study",
        metavar="STUDY",
        help="a YAML file, or masking, input-format, batch-size, adam, bpe, data-and-steps, "
        "span-masking, span-objectives, mpnet, mass-k, mass-variants, bart-noise or methods",
    )
    ablate.add_argument(
        "--scale",
        choices=("recipe", "laptop", "paper"),
        default="recipe",
        help="whose model size and budget to use (the recipe's)",
    )
    ablate.add_argument("--seeds", type=int, metavar="N", help="runs of each variant (3)")
    ablate.add_argument("--plan", action="store_true", help="only say how long it would take")
    with_overrides(ablate, "pretrain.tokens=5M")
