from argparse import Namespace
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

from danlu_cli.commands import Result, chosen_workspace
from danlu_cli.views.run import describe_outcomes
from danlu_cli.views.vectors import vectors_view
from flows.launch.embed import launch_embedding
from tasks.embedding import Request


def call(arguments: Namespace) -> Result:
    places = {"workspace": chosen_workspace(arguments) or "workspace", "folder": str(Path.cwd())}
    words: dict[str, Any] = vars(arguments) | places
    embedded = launch_embedding(Request(*(words[field.name] for field in fields(Request))))
    value = {
        "status": "ok",
        **asdict(embedded.vectors),
        "encoder": embedded.encoder,
        **embedded.description.model_dump(include={"pooling", "calibration"}),
        "prompt": embedded.prompt,
        "artifacts": describe_outcomes(embedded.outcomes),
    }
    return Result(value, lambda: vectors_view(embedded))
