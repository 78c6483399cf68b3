"""What has been worked out from a file of an artifact, kept so that a later version need not."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from danlu.io.store import Store
from danlu.storage import digest_of

Result = TypeVar("Result")


@dataclass(frozen=True)
class Memo:
    """A folder of the cache. A purge clears it, so it may hold quotations."""

    store: Store
    line: str = ""  # the recipe's name, for what is kept of its last search

    def recall(
        self, kind: type[Result], key: tuple[Any, ...], work: Callable[[], Result]
    ) -> Result:
        """Does the work unless it has been done. `key` is its name, its version and its inputs."""
        path = f"{key[0]}/{digest_of(*key)}.json"
        try:
            result: Result = _adapter(kind).validate_json(self.store.read(path))
        except (FileNotFoundError, ValidationError):
            self.store.write(path, _adapter(kind).dump_json(result := work()))
        return result


_adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)
