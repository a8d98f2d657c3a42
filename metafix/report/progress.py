"""What each running task is doing: spinners on a terminal, and now and then a plain line in a log."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.spinner import Spinner
from rich.table import Table
from rich.text import Text

from metafix.records import Activity
from metafix.report import summary
from metafix.report.screen import Screen, inert
from metafix.text import counted, one_line

LOG_SECONDS = 10.0


class ProgressDisplay:
    """Draws nothing unless the console is a real terminal, whatever FORCE_COLOR says."""

    def __init__(self, screen: Screen, total: int) -> None:
        self._screen, self._total, self._done = screen, total, 0
        self._activities: dict[str, Activity] = {}
        self._started, self._spinner = time.monotonic(), Spinner("dots", style="green")
        self._live: Live | None = None
        self._stopped = threading.Event()

    @property
    def elapsed(self) -> str:
        return "{}:{:02}".format(*divmod(int(time.monotonic() - self._started), 60))

    def start(self) -> None:
        console = self._screen.console
        if console.file.isatty() and not console.is_dumb_terminal:
            # A new one, since a restarted Live erases as many lines as it last drew. It must not
            # redirect stdout, or the results would go to this console.
            self._live = Live(
                get_renderable=self._drawn,
                console=console,
                transient=True,
                refresh_per_second=8,
                redirect_stdout=False,
                redirect_stderr=False,
            )
            self._live.start(refresh=True)
        else:
            self._stopped = threading.Event()
            threading.Thread(target=self._log, args=[self._stopped], daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()
        if self._live:
            self._live.stop()

    @contextmanager
    def hidden(self) -> Iterator[None]:
        self.stop()
        yield
        self.start()

    def working(self, task: str, activity: Activity) -> None:
        self._activities[task] = activity

    def finished(self, task: str) -> None:
        self._activities.pop(task, None)
        self._done += 1

    def _lines(self) -> Iterator[str]:
        for task, activity in list(self._activities.items()):
            effort = activity.effort()
            parts = [f"{task}: {activity.text}" if self._total > 1 else activity.text]
            parts += [f"{counted(effort.tried, 'change')} tried"] * bool(effort.tried)
            parts += [counted(effort.calls, "model call"), summary.money(effort.cost)] * bool(effort.calls)
            yield f"{self.elapsed:>5}  {one_line(', '.join(parts), 200)}"

    def _log(self, stopped: threading.Event) -> None:
        while not stopped.wait(LOG_SECONDS):
            for line in self._lines():
                self._screen.line(f"  {line}")

    def _drawn(self) -> RenderableType:
        spinner, now = self._spinner, time.monotonic()
        rows: list[RenderableType] = [
            Text.assemble(spinner.render(now), " ", inert(line), no_wrap=True, overflow="ellipsis")  # type: ignore[arg-type]
            for line in self._lines()
        ]
        if self._total > 1:
            bar = Table.grid(padding=(0, 1))
            bar.add_row(ProgressBar(self._total, self._done, 30), f"{self._done:,} of {self._total:,} tasks")
            rows.append(bar)
        return Group(*rows)
