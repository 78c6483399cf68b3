"""Progress in a terminal, a log or a notebook, always on standard error."""

import time

from rich.console import Console
from rich.progress import (
    BarColumn,
    Progress,
    SpinnerColumn,
    TaskID,
    TaskProgressColumn,
    TextColumn,
    TimeElapsedColumn,
)
from rich.table import Column

from danlu.display.terminal import console, printable
from danlu.progress import Bar, Listener
from danlu.wording import duration

_SECONDS_BETWEEN_LINES = 15


def listener() -> Listener:
    errors = console(stderr=True)
    return _LiveBars(errors) if errors.is_interactive else _PlainBars(errors)


class _PlainBars:
    """For a log file: a line now and then."""

    def __init__(self, errors: Console) -> None:
        self._errors = errors
        self._printed_at: dict[Bar, float] = {}

    def said(self, message: str) -> None:
        self._errors.print(printable(message), soft_wrap=True)

    def changed(self, bar: Bar) -> None:
        last = self._printed_at.get(bar)
        is_due = last is None or time.monotonic() - last >= _SECONDS_BETWEEN_LINES
        if bar.total is None:
            if last is None:
                self.said(f"  {bar.title}")
        elif bar.finished or (is_due and 0 < bar.completed < bar.total):
            filled = round(20 * bar.completed / max(bar.total, 1))
            count = f"{bar.completed:,.0f}/{bar.total:,.0f}"
            self.said(f"  {bar.title} [{'#' * filled:-<20}] {count} {bar.detail}".rstrip())
        elif last is not None:
            return
        self._printed_at[bar] = time.monotonic()


class _LiveBars:
    """Bars that move. One that lasted a second or more leaves a line behind."""

    def __init__(self, errors: Console) -> None:
        self._errors, self._tasks = errors, dict[Bar, TaskID]()
        self._bars = Progress(
            SpinnerColumn(),
            TextColumn("{task.description}", markup=False),
            BarColumn(20),
            TaskProgressColumn(),
            TimeElapsedColumn(),
            TextColumn("{task.fields[detail]}", "dim", markup=False, table_column=Column(ratio=1)),
            console=errors,
            transient=True,
            expand=True,
            refresh_per_second=4,
        )

    def said(self, message: str) -> None:
        self._errors.print(printable(message), style="bold")

    def changed(self, bar: Bar) -> None:
        title, detail = printable(bar.title), printable(bar.detail)
        if bar not in self._tasks:
            self._tasks[bar] = self._bars.add_task(title, total=bar.total, detail=detail)
            self._bars.start()
        self._bars.update(self._tasks[bar], completed=bar.completed, total=bar.total, detail=detail)
        if bar.finished:
            task = next(task for task in self._bars.tasks if task.id == self._tasks[bar])
            self._bars.remove_task(self._tasks.pop(bar))
            if not self._tasks:
                self._bars.stop()
            if (seconds := task.elapsed or 0) >= 1:
                self._errors.print(
                    f"  {title}, {duration(seconds)}  {detail}".rstrip(), style="dim"
                )
