"""Runs as they happen: progress on stderr, results on stdout."""

from collections.abc import Sequence
from typing import Self

from rich.prompt import Confirm

from metafix.privacy.secrets import Secrets
from metafix.project import find_root
from metafix.records import Activity, Event, Notice, Result, Revision, Started, Version
from metafix.report import screen
from metafix.report.progress import ProgressDisplay
from metafix.report.terminal import describe_revision, show_batch, show_result, version_parts
from metafix.source.diff import from_here
from metafix.text import counted


class LiveView:
    """Spinners under the lines on a terminal; only the lines in CI."""

    def __init__(self, tasks: Sequence[str], *, as_json: bool, dry_run: bool, interleaved: bool) -> None:
        self._out, self._err = screen.out(), screen.err()
        self._places = {task: f"[{n}/{len(tasks)}] " for n, task in enumerate(tasks, 1)}
        self._is_batch = len(tasks) != 1
        self._as_json, self._dry_run, self._interleaved = as_json, dry_run, interleaved
        self._progress = ProgressDisplay(self._err.console, len(tasks))
        self._said: set[object] = set()

    def __enter__(self) -> Self:
        self._progress.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._progress.stop()

    def __call__(self, task: str, event: Event) -> None:
        line = self._err.line
        place = (self._places[task] * self._is_batch, "dim")
        margin = place if self._interleaved else ""
        match event:
            case Activity(text):
                self._progress.working(task, text)
            case Started():
                line(place, (event.task, "bold"), f": run {event.run}, {counted(len(event.cases), 'case')}")
            case Version() if self._is_news((task, event.number, event.note)):
                round = f"round {event.round}" if event.round else ""
                line(margin, f"  {round:<9}", *version_parts(event))
            case Revision():
                line(margin, f"  round {event.round:<3}", (describe_revision(event), "magenta"))
            case Notice(text, is_warning) if self._is_news(text):
                line(margin if is_warning else "", ("warning: " * is_warning, "yellow"), text)
            case Result():
                self._progress.finished(task)
                with self._progress.hidden():
                    self._show(event)

    def ask(self, question: Result | Revision) -> bool:
        with self._progress.hidden():
            if isinstance(question, Result):
                self._err.diff(question.diff)
                show_result(self._err, question, with_advice=False)
            else:
                self._err.line(describe_revision(question), *(f"\n  - {rule}" for rule in question.rules))
            prompt = "Write this patch?" if isinstance(question, Result) else "Use this guidance?"
            try:
                return Confirm.ask(prompt, console=self._err.console, default=False)
            except EOFError:
                return False

    def close(self, results: Sequence[Result], patch: bytes, seconds: float) -> None:
        """A dry run's patch comes once and whole, so that the output can go to `git apply`."""
        if patch and not self._as_json and (self._dry_run or not self._is_batch):
            patch, advice = from_here(patch, find_root())
            if advice and self._dry_run:
                self._err.warning(advice)
            if self._dry_run:
                self._out.patch(patch)
            else:  # it is there to be read, and often in a log
                text = patch.decode(errors="replace")
                masked = Secrets().mask(text)
                self._out.patch(patch if masked == text else masked.encode())
            self._out.line()
        if self._is_batch:
            show_batch(self._err if self._as_json else self._out, results, seconds)
        elif not self._as_json and (results[0].run or not results[0].error):
            show_result(self._out, results[0])

    def _show(self, result: Result) -> None:
        for warning in filter(self._is_news, result.warnings):
            self._err.warning(warning)
        if result.error:
            is_named = not self._is_batch or result.error.startswith(result.task)
            self._err.error(result.error if is_named else f"{result.task}: {result.error}")
        if self._as_json:
            self._out.json(result.to_json())
        elif self._is_batch and result.run and (result.status != "passing" or result.set_aside):
            if result.written:
                self._out.diff(result.diff)
            show_result(self._out, result, with_advice=not (self._dry_run and result.exit_code == 0))
            self._out.line()

    def _is_news(self, item: object) -> bool:
        is_news = item not in self._said
        self._said.add(item)
        return is_news
