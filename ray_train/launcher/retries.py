"""When to give up on training that keeps failing."""

from dataclasses import dataclass

_ATTEMPTS = 4


@dataclass(frozen=True)
class Failures:
    """Only a later step clears the count. Time does not: a hang or a wait can take any amount."""

    in_a_row: int = 0
    furthest_step: int = 0

    def after(self, step: int) -> "Failures":
        """With one more, of an attempt that got as far as `step`."""
        if step > self.furthest_step:
            return Failures(1, step)
        return Failures(self.in_a_row + 1, self.furthest_step)

    @property
    def are_too_many(self) -> bool:
        return self.in_a_row >= _ATTEMPTS
