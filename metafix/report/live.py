"""Runs as they happen: progress on stderr, results on stdout."""

import os
import sys
from collections.abc import Sequence
from functools import partial
from typing import Self

from rich.prompt import Confirm, Prompt

from metafix.evidence.candidate import Answer, Candidate, Question
from metafix.privacy.secrets import Secrets
from metafix.project import find_root
from metafix.records import Activity, Event, ForTerminal, Notice, Result, Revision, Started, Version
from metafix.report import screen
from metafix.report.account import Label, account_of
from metafix.report.progress import ProgressDisplay
from metafix.report.terminal import describe_revision, show_account, show_batch
from metafix.source.diff import from_here
from metafix.text import one_line

SAID_ALREADY: tuple[Label, ...] = ("error", "warnings")  # on stderr, as they arose


def is_attended() -> bool:
    """Some CI runners give a job a terminal that nobody watches, and a background job cannot read one."""
    try:
        is_in_front = os.tcgetpgrp(sys.stdin.fileno()) == os.getpgrp()
    except (OSError, ValueError, AttributeError):
        return False
    return is_in_front and sys.stderr.isatty() and not os.environ.get("CI")


class LiveView:
    """Spinners under the lines on a terminal; only the lines in CI."""

    def __init__(self, tasks: Sequence[str], *, as_json: bool, dry_run: bool, interleaved: bool) -> None:
        self._out, self.err = screen.out(), screen.err()
        self._places = {task: f"[{n}/{len(tasks)}] " for n, task in enumerate(tasks, 1)}
        self._is_batch = len(tasks) != 1
        self._as_json, self._dry_run, self._interleaved = as_json, dry_run, interleaved
        self._progress = ProgressDisplay(self.err, len(tasks))
        self._said: set[object] = set()
        self._with_values: Result | None = None

    def __enter__(self) -> Self:
        self._progress.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._progress.stop()

    def __call__(self, task: str, event: Event) -> None:
        line = self.err.line
        place = (self._places[task] * self._is_batch, "dim")
        margin = place if self._interleaved else ""
        clock = (f"  {self._progress.elapsed:>5}  ", "dim")
        match event:
            case Activity():
                self._progress.working(task, event)
            case Started():
                line(place, (event.task, "bold"), (f"  run {event.run}", "dim"))
            case Version() if self._is_news((task, event.number, news := _news(event))):
                line(margin, clock, news)
            case Revision():
                line(margin, clock, (describe_revision(event), "magenta"))
            case Notice(text, is_warning) if self._is_news(text):
                line(margin if is_warning else "", ("warning: " * is_warning, "yellow"), text)
            case ForTerminal(result) if is_attended() and sys.stdout.isatty():
                self._with_values = result
            case Result():
                self._progress.finished(task)
                with self._progress.hidden():
                    self._show(event)

    def ask(self, question: Result | Revision) -> bool:
        with self._progress.hidden():
            if isinstance(question, Result):
                show_account(self.err, account_of(question).without("warnings", "repeat", "next"))
            else:
                self.err.line(describe_revision(question), *(f"\n  - {rule}" for rule in question.rules))
            prompt = "Write this patch?" if isinstance(question, Result) else "Use this guidance?"
            try:
                return Confirm.ask(prompt, console=self.err.console, default=False)
            except EOFError:
                return False

    def answer(self, question: Question, candidate: Candidate) -> Answer | None:
        mask = Secrets().mask
        results = {str(number): result for number, result in enumerate(question.results, 1)}
        with self._progress.hidden():
            self.err.line("\nThe tests do not say. What should this give?")
            self.err.line((f"  {one_line(mask(question.call.source), 600)}", "bold"))
            for key, text in [*zip(results, question.answers, strict=True), ("n", "something else")]:
                self.err.line(f"  {key}) {one_line(mask(text), 600)}")
            try:
                choices, console = [*results, "n", "skip"], self.err.console
                choice = Prompt.ask("Answer", console=console, choices=choices, default="skip")
            except EOFError:
                return None
        return None if choice == "skip" else Answer(question, results.get(choice), "user")

    def close(self, results: Sequence[Result], patch: bytes, seconds: float) -> None:
        """A dry run's patch comes once and whole, so that the output can go to `git apply`."""
        is_shown = bool(patch) and not self._as_json
        if self._is_batch:
            if is_shown and self._dry_run:
                self._print_patch(patch)
                self._out.line()
            show_batch(self.err if self._as_json else self._out, results, seconds)
        elif not self._as_json and (results[0].run or not results[0].error):
            self.err.line()
            account = account_of(self._with_values or results[0]).without(*SAID_ALREADY)
            show_account(self._out, account, partial(self._print_patch, patch) if is_shown else None)

    def _print_patch(self, patch: bytes) -> None:
        patch, advice = from_here(patch, find_root())
        if self._dry_run:
            if advice:
                self.err.warning(advice)
            self._out.patch(patch)
        else:  # it is there to be read, and often in a log
            text = patch.decode(errors="replace")
            masked = Secrets().mask(text)
            self._out.patch(patch if masked == text else masked.encode())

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
            show_account(self._out, account if result.written else account.without("patch"))
            self._out.line()

    def _is_news(self, item: object) -> bool:
        is_news = item not in self._said
        self._said.add(item)
        return is_news


def _news(version: Version) -> tuple[str, str]:
    """A line and its style."""
    passing = f"{version.scores.count(1):,} of {len(version.scores):,} pass"
    if not version.number:
        return passing, ""
    who = " and ".join(f"the {author}" for author in version.origin.authors)
    head = f"round {version.round}, version {version.number}, by {who}: "
    if version.objections or version.doubts:
        # The account has the rest.
        note = version.note.partition(". ")[0] if version.objections else "in doubt"
        return head + one_line(note, 110), "red" if version.objections else "yellow"
    if version.score is None:
        return head + one_line(version.note, 110), "dim"
    return (
        (head + passing, "green")
        if version.is_best
        else (f"{head}{passing}; {one_line(version.note, 90)}", "dim")
    )
