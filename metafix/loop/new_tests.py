"""Tests for what a repair has settled, in a new file or among the task's cases. No test is ever changed."""

import ast
import builtins
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import Any

from metafix.checks.analysis import Analysis
from metafix.checks.candidate import Candidate
from metafix.checks.change import callee
from metafix.checks.checker import Checker
from metafix.checks.derive import canonical
from metafix.errors import SetupError
from metafix.loop.expectations import expectation
from metafix.privacy.secrets import Secrets
from metafix.source.definitions import is_python, parse
from metafix.source.diff import NO_FILE
from metafix.source.files import write_if_unchanged
from metafix.source.syntax import expression_of
from metafix.worker.messages import CallExpr, ItemResult
from metafix.worker.values import render

MOST_FIXED, MOST_TRIED, LONGEST = 3, 30, 400
_IMPORTS = {
    "datetime": "import datetime",
    "Decimal": "from decimal import Decimal",
    "Fraction": "from fractions import Fraction",
}
_STRING = re.compile(r"""(?P<old>'(?:[^'\\]|\\.)*')|"(?:[^"\\]|\\.)*\"""")


@dataclass(frozen=True)
class Pinned:
    """A call, and the result that a new test expects of it."""

    call: CallExpr
    result: ItemResult[Any]

    @property
    def error(self) -> str:
        return self.result.error.classes[0] if self.result.error else ""

    @property
    def value(self) -> str:
        return render(self.result.value)

    @property
    def function(self) -> str:
        return callee(expression_of(self.call.source)).strip("_").lower() or "call"

    @property
    def names(self) -> set[str]:
        """Return the names that a test must import."""
        tree = parse(f"{self.call.source}\n{self.error or self.value}")
        return {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)} - vars(builtins).keys()


@dataclass(frozen=True)
class Draft:
    """A file of tests that is ready to be written with the patch."""

    path: Path
    before: bytes  # NO_FILE for a new file
    after: bytes | None  # None if there is nothing to test
    why_none: str = "the patch changes no call that could be written down, besides the cases"

    def write(self) -> Path:
        if not self.after:
            raise SetupError(self.why_none)
        try:
            write_if_unchanged({self.path: self.after}, {self.path: self.before})
        except OSError as error:
            raise SetupError(f"{self.path.name}: {error.strerror}") from None
        return self.path


def drafted(checker: Checker, candidate: Candidate) -> Draft:
    """Return tests of calls that the candidate has fixed."""
    analysis, privacy = checker.analysis(candidate), checker.privacy
    if closed := next(iter(privacy.closed_inputs), None):
        return Draft(
            analysis.task.folder, NO_FILE, None, f"it might quote {closed}, which may not be published"
        )
    task, tests = analysis.task, _pinned(analysis, privacy.secrets)
    if task.file and analysis.judge.calls:
        own = [test for test in tests if task.target and task.root / test.call.path == task.target.path]
        saved = task.file.read_bytes()
        return Draft(task.file, saved, _with_cases(saved, own) if own else None)
    if not tests:
        return Draft(task.folder, NO_FILE, None)
    files = (task.root / name.partition("::")[0] for name in analysis.fixed)
    sibling = next((file for file in files if file.is_file() and file not in task.edit), None)
    folder = sibling.parent if sibling else (task.root / tests[0].call.path).parent
    stem = f"{tests[0].call.module.rpartition('.')[2].strip('_')}_repair"
    form = "{}_test.py" if sibling and sibling.name.endswith("_test.py") else "test_{}.py"
    paths = (folder / form.format(_numbered(stem, number)) for number in count(1))
    sample = sibling.read_text(encoding="utf-8", errors="replace") if sibling else ""
    return Draft(next(path for path in paths if not path.exists()), NO_FILE, _module(tests, sample).encode())


def _pinned(analysis: Analysis, secrets: Secrets) -> list[Pinned]:
    """Return tests that pass with the patch, fail without it, and hold no secret."""
    differential, judge = analysis.differential, analysis.judge
    if not differential.may_run:
        return []
    cases = {canonical(each.call) for each in judge.case_calls.values()}
    changed = {home.short_name for change in analysis.changes for home in change.new.definitions}
    recorded = (each.call for outcome in analysis.traced for each in outcome.recorded)
    made = [call for call in recorded if canonical(call.source) not in cases]
    made.sort(key=lambda call: callee(expression_of(call.source)) not in changed)
    # Where the cases are the calls themselves, their nearest neighbours stand in.
    near = [call for call, _, now in analysis.changed if now.returned and call.case in analysis.fixed]
    calls = (_short(made) or _short(near))[:MOST_TRIED]
    before, after = (differential.evaluate(version, calls) for version in ({}, analysis.patch))
    tests = [
        Pinned(*pair[::2]) for pair in zip(calls, before, after, strict=True) if not differential.agree(pair)
    ]
    tests = [test for test in tests if not test.result.fault and len(test.value) <= LONGEST]
    tests = [test for test in tests if not secrets.are_in(f"{test.call.source}\n{test.value}")]
    if judge.calls:
        tests = [test for test in tests if expectation(test.result)]
    else:
        tests = [test for test in tests if is_python(test.value)]
        checks = [replace(t.call, source=t.error or f"{t.call.source} == {t.value}") for t in tests]
        holding = zip(tests, differential.evaluate(analysis.patch, checks), strict=True)
        tests = [test for test, check in holding if check.value is True or (test.error and check.returned)]
    return tests[:MOST_FIXED]


def _short(calls: Sequence[CallExpr]) -> list[CallExpr]:
    return list(
        {c.source: c for c in calls if not c.objects and not c.file and len(c.source) <= LONGEST}.values()
    )


def _with_cases(saved: bytes, tests: Sequence[Pinned]) -> bytes | None:
    """Return a task file with the tests at the end of its cases, and all else as it was typed."""
    import yaml  # slow to load

    text = saved.decode(errors="surrogateescape")
    try:
        [cases] = (value for key, value in getattr(yaml.compose(text), "value", ()) if key.value == "cases")
    except (yaml.YAMLError, ValueError):
        return None
    last = cases.value[-1]
    entries = [
        [f"call: {json.dumps(test.call.source, ensure_ascii=False)}", expectation(test.result)]
        for test in tests
    ]
    if cases.flow_style:
        at, new = last.end_mark.index, "".join(f", {{{', '.join(entry)}}}" for entry in entries)
    else:
        while isinstance(last, yaml.CollectionNode) and not last.flow_style:  # it ends with its last value
            last = last.value[-1][1] if isinstance(last, yaml.MappingNode) else last.value[-1]
        end = max(last.end_mark.index, cases.value[-1].start_mark.index)
        at = len(text[:end].rstrip())
        at += len(re.split(r"\r?\n", text[at:], maxsplit=1)[0])
        margin = ("\r\n" if "\r\n" in text else "\n") + " " * cases.start_mark.column
        new = "".join(f"{margin}- {call}{margin}  {expected}" for call, expected in entries)
    changed = text[:at] + new + text[at:]
    return changed.encode(errors="surrogateescape") if _only_adds(text, changed, len(tests)) else None


def _only_adds(before: str, after: str, number: int) -> bool:
    """Return whether only `number` cases were added. An alias, for one, does not end where it seems to."""
    import yaml

    try:
        old, new = (yaml.load(text, yaml.BaseLoader) for text in (before, after))
    except yaml.YAMLError:
        return False
    return bool(old == {**new, "cases": new["cases"][:-number]})


def _module(tests: Sequence[Pinned], sample: str) -> str:
    """Return a module of tests in the style of `sample`, which is the text of one of the project's."""
    is_unittest = "TestCase" in sample
    functions, names = [], dict[str, int]()
    for test in tests:
        names[test.function] = names.get(test.function, 0) + 1
        name = _numbered(f"test_{test.function}", names[test.function])
        body = "".join(f"\n    {line}" for line in _body(test, is_unittest))
        functions.append(f"def {name}({'self' if is_unittest else ''}):{body}\n")
    if is_unittest:
        methods = re.sub(r"(?m)^(?=.)", "    ", "\n".join(functions))
        functions = [f"class RepairTest(unittest.TestCase):\n{methods}"]
    text = "\n\n".join([_imports(tests, is_unittest), *functions])
    return _STRING.sub(_double_quoted, text) if sample.count('"') >= sample.count("'") else text


def _numbered(name: str, number: int) -> str:
    return f"{name}_{number}" if number > 1 else name


def _body(test: Pinned, is_unittest: bool) -> list[str]:
    call = test.call.source
    if test.error:
        return [
            f"with {'self.assertRaises' if is_unittest else 'pytest.raises'}({test.error}):",
            f"    {call}",
        ]
    if is_unittest:
        return [f"self.assertEqual({call}, {test.value})"]
    return [f"assert {call} {'is' if test.value in ('None', 'True', 'False') else '=='} {test.value}"]


def _imports(tests: Sequence[Pinned], is_unittest: bool) -> str:
    standard, own = {"import unittest"} if is_unittest else set(), dict[str, set[str]]()
    for test in tests:
        for name in test.names:
            if name in _IMPORTS:
                standard.add(_IMPORTS[name])
            else:
                own.setdefault(test.call.module, set()).add(name)
    groups = [
        sorted(standard, key=lambda line: (line.startswith("from"), line)),
        ["import pytest"] if not is_unittest and any(test.error for test in tests) else [],
        [f"from {module} import {', '.join(sorted(names))}" for module, names in sorted(own.items())],
    ]
    return "\n".join("".join(f"{line}\n" for line in group) for group in groups if group)


def _double_quoted(match: re.Match[str]) -> str:
    if not match["old"] or '"' in match[0] or "'" in ast.literal_eval(match[0]):
        return match[0]
    return f'"{match[0][1:-1]}"'
