"""What a reviewer is told besides the patch: where, by whom, what was checked, how to repeat it."""

import ast
import shlex
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice

from metafix.ask.reply import blocks
from metafix.evidence.behaviour import as_yaml
from metafix.evidence.candidate import Candidate
from metafix.evidence.checker import Checker
from metafix.evidence.doubts.change import by_file
from metafix.judge.judge import Judge
from metafix.judge.locate import locate
from metafix.records import Place, Result, Started, Version
from metafix.source.definitions import Function, enclosing, is_docstring
from metafix.source.hunks import hunks
from metafix.task.task import Task
from metafix.text import one_line

MOST_PLACES, MOST_SUSPECTS = 10, 3
LONGEST_EXPLANATION = 600


def with_patch(result: Result, checker: Checker, candidate: Candidate, version: Version) -> Result:
    judge, changes, behaviour = checker.judge, candidate.changes, candidate.behaviour
    fixed = candidate.verdict.passing - judge.original.passing
    changed = [(hunk.path, hunk.start + 1) for hunk in hunks(judge.workspace, {}, changes)]
    return replace(
        result,
        places=_places(judge, changed)[:MOST_PLACES],
        found_by="model"
        if candidate.origin.has_model
        else "learned"
        if version.strategy == "learned"
        else "search",
        explanation=_explanation(version.reply),
        checks={
            "mended": len(fixed),
            "files": sum(
                each.file.endswith(".py") and not each.is_test
                for each in judge.original.outcomes
                if each.name in fixed
            ),
            "kept": len(judge.original.passing),
            "other_tests": judge.other_tests_passed(changes),
            "gates": checker.gates.enforced,
        },
        output=judge.output(changes),
        uncovered=list(candidate.uncovered or _never_run(checker, candidate)),
        behaviour={
            "tried": behaviour.tried,
            "changed": behaviour.changed,
            "mended": behaviour.mended,
            "examples": as_yaml(behaviour.examples),
        }
        if behaviour and behaviour.tried
        else None,
    )


def without_patch(result: Result, judge: Judge) -> Result:
    if not judge.original.failures or not judge.suite.can_trace:
        return result
    suspects = locate(judge.workspace, {}, judge.traced({}, judge.original))
    likeliest = [(each.path, each.line) for each in suspects if not is_docstring(each.definition.node)]
    return replace(result, places=_places(judge, likeliest[:MOST_PLACES])[:MOST_SUSPECTS])


def repeat_command(task: Task, started: Started, model: str | None) -> str:
    """From the project's root, with the flags that bear on which patch is found."""
    options = task.options
    values = {
        "--model": [model],
        "--hint": options.hint,
        "--since": [options.since],
        "--env": options.env,
    }
    words = [word for flag, given in values.items() for value in given if value for word in (flag, value)]
    switches = ("no_model", "no_search", "no_sandbox", "guess")
    words += [f"--{name.replace('_', '-')}" for name in switches if getattr(options, name)]
    if task.command:
        move = f"cd {shlex.quote(started.folder)} && " * (started.folder != ".")
        return f"{move}{shlex.join(['metafix', 'run', *words])} -- {task.command.text}"
    return shlex.join(
        ["metafix", "run", *words, *(["--", *started.command] if started.command else started.paths)]
    )


def _never_run(checker: Checker, candidate: Candidate) -> Iterator[str]:
    """A rename is carried to every use and never minimised, so only coverage shows which are untested."""
    patch = checker.patch(candidate)
    traces = [each.trace for each in patch.traced if each.trace] if candidate.is_indivisible else []
    for change in by_file(patch.judge.workspace, patch.changes) if len(traces) == len(patch.fixed) else ():
        ran = {line for trace in traces for line in trace.lines.get(change.path, ())}
        for found in change.new.definitions:
            if isinstance(found.node, Function) and ran.isdisjoint(
                range(found.node.body[0].lineno, found.last_line + 1)
            ):
                lines = (n for n in sorted(change.old.lines) if _name_at(change.old.text, n) == found.name)
                yield from (f"{change.path}:{line}" for line in islice(lines, 1))


def _name_at(text: str, line: int) -> str:
    return found.name if (found := enclosing(text, line)) else ""


def _places(judge: Judge, lines: Iterable[tuple[str, int]]) -> list[Place]:
    """One for each definition. An import is only there for the sake of some other line."""
    places: dict[tuple[str, str], Place] = {}
    imports: list[Place] = []
    for path, line in lines:
        found = enclosing(judge.workspace.files[path].text, line) if path.endswith(".py") else None
        place = Place(path=path, line=line, name=found.name if found else "")
        if not found or isinstance(found.node, ast.Import | ast.ImportFrom):
            imports.append(place)
        else:
            places.setdefault((path, found.name), place)
    return list(places.values()) or imports


def _explanation(reply: str) -> str:
    """What the model said before its patch. A last sentence that only introduces the code is left out."""
    said = next((block.prose for block in blocks(reply) if block.language != "probe"), "")
    said = " ".join(said.rpartition("</think>")[2].split())
    return one_line(said[: said.rfind(". ") + 1] if said.endswith(":") else said, LONGEST_EXPLANATION)
