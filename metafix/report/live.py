"""Shows runs as they happen: progress on stderr, results on stdout."""

import logging
import os
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from typing import Self

from metafix.model.endpoint import without_key
from metafix.privacy.files import mask_for_any_task
from metafix.project import find_root
from metafix.records import Activity, Event, ForTerminal, Notice, Result, Revision, Started, Version
from metafix.report import STYLES
from metafix.report.account import account_of, money, scores, spend, status_of, tally, why_not_met
from metafix.report.documents import Report
from metafix.report.history import describe_revision
from metafix.report.screen import Screen, err, inert, out
from metafix.source.diff import from_here
from metafix.text import counted, one_line

LOG_SECONDS, LONGEST_LINE = 10.0, 600
SAID_ALREADY = ("error", "warnings")  # on stderr, as they arose


def is_attended() -> bool:
    """Return whether someone can answer. A CI job may have a terminal, and a background job cannot read."""
    try:
        is_in_front = os.tcgetpgrp(sys.stdin.fileno()) == os.getpgrp()
    except (OSError, ValueError, AttributeError):
        return False
    return is_in_front and sys.stderr.isatty() and not os.environ.get("CI")


class LiveView:
    """The listener of a batch, which also asks its questions."""

    def __init__(self, tasks: Sequence[str], *, as_json: bool, dry_run: bool, interleaved: bool) -> None:
        self._out, self.err = out(), err()
        self._places = {task: f"[{n}/{len(tasks)}] " for n, task in enumerate(tasks, 1)}
        self._is_batch = len(tasks) != 1
        self._as_json, self._dry_run, self._interleaved = as_json, dry_run, interleaved
        self._progress = _Progress(self.err, len(tasks))
        self._said: set[object] = set()
        self._with_values: Result | None = None
        self._offered: dict[str | None, bool] = {}  # what the user said to the suggestion of each run

    def __enter__(self) -> Self:
        self._progress.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._progress.stop()

    def __call__(self, task: str, event: Event) -> None:
        line = self.err.line
        place = (self._places[task] if self._is_batch else "", "dim")
        margin = place if self._interleaved else ""
        clock = (f"  {self._progress.elapsed:>5}  ", "dim")
        match event:
            case Activity():
                self._progress.activities[task] = event
            case Started():
                line(place, (event.task, "bold"), (f"  run {event.run}", "dim"))
            case Version() if self._is_news((task, event.number, _news(event))):
                line(margin, clock, (_news(event), STYLES.get(event.fate, "")))
            case Revision():
                line(margin, clock, (describe_revision(event), "magenta"))
            case Notice(text, is_warning) if self._is_news(text):
                line(margin if is_warning else "", ("warning: " if is_warning else "", "yellow"), text)
            case ForTerminal(result) if is_attended() and sys.stdout.isatty():
                self._with_values = result
            case Result():
                self._progress.finished(task)
                with self._progress.hidden():
                    self._show(event)

    def ask(self, question: Result | Revision) -> bool:
        if isinstance(question, Result) and self._offered.get(question.run):
            return True
        with self._progress.hidden():
            if isinstance(question, Result):
                self.err.account(account_of(question).without("warnings", "repeat", "next"))
            else:
                self.err.line(describe_revision(question), *(f"\n  - {rule}" for rule in question.rules))
            prompt = "Write this patch?" if isinstance(question, Result) else "Use this guidance?"
            return self.err.confirm(prompt)

    def offer(self, result: Result) -> bool:
        """Show a suggestion with the results that it changes, and ask once whether to write it."""
        account = account_of(result).only("patch", "suggestion", "output", "not checked", "doubts")
        with self._progress.hidden():
            self.err.line()
            self.err.account(account)
            self._offered[result.run] = self.err.confirm("Write it all the same?")
        return self._offered[result.run]

    def close(self, report: Report) -> None:
        """Show how the batch ended. A dry run's patch comes once and whole, so that it can be piped."""
        results, patch = report.results, report.patch
        is_shown = bool(patch) and not self._as_json
        if self._is_batch:
            if is_shown and self._dry_run:
                self._print_patch(patch)
                self._out.line()
            screen = self.err if self._as_json else self._out
            screen.table([status_of(each), scores(each), each.task, why_not_met(each)] for each in results)
            screen.line((tally(results), "bold"), f"; {spend(results, report.seconds)}")
        elif not self._as_json and (results[0].run or not results[0].error):
            self.err.line()
            result = self._with_values or results[0]
            if not self._dry_run:  # it is there to be read, and often in a log, so it is the masked one
                patch = result.diff.encode(errors="replace")
            account = report.tell(result).without(*SAID_ALREADY)
            self._out.account(account, partial(self._print_patch, patch) if is_shown else None)

    def _print_patch(self, patch: bytes) -> None:
        patch, advice = from_here(patch, find_root())
        if advice and self._dry_run:
            self.err.warning(advice)
        self._out.patch(patch)

    def _show(self, result: Result) -> None:
        for warning in filter(self._is_news, result.warnings):
            self.err.warning(warning)
        if result.error:
            is_named = not self._is_batch or result.error.startswith(result.task)
            self.err.error(result.error if is_named else f"{result.task}: {result.error}")
        if self._as_json:
            self._out.json(result.to_json())
        elif self._is_batch and result.run and (result.status != "passing" or result.set_aside):
            account = account_of(result).without(*SAID_ALREADY)
            self._out.account(account if result.written else account.without("patch"))
            self._out.line()

    def _is_news(self, item: object) -> bool:
        is_news = item not in self._said
        self._said.add(item)
        return is_news


def _news(version: Version) -> str:
    """Return one line on what became of a version. The account has the rest."""
    passing = "{passed:,} of {total:,} pass".format(**version.tally) if version.tally else ""
    if not version.number:
        return passing
    if version.objections or version.score is None:
        fate = one_line(version.note.partition(". ")[0], 110)
    elif version.doubts:
        fate = "in doubt"
    else:
        fate = passing if version.is_best else f"{passing}; {one_line(version.note, 90)}"
    who = " and ".join(f"the {author}" for author in version.origin.authors)
    return f"round {version.round}, version {version.number}, by {who}: {fate}"


class _Progress:
    """What each running task is doing: spinners on a terminal, and now and then a plain line in a log."""

    def __init__(self, screen: Screen, total: int) -> None:
        self._screen, self._total, self._done = screen, total, 0
        self.activities: dict[str, Activity] = {}
        self._started, self._showing = time.monotonic(), ExitStack()

    @property
    def elapsed(self) -> str:
        return "{}:{:02}".format(*divmod(int(time.monotonic() - self._started), 60))

    def start(self) -> None:
        if sys.stderr.isatty() and not self._screen.console.is_dumb_terminal:  # whatever FORCE_COLOR says
            self._showing.enter_context(self._spinners())
        else:
            stopped = threading.Event()
            threading.Thread(target=self._log, args=[stopped], daemon=True).start()
            self._showing.callback(stopped.set)

    def stop(self) -> None:
        self._showing.close()

    @contextmanager
    def hidden(self) -> Iterator[None]:
        self.stop()
        yield
        self.start()

    def finished(self, task: str) -> None:
        self.activities.pop(task, None)
        self._done += 1

    def _lines(self) -> Iterator[str]:
        for task, activity in list(self.activities.items()):
            effort = activity.effort()
            parts = [f"{task}: {activity.text}" if self._total > 1 else activity.text]
            if effort.tried:
                parts.append(f"{counted(effort.tried, 'change')} tried")
            if effort.calls:
                parts += [counted(effort.calls, "model call"), money(effort.cost)]
            yield f"{self.elapsed:>5}  {one_line(', '.join(parts), 200)}"

    def _log(self, stopped: threading.Event) -> None:
        while not stopped.wait(LOG_SECONDS):
            for line in self._lines():
                self._screen.line(f"  {line}")

    def _spinners(self) -> AbstractContextManager[object]:
        """Return a new display, since a restarted one erases as many lines as it last drew."""
        from rich.live import Live
        from rich.spinner import Spinner
        from rich.text import Text

        spinner = Spinner("dots")

        def drawn() -> Text:
            rows = [f"{spinner.render(time.monotonic())} {inert(line)}" for line in self._lines()]
            if self._total > 1:
                rows.append(f"{self._done:,} of {self._total:,} tasks done")
            return Text("\n".join(rows), no_wrap=True, overflow="ellipsis")

        # If it redirected stdout, the results would go to this console.
        return Live(
            get_renderable=drawn,
            console=self._screen.console,
            transient=True,
            refresh_per_second=8,
            redirect_stdout=False,
            redirect_stderr=False,
        )


class _Handler(logging.Handler):
    def __init__(self, screen: Screen) -> None:
        super().__init__()
        self._screen, self._last = screen, ""

    def emit(self, record: logging.LogRecord) -> None:
        # Masked before it is cut, since half of a secret would not be recognised.
        text = one_line(mask_for_any_task(without_key(record.getMessage())), LONGEST_LINE)
        package = record.name.removeprefix("metafix.").partition(".")[0]
        if text != self._last:
            self._screen.line((f"{record.relativeCreated / 1000:6.1f} s  {package}: ", "dim"), text)
        self._last = text


@contextmanager
def showing_log(is_verbose: bool, screen: Screen) -> Iterator[None]:
    """Print the log on `screen`. Pass the one that draws the progress line, so that both stay whole."""
    logger, handler = logging.getLogger("metafix"), _Handler(screen)
    level = logger.level
    if is_verbose:
        logger.addHandler(handler)
        logger.setLevel(logging.DEBUG)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
