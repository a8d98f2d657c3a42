"""Tests for what a repair has settled, in a new file or among the task's cases. No test is ever changed."""

import ast
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import yaml

from metafix.errors import SetupError
from metafix.evidence.candidate import Answer
from metafix.evidence.guards.patch import JudgedPatch
from metafix.evidence.pinning import Pinned, pinned
from metafix.privacy.files import Privacy
from metafix.source.diff import NO_FILE
from metafix.source.safe_write import write_if_unchanged

_IMPORTS = {
    "datetime": "import datetime",
    "Decimal": "from decimal import Decimal",
    "Fraction": "from fractions import Fraction",
}
_STRING = re.compile(r"""(?P<old>'(?:[^'\\]|\\.)*')|"(?:[^"\\]|\\.)*\"""")


@dataclass(frozen=True)
class Draft:
    path: Path
    before: bytes | None  # None for a new file
    after: bytes | None  # None if there is nothing to test
    why_none: str = "the patch changes no call that could be written down, besides the cases"

    def write(self) -> Path:
        if not self.after:
            raise SetupError(self.why_none)
        try:
            write_if_unchanged(
                {self.path: self.after}, {self.path: NO_FILE if self.before is None else self.before}
            )
        except OSError as error:
            raise SetupError(f"{self.path.name}: {error.strerror}") from None
        return self.path


def drafted(patch: JudgedPatch, answers: Sequence[Answer], privacy: Privacy) -> Draft:
    if closed := next(iter(privacy.closed_inputs), None):
        return Draft(patch.task.folder, None, None, f"it might quote {closed}, which may not be published")
    task, tests = patch.task, pinned(patch, answers, privacy.secrets)
    if task.file and patch.judge.calls:
        own = [test for test in tests if task.target and task.root / test.call.path == task.target.path]
        saved = task.file.read_bytes()
        return Draft(task.file, saved, _with_cases(saved, own) if own else None)
    if not tests:
        return Draft(task.folder, None, None)
    files = (task.root / name.partition("::")[0] for name in patch.fixed)
    sibling = next((file for file in files if file.is_file() and file not in task.edit), None)
    folder = sibling.parent if sibling else (task.root / tests[0].call.path).parent
    stem = f"{tests[0].call.module.rpartition('.')[2].strip('_')}_repair"
    form = "{}_test.py" if sibling and sibling.name.endswith("_test.py") else "test_{}.py"
    paths = (folder / form.format(stem + f"_{number}" * (number > 1)) for number in count(1))
    model = sibling.read_text(encoding="utf-8", errors="replace") if sibling else ""
    return Draft(next(path for path in paths if not path.exists()), None, _module(tests, model).encode())


def _with_cases(saved: bytes, tests: Sequence[Pinned]) -> bytes | None:
    """Everything else in the file stays as it was typed."""
    text = saved.decode(errors="surrogateescape")
    try:
        [cases] = (value for key, value in getattr(yaml.compose(text), "value", ()) if key.value == "cases")
    except (yaml.YAMLError, ValueError):
        return None
    last = cases.value[-1]
    entries = [
        [f"call: {json.dumps(test.call.source, ensure_ascii=False)}", test.expectation] for test in tests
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
        new = "".join(f"{margin}- {call}{margin}  {expectation}" for call, expectation in entries)
    changed = text[:at] + new + text[at:]
    return changed.encode(errors="surrogateescape") if _only_adds(text, changed, len(tests)) else None


def _only_adds(before: str, after: str, number: int) -> bool:
    """An alias, for one, ends somewhere else than it seems to."""
    try:
        old, new = (yaml.load(text, yaml.BaseLoader) for text in (before, after))
    except yaml.YAMLError:
        return False
    return bool(old == {**new, "cases": new["cases"][:-number]})


def _module(tests: Sequence[Pinned], model: str) -> str:
    """In the style of `model`, the text of a test file of the project."""
    is_unittest = "TestCase" in model
    functions, names = [], dict[str, int]()
    for test in tests:
        names[test.function] = names.get(test.function, 0) + 1
        name = f"test_{test.function}" + f"_{names[test.function]}" * (names[test.function] > 1)
        body = "".join(f"\n    {line}" for line in _body(test, is_unittest))
        functions.append(f"def {name}({'self' * is_unittest}):{body}\n")
    if is_unittest:
        methods = re.sub(r"(?m)^(?=.)", "    ", "\n".join(functions))
        functions = [f"class RepairTest(unittest.TestCase):\n{methods}"]
    text = "\n\n".join([_imports(tests, is_unittest), *functions])
    return _STRING.sub(_double_quoted, text) if model.count('"') >= model.count("'") else text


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
        ["import pytest"] * (not is_unittest and any(test.error for test in tests)),
        [f"from {module} import {', '.join(sorted(names))}" for module, names in sorted(own.items())],
    ]
    return "\n".join("".join(f"{line}\n" for line in group) for group in groups if group)


def _double_quoted(match: re.Match[str]) -> str:
    if not match["old"] or '"' in match[0] or "'" in ast.literal_eval(match[0]):
        return match[0]
    return f'"{match[0][1:-1]}"'
