"""Finds cases that contradict one another, which no patch could meet."""

import ast
import builtins
from collections.abc import Mapping
from typing import Any

from metafix.errors import SetupError
from metafix.judge.suites.calls import CaseCall
from metafix.source.syntax import expression_of, unparse
from metafix.task.schema import Case
from metafix.task.task import Task
from metafix.worker.grading import holds, matches

MOST_COMPARED = 20  # earlier cases with the same input

Expectation = dict[str, Any]  # as `worker/grading.py` reads it


def refuse_contradictions(task: Task, calls: Mapping[str, CaseCall] | None = None) -> None:
    """Raise if two cases cannot both pass. A function's are compared only if their `calls` are given."""
    seen: dict[object, list[tuple[Case, Expectation]]] = {}
    for case in (*task.cases, *task.holdout):
        if calls and case.name in calls:
            given, expectation = _call_key(calls[case.name].call), calls[case.name].expectation
        elif task.target and task.target.kind != "function":
            given = repr((str(case.input), case.argv, case.stdin, sorted(case.files.items())))
            expectation = _text_expectation(case)
        else:
            continue
        for earlier, wanted in seen.setdefault(given, [])[:MOST_COMPARED]:
            is_excluded = _excludes(wanted, expectation) or _excludes(expectation, wanted)
            if is_excluded or _runs_differ(earlier, case):
                raise SetupError(
                    f"{task.places[case.name]}: '{case.name}' has the same input as '{earlier.name}' at "
                    f"{task.places[earlier.name]} but expects something else; correct or remove one of them"
                )
        seen[given].append((case, expectation))


def _call_key(call: str) -> str:
    tree = expression_of(call)
    for node in ast.walk(tree):
        if isinstance(node, ast.Call):
            node.keywords.sort(key=lambda keyword: keyword.arg or "")
    return unparse(tree)


def _text_expectation(case: Case) -> Expectation:
    text = str(case.expected) if case.has("expected") else case.stdout
    exact = {} if text is None else {"value": text.strip(), "strict": True, "tolerance": 0}
    return {"checks": case.each_check(), **exact}


def _runs_differ(one: Case, other: Case) -> bool:
    shared = one.output_files.keys() & other.output_files.keys()
    codes = {case.exit_code for case in (one, other) if case.has("exit_code")}
    return len(codes) > 1 or any(one.output_files[n].strip() != other.output_files[n].strip() for n in shared)


def _excludes(one: Expectation, other: Expectation) -> bool:
    """Return whether a result that meets `one` must fail `other`."""
    if "raises" in one:
        return "raises" not in other or _are_unrelated(one["raises"], other["raises"])
    checks = other.get("checks", ())
    if "value" not in one:
        wanted = [text for kind, text in one["checks"] if kind == "contains"]
        return any(kind == "excludes" and banned in text for kind, banned in checks for text in wanted)
    if "value" in other:
        values = one["value"], other["value"]
        strict, tolerance = one["strict"] and other["strict"], one["tolerance"] + other["tolerance"]
        return not (matches(*values, strict, tolerance) or matches(*values[::-1], strict, tolerance))
    # Any other value has several forms that a check could be meant for.
    return isinstance(one["value"], str) and not all(holds(one["value"], *check) for check in checks)


def _are_unrelated(*names: str) -> bool:
    """Return whether no error can be of both classes. The project's own may inherit from anything."""
    one, other = (getattr(builtins, name, None) for name in names)
    if not isinstance(one, type) or not isinstance(other, type):
        return False
    return not issubclass(one, other) and not issubclass(other, one)
