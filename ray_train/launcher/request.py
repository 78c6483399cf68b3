"""Typed calls on Ray: a request says what a worker is to do, and what comes back.

    class Score(Request[Scores, float]):  # its result, and the events that it emits
        model: str

        def run(self, emit: Emit[float]) -> Scores:
            from ray_train.scoring import score  # only the worker imports PyTorch

            return score(self.model, emit)

    [scores] = launcher.map([Score(model=url)], on_event)

Requests, events and results travel as JSON, each as its declared type: a field that may hold one
of several models needs a discriminated union. NaN and infinity survive.
"""

import json
import pkgutil
from abc import abstractmethod
from collections.abc import Callable
from functools import cache
from typing import Any, Generic, Self, TypeAlias

from pydantic import BaseModel, ConfigDict, TypeAdapter
from pydantic_core import to_jsonable_python
from typing_extensions import TypeVar

Result = TypeVar("Result")
Event = TypeVar("Event", default=None)
_Emitted = TypeVar("_Emitted", default=Any)

Emit: TypeAlias = Callable[[_Emitted], None]


class Request(BaseModel, Generic[Result, Event]):
    """Work for one Ray task. Declare it at the top level of a module that is cheap to import."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    @abstractmethod
    def run(self, emit: Emit[Event]) -> Result:
        """Called on the worker. `emit` passes an event to the caller, and waits until it has."""


class TrainRequest(Request[Result, Event], Generic[Result, Event]):
    """Work for every worker of one process group.

    If a worker is lost, all are started again, so `run` must resume by itself.
    """

    @abstractmethod
    def step_of(self, event: Event) -> int:
        """The step that an event reports, or 0. Restarts go on only while the step rises."""


class Call(BaseModel):
    """A request as it travels: the name of its class, and its fields."""

    request_type: str
    fields: str  # as JSON

    @classmethod
    def of(cls, request: Request[Any, Any]) -> Self:
        kind = type(request)
        name = f"{kind.__module__}:{kind.__qualname__}"
        return cls(request_type=name, fields=json.dumps(to_json(request, kind)))

    def request(self) -> Request[Any, Any]:
        return from_json(json.loads(self.fields), pkgutil.resolve_name(self.request_type))


def declared_types(request: Request[Any, Any]) -> tuple[Any, Any]:
    """The types of its result and of its events."""
    for base in type(request).__mro__:
        generic = getattr(base, "__pydantic_generic_metadata__", None)
        if generic and generic["origin"] in (Request, TrainRequest) and not generic["parameters"]:
            result, event = (*generic["args"], None)[:2]
            return result, event
    raise TypeError(f"{type(request).__name__} must name its result, as in Request[Result]")


def to_json(value: Any, declared: Any) -> Any:
    # Not pydantic's own JSON, which has null for NaN unless every nested model says otherwise.
    plain = _adapter(declared).dump_python(value, by_alias=True, round_trip=True)
    return json.loads(json.dumps(plain, default=to_jsonable_python))


def from_json(value: Any, declared: Any) -> Any:
    return _adapter(declared).validate_python(value)


@cache
def _adapter(declared: Any) -> TypeAdapter[Any]:
    return TypeAdapter(declared)
