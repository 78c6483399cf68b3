"""Which fine-tuned weights a line ships with each of its models, in numbered records.

`finetuned/NAME@champion` is the last of them that was made of the line's champion. So it follows a
promotion or a rollback with no write of its own, and no experiment outside the line can move it.
"""

from collections.abc import Sequence
from datetime import datetime

from pydantic import Field

from danlu.errors import InputError, suggest
from danlu.storage import layout
from danlu.storage.champions import require_champion
from danlu.storage.records import Record, now
from danlu.storage.registry import Artifact, Registry


class Shipment(Record):
    finetuned: str  # its ref
    line: str
    model_content: str  # of the model that was fine-tuned
    created: datetime = Field(default_factory=now)


def shipments(registry: Registry, name: str) -> list[Shipment]:
    """Reads those of one fine-tuned name, oldest first."""
    return registry.records(f"{layout.SHIPMENTS}/{name}", Shipment)


def every_shipment(registry: Registry) -> dict[str, list[Shipment]]:
    return registry.records_by_name(layout.SHIPMENTS, Shipment)


def shipped_with(made: Sequence[Shipment], model_content: str) -> str | None:
    return next((e.finetuned for e in reversed(made) if e.model_content == model_content), None)


def ship(registry: Registry, line: str, finetuned: Artifact) -> str | None:
    """Returns the other weights of the same model that these replace, if there are any."""
    [model], name, ref = finetuned.manifest.inputs.values(), finetuned.ref.name, str(finetuned.ref)
    made = shipments(registry, name)
    if made and made[-1].line != line:
        cause = f"finetuned/{name} belongs to the line `{made[-1].line}`"
        raise InputError(cause, "evaluate.tasks", "give the task another name")
    if (before := shipped_with(made, model.content)) != ref:
        record = Shipment(finetuned=ref, line=line, model_content=model.content)
        registry.append(f"{layout.SHIPMENTS}/{name}", record)
    return None if before == ref else before


def require_shipped(registry: Registry, name: str) -> Artifact:
    place = f"finetuned/{name}@champion"
    if not (made := shipments(registry, name)):
        fix = "set `ship: true` on a recipe's task, and run it"
        if registry.store.names(layout.claims("finetuned", name)):
            fix = f"write finetuned/{name} for the latest, or {fix}"
        else:
            fix = suggest(name, registry.store.names(layout.SHIPMENTS)) or fix
        raise InputError(f"no line ships `{name}`", place, fix)
    champion = require_champion(registry, made[-1].line)
    if not (ref := shipped_with(made, champion.manifest.content)):
        cause = f"the champion, {champion.ref}, has no accepted weights for this task"
        raise InputError(cause, place, "`danlu retrain` its recipe, which fine-tunes the champion")
    return registry.get(ref)
