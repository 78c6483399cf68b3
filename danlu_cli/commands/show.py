from argparse import Namespace

from danlu_cli.command import Result, existing_workspace
from danlu_cli.views.artifact import artifact_view


def call(arguments: Namespace) -> Result:
    workspace = existing_workspace(arguments)
    artifact = workspace.get(arguments.ref)
    shown = workspace.show(artifact.ref)
    docs = shown["gate"] and shown["gate"]["data_docs"]
    return Result(shown, lambda: artifact_view(artifact, docs, shown))
