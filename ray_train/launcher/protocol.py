"""What passes between a run and its Ray driver: one JSON request, then lines of JSON in reply.

Any number of `{"event": …, "index": …}` lines are followed by one `{"result": …}` or
`{"failure": …}`. An event with no index is the driver's own, `{"say": message}`. Neither side needs
more of the other than a way to pass text.
"""

import json
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

from danlu.errors import DanluError, DivergedError, InputError, PassingError, is_passing

Json = dict[str, Any]
Emit = Callable[[Json], None]

# In the log of a Ray job, each reply follows this mark, and the mark alone is a sign of life.
REPLY_MARK = "danlu-reply: "
HEARTBEAT_SECONDS = 20

_FAILURES = {
    "input": InputError,
    "passing": PassingError,
    "diverged": DivergedError,
    "other": DanluError,
}


def request_name(number: int) -> str:
    return f"request-{number}.json"


def replies_name(number: int) -> str:
    return f"replies-{number}.jsonl"


def is_last(reply: Json) -> bool:
    return "event" not in reply


def append_reply(replies: Path, reply: Json) -> None:
    with replies.open("ab") as stream:
        stream.write(json.dumps(reply).encode() + b"\n")


def furthest_step(replies: Path) -> int:
    """The highest step that training has reported, in any attempt."""
    with replies.open("rb") as stream:
        events = (json.loads(line)["event"] for line in stream if line.endswith(b"\n"))
        return max((each["progress"]["step"] for each in events if "progress" in each), default=0)


def describe_failure(error: BaseException) -> Json:
    if not isinstance(error, DanluError):
        trace = "".join(traceback.format_exception(error)).strip()
        error = (PassingError if is_passing(error) else DanluError)(
            f"a job on Ray failed:\n{trace}"
        )
    kind = next(name for name, family in _FAILURES.items() if isinstance(error, family))
    return {"kind": kind, "cause": error.cause, "place": error.place, "fix": error.fix}


def restore_failure(failure: Json) -> DanluError:
    return _FAILURES[failure["kind"]](failure["cause"], failure["place"], failure["fix"])
