"""The moving part of a terminal: a spinner for each running task, and a bar for a batch."""

from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console, Group
from rich.live import Live
from rich.progress import BarColumn, Progress, SpinnerColumn, TaskID, TextColumn, TimeElapsedColumn
from rich.table import Column

from metafix.report.screen import inert
from metafix.text import one_line


class ProgressDisplay:
    """Draws nothing unless the console is a real terminal, whatever FORCE_COLOR says."""

    def __init__(self, console: Console, total: int) -> None:
        text = TextColumn("{task.description}", markup=False, table_column=Column(no_wrap=True))
        self._spinners = Progress(SpinnerColumn(), text, console=console)
        self._bar = Progress(BarColumn(), text, TimeElapsedColumn(), console=console)
        self._batch = self._bar.add_task(f"0 of {total:,} tasks", total=total, visible=total > 1)
        self._total, self._done = total, 0
        self._spinning: dict[str, TaskID] = {}
        self._console = console
        self._live: Live | None = None

    def start(self) -> None:
        if self._console.file.isatty() and not self._console.is_dumb_terminal:
            # A new one, since a restarted Live erases as many lines as it last drew. It must not
            # redirect stdout, or the results would go to this console.
            self._live = Live(
                Group(self._spinners, self._bar),
                console=self._console,
                transient=True,
                redirect_stdout=False,
                redirect_stderr=False,
            )
            self._live.start(refresh=True)

    def stop(self) -> None:
        if self._live:
            self._live.stop()

    @contextmanager
    def hidden(self) -> Iterator[None]:
        self.stop()
        yield
        self.start()

    def working(self, task: str, activity: str) -> None:
        if task not in self._spinning:
            self._spinning[task] = self._spinners.add_task("")
        text = f"{task}: {activity}" if self._total > 1 else activity
        self._spinners.update(self._spinning[task], description=inert(one_line(text, 200)))

    def finished(self, task: str) -> None:
        if task in self._spinning:
            self._spinners.remove_task(self._spinning.pop(task))
        self._done += 1
        text = f"{self._done:,} of {self._total:,} tasks"
        self._bar.update(self._batch, completed=self._done, description=text)
