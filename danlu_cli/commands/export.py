from argparse import Namespace
from pathlib import Path

from danlu import progress
from danlu.errors import InputError
from danlu.export import export
from danlu.lineage.marks import marks_of, warnings, words
from danlu_cli.commands import Result, existing_workspace
from danlu_cli.views.text import counted, unbroken


def call(arguments: Namespace) -> Result:
    if "://" in arguments.path:
        raise InputError("an export goes to a local path", arguments.path)
    workspace = existing_workspace(arguments)
    artifact = workspace.get(arguments.ref)
    ref, marks = str(artifact.ref), marks_of(workspace, artifact)
    path = Path(arguments.path).expanduser().resolve()
    for warning in warnings(ref, marks):
        progress.say(f"Warning: {warning}")
    count = export(artifact, path, arguments.dropped, arguments.force, marks)
    noun = "record" if artifact.ref.kind == "corpus" else "file"
    standing = ", ".join(words(marks))
    return Result(
        {"ref": ref, "path": str(path), f"{noun}s": count} | marks,
        lambda: unbroken(f"Wrote {counted(count, noun)} of {ref} ({standing}) to {path}"),
    )
