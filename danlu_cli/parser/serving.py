"""The command that keeps recipes running."""

from danlu_cli.parser.options import Add, with_overrides


def add_commands(add: Add) -> None:
    serve = add("serve", "Serve recipes in Prefect's UI, and retrain them on their schedules.")
    serve.add_argument("recipes", nargs="+", metavar="RECIPE", help="a YAML file")
    serve.add_argument("--host", help="to listen on (127.0.0.1)")
    serve.add_argument("--port", type=int, help="to listen on (4200); 0 takes any free one")
    serve.add_argument(
        "--state",
        metavar="FOLDER",
        help="for Prefect's database and the password (.danlu-serve, beside the first recipe)",
    )
    serve.add_argument(
        "--work-pool",
        metavar="NAME",
        help="leave the runs to this pool's workers, at PREFECT_API_URL, and exit",
    )
    with_overrides(serve)
