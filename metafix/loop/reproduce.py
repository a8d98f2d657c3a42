"""Finds the failing cases for a bug report: those that it names, or else a test that a model writes."""

import shlex
from collections.abc import Callable, Mapping
from contextlib import suppress

from metafix.ask.reproduce import TestWriter
from metafix.errors import NoCases, Unusable
from metafix.judge.judge import Judge
from metafix.model.client import Client
from metafix.privacy.files import Privacy
from metafix.records import Activity, Listener, Notice
from metafix.task import with_new_tests
from metafix.task.task import Task
from metafix.text import one_line

COMMANDS_SHOWN = 3
NEEDS_A_MODEL = "Only a model can write a test from words: set OPENAI_API_KEY, or OPENAI_BASE_URL."


class NotReproduced(Exception):
    def __init__(self, tried: list[str]) -> None:
        self.tried = tried


def reproduce(
    task: Task, client: Client | None, privacy: Privacy, judge_of: Callable[[Task], Judge], emit: Listener
) -> Judge:
    """Return a judge whose original fails as the task's report says. Raises NotReproduced."""
    assert task.issue
    privacy.secrets.learn(task.issue.text)
    tried = []
    if task.issue.has_start:
        try:
            return _failing(judge_of, task)
        except Unusable as error:
            tried.append(f"What was named does not show it: {error}.")
    for command in list(task.issue.commands())[:COMMANDS_SHOWN]:
        again = f"metafix run --issue {shlex.quote(task.options.issue or 'FILE')} -- {one_line(command, 300)}"
        emit(Notice(f"a command in the report was not run; if you trust it: {again}", is_warning=True))
    if not client:
        raise NotReproduced([*(tried or ["The report names none of the project's tests."]), NEEDS_A_MODEL])

    emit(Activity(f"asking {client.name} for a test that shows the bug"))
    writer = TestWriter(
        with_new_tests(task, {}), client, privacy, lambda text: emit(Notice(text, is_warning=True))
    )
    tests = writer.reproduce(lambda tests: _failing(judge_of, with_new_tests(task, tests, list(tests))))
    try:
        if tests:
            return _among_the_others(task, tests, judge_of, emit)
    except Unusable as error:
        writer.tried.append(f"The model's test fails alone, but among the project's others {error}.")
    raise NotReproduced([*tried, *dict.fromkeys(writer.tried)])


def _among_the_others(
    task: Task, tests: Mapping[str, bytes], judge_of: Callable[[Task], Judge], emit: Listener
) -> Judge:
    """Return a judge of the whole suite. The tests that pass show where the fault is, and what to keep."""
    files: list[str] = []
    with suppress(NoCases):
        judge = judge_of(with_new_tests(task, tests))
        if judge.original.failures:
            return judge
        judge.close()
        files = list(dict.fromkeys(each.file for each in judge.original.outcomes))
    if tests.keys().isdisjoint(files):
        emit(Notice(f"the project's settings leave {min(tests)} out of its suite", is_warning=True))
    return _failing(judge_of, with_new_tests(task, tests, [*files, *(tests.keys() - files)]))


def _failing(judge_of: Callable[[Task], Judge], task: Task) -> Judge:
    """Return the task's judge, or raise Unusable if it has nothing to repair."""
    try:
        judge = judge_of(task)
    except NoCases as error:
        raise Unusable(str(error).removeprefix(f"{task.label}: ").partition("; ")[0]) from None
    if not judge.original.failures:
        judge.close()
        aside = [f"{each.name} {each.cause}" for each in judge.set_aside]
        raise Unusable(one_line(aside[0], 400) if aside else "it passes on the present code")
    return judge
