"""What passes between a run and its Ray driver: one order, then lines of JSON in reply.

Any number of events and remarks are followed by one result or one failure. Neither side needs more
of the other than a way to pass text.
"""

import json
import traceback
from pathlib import Path
from typing import Any, Literal, Self, TypedDict

from pydantic import BaseModel, Field

from danlu import machine
from danlu.errors import DanluError, DivergedError, InputError, RetryableError, is_retryable
from danlu.machine import Machine
from danlu.recipe.recipe import Compute
from danlu.storage.layout import MARKER
from ray_train.launcher.request import Call, Emit, Request

# In the log of a Ray job, each reply follows this mark, and the mark alone is a sign of life.
REPLY_MARK = "danlu-reply: "
HEARTBEAT_SECONDS = 20

_FAILURES = {
    "input": InputError,
    "passing": RetryableError,
    "diverged": DivergedError,
    "other": DanluError,
}


class Map(BaseModel):
    do: Literal["map"] = "map"
    calls: list[Call]


class Train(BaseModel):
    do: Literal["train"] = "train"
    call: Call


class Check(BaseModel):
    do: Literal["check"] = "check"
    call: Call


class Survey(BaseModel):
    do: Literal["survey"] = "survey"
    probe: str | None


class CountLanes(BaseModel):
    do: Literal["count_lanes"] = "count_lanes"
    most: int


Action = Map | Train | Check | Survey | CountLanes


class Order(BaseModel):
    """What the driver is to do, and on what share of the pool."""

    action: Action = Field(discriminator="do")
    compute: Compute
    lanes: int  # training runs that share the pool


class Failure(BaseModel):
    """An error as it travels."""

    kind: str
    cause: str
    place: str
    fix: str

    @classmethod
    def of(cls, error: BaseException) -> Self:
        if not isinstance(error, DanluError):
            trace = "".join(traceback.format_exception(error)).strip()
            family = RetryableError if is_retryable(error) else DanluError
            error = family(f"a job on Ray failed:\n{trace}")
        kind = next(name for name, family in _FAILURES.items() if isinstance(error, family))
        return cls(kind=kind, cause=error.cause, place=error.place, fix=error.fix)

    def error(self) -> DanluError:
        return _FAILURES[self.kind](self.cause, self.place, self.fix)


class PoolReport(BaseModel):
    """The result of a survey."""

    nodes: list[Machine]
    supply: str  # what is up, in words
    shortfall: Failure | None  # what the pool lacks


class Reply(TypedDict, total=False):
    """One line from the driver."""

    say: str  # a remark of its own
    event: Any
    index: int  # with an event: which of the calls, or which rank, emitted it
    step: int  # with an event of training: how far that has got
    result: Any
    failure: dict[str, str]


def order_name(number: int) -> str:
    return f"order-{number}.json"


def replies_name(number: int) -> str:
    return f"replies-{number}.jsonl"


def is_last(reply: Reply) -> bool:
    return "result" in reply or "failure" in reply


def failure_reply(error: BaseException) -> Reply:
    return {"failure": Failure.of(error).model_dump()}


def result_of(last: Reply) -> Any:
    """The result in a last reply. A failure there is raised."""
    if "failure" in last:
        raise Failure(**last["failure"]).error()
    return last["result"]


def append_reply(replies: Path, reply: Reply) -> None:
    with replies.open("ab") as stream:
        stream.write(json.dumps(reply).encode() + b"\n")


def furthest_step(replies: Path) -> int:
    """The highest step that training has reported, in any attempt."""
    with replies.open("rb") as stream:
        steps = (json.loads(line).get("step", 0) for line in stream if line.endswith(b"\n"))
        return max(steps, default=0)


class DescribeNode(Request[Machine]):
    probe: str | None  # a file in the workspace
    gpu: bool  # whether to try one

    def run(self, emit: Emit[None]) -> Machine:
        node = machine.describe(machine.RAY_LIBRARIES, self.probe)
        if self.gpu:
            from ray_train.hardware import select_hardware

            try:
                node["gpu"] = select_hardware(gpu=True).name
            except DanluError as error:
                node["gpu_problem"] = (error.cause, error.place, error.fix)
        return node


class CheckNode(Request[None]):
    """Raises what makes the node unfit."""

    workspace: str
    versions: dict[str, str] | None  # those that it must have
    gpu: bool

    def run(self, emit: Emit[None]) -> None:
        node = DescribeNode(probe=f"{self.workspace}/{MARKER}", gpu=self.gpu).run(emit)
        machine.require_fit(node, "Ray node", self.versions)
        if problem := node["gpu_problem"]:
            raise InputError(*problem)
