"""Keeps the sandbox from changing a verdict, by asking how a case ends in the open view.

A run in the open view reads what the user's own pytest reads, secrets included. So its outcomes are compared
here, and only a pass or a failure goes further.
"""

import re
from collections.abc import Collection, Sequence
from pathlib import Path, PurePosixPath

from metafix import project
from metafix.judge.causes import Causes
from metafix.judge.verdict import Outcome
from metafix.records import SetAside
from metafix.sandbox.refusals import LEAVE_THE_SANDBOX
from metafix.worker.messages import Need, RunFault

FAILS_OUTSIDE = "fails with the files and variables that the sandbox withholds"


def blind(outcome: Outcome, causes: Causes) -> Outcome:
    """Return an outcome of the open view without its texts and values. One that was refused is unknown."""
    fault = outcome.fault and RunFault(outcome.fault.kind, FAILS_OUTSIDE)
    if not outcome.passed and causes.refusal(outcome):
        fault = RunFault("unrun", "needs something that the sandbox blocks")
    actual = "passes" if outcome.passed else fault.text if fault else FAILS_OUTSIDE
    return Outcome(
        outcome.name,
        outcome.score,
        actual=actual,
        file=outcome.file,
        is_test=outcome.is_test,
        fault=fault,
        skipped=outcome.skipped,
        seconds=outcome.seconds,
    )


def changed_by_sandbox(
    inside: Outcome, outside: Outcome, needs: Sequence[Need], causes: Causes, is_on: bool
) -> SetAside | None:
    """Return why a case that does not pass inside says nothing about the code, if it does not.

    `needs` are what it asked for inside. With the sandbox off, only variables were kept from it there.
    """
    name, variables = inside.name, [need.what for need in needs if need.kind == "variable"]
    cause, remedy = (
        "needs a file or variable that the sandbox withholds",
        f"use --env NAME, or {LEAVE_THE_SANDBOX}",
    )
    if variables:
        cause, remedy = f"needs the withheld variable {variables[0]}", causes.how_to_pass(variables[0])
    blocked = causes.first_refusal(needs) if is_on else None
    if outside.passed:
        return SetAside(name, *(blocked or (cause, remedy)))
    if blocked:
        return SetAside(name, *blocked, not_run=True)
    if causes.refusal(outside):
        if is_on:
            cause = f"{cause}, and then something that it blocks"
        return SetAside(name, cause, remedy, not_run=True) if is_on or variables else None
    if outside.skipped:
        return None if inside.skipped else SetAside(name, cause, remedy)
    if inside.skipped or (not inside.fault and not outside.fault and _ending(inside) != _ending(outside)):
        return SetAside(name, f"{cause}, and fails with it too", remedy, keeps_pytest_red=True)
    return None


def fails_only_outside(name: str) -> SetAside:
    cause = f"passes in the sandbox, and {FAILS_OUTSIDE}"
    return SetAside(name, cause, f"use --env NAME, or {LEAVE_THE_SANDBOX}", keeps_pytest_red=True)


def _ending(outcome: Outcome) -> object:
    """Return where and how a case failed. Messages are left out, since they vary from run to run."""
    return outcome.score, outcome.error and outcome.error.classes[0], outcome.frames, outcome.test_line


def may_reach(root: Path, tree: Path, tests: Collection[str], changed: Collection[str]) -> set[str]:
    """Return those of `tests` that may run a changed file, given by its path from `root`.

    A file is taken to run whatever it mentions, by the name of a module or of a folder around it. That covers
    imports, plugins that are found by name, and commands.
    """
    files = {project.relative(path, root): path for path in project.walk(tree) if path.suffix == ".py"}
    words = {name: _words(path) for name, path in files.items()}
    reaching, pending = set(changed), list(changed)
    while pending:
        path = PurePosixPath(pending.pop())
        is_test = project.is_test_or_setup(root / path, tree)
        names = {path.stem} if is_test else {path.stem, *path.parent.parts}
        for other, mentioned in words.items():
            is_below = path.name == "conftest.py" and PurePosixPath(other).is_relative_to(path.parent)
            if other not in reaching and (is_below or not names.isdisjoint(mentioned)):
                reaching.add(other)
                pending.append(other)
    return {test for test in tests if (file := test.partition("::")[0]) in reaching or file not in files}


def _words(path: Path) -> set[str]:
    try:
        return set(re.findall(r"\w+", path.read_text(errors="replace")))
    except OSError:
        return set()
