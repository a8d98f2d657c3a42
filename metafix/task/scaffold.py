"""A first task file for a function, from its signature and docstring."""

import ast
import json
import math
import os
import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from metafix import project
from metafix.errors import SetupError
from metafix.source.definitions import Function, definitions, parse
from metafix.source.safe_write import create
from metafix.source.syntax import accept_syntax_of, unparse
from metafix.source.workspace import Workspace
from metafix.task.command import is_program
from metafix.task.examples import Case, Examples
from metafix.task.python import find_python, version_of
from metafix.task.validation import nearest
from metafix.text import one_line


@dataclass(frozen=True)
class Scaffold:
    path: Path
    cases: int
    skipped: int


def write_task(target: str, output: Path | None) -> Scaffold:
    file, _, name = target.partition("::")
    name = name.removesuffix("()").replace("::", ".")
    if not name and is_program(Path(file)):
        raise SetupError(
            f"a crash needs no task: metafix run -- python {shlex.quote(file)} ARGS; "
            f"for a task about one function, name it: metafix init {shlex.quote(file)}::FUNCTION"
        )
    if not file.endswith(".py") or not name:
        raise SetupError(f"{target}: name a file and a function, such as dates.py::normalize_date")
    source = Path(file)
    python = find_python(os.environ.get("METAFIX_PYTHON"), project.find_root())
    accept_syntax_of(python, version_of(python))
    function = _find(source, name)
    path = output or Path(f"{name}.task.yaml")
    if path.suffix.lower() not in (".yaml", ".yml"):
        raise SetupError(f"--output {path}: a task file's name must end in .yaml")
    try:
        examples = Examples(name, function, source.stem)
    except ValueError as error:
        raise SetupError(f"{file}:{function.lineno}: the doctests of {name} are malformed: {error}") from None
    from_task = project.relative(source.parent.resolve() / source.name, path.parent.resolve())
    text = _text(f"{from_task}::{name}", name, function, examples)
    write_new(path, text)
    return Scaffold(path, len(examples.cases), len(examples.skipped))


def write_new(path: Path, text: str) -> None:
    if os.path.lexists(path):
        raise SetupError(f"{path} already exists; name another file with --output")
    try:
        create(path, text.encode())
    except OSError as error:
        raise SetupError(f"{path}: {error.strerror}") from None


def _find(source: Path, name: str) -> Function:
    workspace = Workspace(Path.cwd(), [source])
    for cause in map("; ".join, workspace.unreadable.values()):
        raise SetupError(f"{source}: {cause}")
    [file] = workspace.files.values()
    try:
        parse(file.text)
    except SyntaxError as error:
        raise SetupError(f"{source}:{error.lineno}: {error.msg}") from None
    found = {each.name: each.node for each in definitions(file.text) if isinstance(each.node, Function)}
    if name not in found:
        guess = next((each for each in found if each.endswith(f".{name}")), None) or nearest(name, found)
        raise SetupError(f"{source} defines no function {name}" + f"; did you mean {guess}?" * bool(guess))
    return found[name]


def _text(target: str, name: str, function: Function, examples: Examples) -> str:
    returns = f" -> {unparse(function.returns)}" if function.returns else ""
    goal = " ".join((ast.get_docstring(function) or "").partition(">>>")[0].partition("\n\n")[0].split())
    lines = [_comment(f"{name}({unparse(function.args)}){returns}"), f"target: {_scalar(target)}"]
    lines += [f"goal: {_scalar(goal)}" if goal else "# goal: What the function is for."]
    lines += [f"imports: [{', '.join(examples.imports)}]"] * bool(examples.imports and examples.cases)
    lines += ["cases:", *(f"  {line}" for case in examples.cases for line in _case_lines(case))]
    if examples.skipped:
        lines.append("  # These doctests could not be turned into cases:")
        lines += (f"  {_comment(f'>>> {source}')}" for source in examples.skipped)
    lines.append("  # Add the cases that go wrong. Each has `expected`, `expected_py` or `raises`:")
    lines += (f"  # {line}" for line in _blank_case(name, function))
    return "\n".join(lines) + "\n"


def _case_lines(case: Case) -> list[str]:
    values = {key: value if key == "raises" else _flow(value) for key, value in case.items()}
    return [f"{' ' if index else '-'} {key}: {value}" for index, (key, value) in enumerate(values.items())]


def _blank_case(name: str, function: Function) -> list[str]:
    owner, _, method = name.rpartition(".")
    given = function.args
    positional = [each.arg for each in given.posonlyargs + given.args]
    required = positional[: len(positional) - len(given.defaults)]
    keywords = [
        each.arg for each, value in zip(given.kwonlyargs, given.kw_defaults, strict=True) if not value
    ]
    if owner:
        receiver = f"{owner}()" if positional[:1] == ["self"] else owner
        arguments = [each.upper() for each in required if each not in ("self", "cls")]
        arguments += (f"{each}={each.upper()}" for each in keywords)
        lines = [f"- call: {receiver}.{method}({', '.join(arguments)})"]
    else:
        names = ", ".join(required).upper()
        lines = [f"- input: {names}" if len(required) == 1 else f"- args: [{names}]"]
        lines += [f"  kwargs: {{{', '.join(f'{each}: {each.upper()}' for each in keywords)}}}"] * bool(
            keywords
        )
    return [*lines, "  expected: RESULT"]


def _flow(value: Any) -> str:
    """Text is always quoted, so that "1.10", "null" and "a: b" all stay what they are."""
    if isinstance(value, list):
        return f"[{', '.join(map(_flow, value))}]"
    if isinstance(value, dict):
        return f"{{{', '.join(f'{_flow(key)}: {_flow(item)}' for key, item in value.items())}}}"
    if not isinstance(value, str):
        return json.dumps(value)
    style = "'" if value.isprintable() and ("\\" in value or '"' in value) else '"'
    return _dumped(value, style)


def _scalar(text: str) -> str:
    """For a key that only takes text: quoted if YAML needs it."""
    return _dumped(text.encode(errors="backslashreplace").decode(), None if text.isprintable() else '"')


def _dumped(text: str, style: str | None) -> str:
    dumped = yaml.safe_dump(text, default_style=style, allow_unicode=True, width=math.inf)
    return dumped.removesuffix("...\n").removesuffix("\n")


def _comment(text: str) -> str:
    return "# " + "".join(each if each.isprintable() else "?" for each in one_line(text, 200))
