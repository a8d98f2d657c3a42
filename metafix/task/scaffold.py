"""Writes a first task file for a function, from its signature and its doctests."""

import ast
import copy
import doctest
import json
import math
import os
import shlex
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from metafix import project
from metafix.errors import SetupError
from metafix.source.definitions import Function, definitions, parse
from metafix.source.files import create
from metafix.source.syntax import accept_syntax_of, unparse
from metafix.source.workspace import Workspace
from metafix.task.python import find_python, version_of
from metafix.task.reader import nearest
from metafix.task.task import is_program
from metafix.text import one_line

# The names in a repr that `expected_py` can always reach.
_REACHABLE = {"Decimal": "decimal.Decimal", "Fraction": "fractions.Fraction", "datetime": "datetime"}
_REACHABLE |= {name: name for name in ("set", "frozenset", "bytearray", "range")}
_INEXACT = (doctest.SKIP, doctest.ELLIPSIS, doctest.NORMALIZE_WHITESPACE)
LONGEST_KEY = 100  # YAML bounds the length of a key in braces


class _Unclear(Exception):
    """A doctest cannot be turned into a case that surely means the same."""


class _Doctests:
    """A function's doctests as cases. They are only parsed: none of the user's code runs.

    `cases` mean what the doctests meant. `skipped` has those for which that was not certain.
    """

    def __init__(self, name: str, function: Function, module: str) -> None:
        self.cases: list[dict[str, Any]] = []
        self.skipped: list[str] = []
        self.imports: list[str] = []
        self._name, self._function, self._module = name, function, module
        self._values: dict[str, ast.expr | None] = {}  # of the doctests' names; None where it is not known
        for example in doctest.DocTestParser().get_examples(ast.get_docstring(function) or ""):
            try:
                self._read(example, copy.deepcopy(parse(example.source).body))
            except (SyntaxError, _Unclear):
                self.skipped.append(example.source.strip())

    def _read(self, example: doctest.Example, statements: list[ast.stmt]) -> None:
        match statements:
            case [ast.Import(aliases)]:
                for alias in aliases:
                    top = alias.name.partition(".")[0]
                    self._bind(alias.asname or top, alias.name, alias.name if alias.asname else top)
            case [ast.ImportFrom(module, aliases, level)]:
                is_own = level or not module or self._module in (module, module.rpartition(".")[2])
                for alias in aliases:
                    name = alias.asname or alias.name
                    if is_own or alias.name == self._name.partition(".")[0]:
                        self._values[name] = ast.Name(alias.name)
                    elif module:
                        self._bind(name, module, f"{module}.{alias.name}")
            case [ast.Assign([ast.Name(name)], value)]:
                try:
                    self._values[name] = self._inlined(value)
                except _Unclear:
                    self._values[name] = None
            case [ast.Expr(value)]:
                call = self._inlined(value)
                if not any(self._names_target(node) for node in ast.walk(call)):
                    raise _Unclear
                self.cases.append(self._case(call, example))
            case _:
                self._forget(ast.Module(statements, []))
                raise _Unclear

    def _bind(self, name: str, module: str, meaning: str) -> None:
        self._values[name] = ast.Name(meaning)
        if module not in self.imports:
            self.imports.append(module)

    def _inlined(self, expression: ast.expr) -> ast.expr:
        """Return an expression with the doctests' names spelled out, since each case stands alone."""
        values = dict(self._values)
        used = [name for name in _names(expression) if name in values]
        self._forget(expression)
        if "_" in _names(expression) or any(not self._values[n] and used.count(n) > 1 for n in used):
            raise _Unclear

        class Inliner(ast.NodeTransformer):
            def visit_Name(self, node: ast.Name) -> ast.expr:
                if not (value := values.get(node.id, node)):
                    raise _Unclear
                return value

            def visit_Interpolation(self, node: Any) -> Any:
                self.generic_visit(node)
                node.str = unparse(node.value)  # a t-string's field is written from this text
                return node

        inlined: ast.expr = Inliner().visit(expression)
        return inlined

    def _forget(self, node: ast.AST) -> None:
        """Forget the objects that `node` uses, since it may change them."""
        for part in ast.walk(node):
            if isinstance(part, ast.FunctionDef | ast.ClassDef):
                self._values[part.name] = None
            elif isinstance(part, ast.Name):
                value = self._values.get(part.id, part)
                if isinstance(getattr(part, "ctx", None), ast.Store) or not _is_fixed(value):
                    self._values[part.id] = None

    def _names_target(self, node: ast.AST) -> bool:
        return getattr(node, "id", None) == self._function.name or (
            isinstance(node, ast.Attribute) and node.attr == self._function.name
        )

    def _case(self, call: ast.expr, example: doctest.Example) -> dict[str, Any]:
        if example.options.get(doctest.SKIP):
            raise _Unclear
        if example.exc_msg:
            raised = example.exc_msg.partition(":")[0].strip()
            if not all(part.isidentifier() for part in raised.split(".")):
                raise _Unclear
            return {"call": unparse(call), "raises": raised}
        want = example.want.removesuffix("\n").replace(doctest.BLANKLINE_MARKER, "")
        is_inexact = any(map(example.options.get, _INEXACT))
        # The output of a function that prints mixes that with what it returns.
        if (is_inexact and "..." in want) or (want and "print" in _names(self._function)):
            raise _Unclear
        match call:
            case ast.Call(ast.Name("print"), [printed], []) if not is_inexact:
                return {"call": f"str({unparse(printed)})", "expected": want}
            case ast.Call(ast.Name("print")):
                raise _Unclear
        if expectation := self._expectation(want or "None"):
            return {"call": unparse(call), **expectation}
        if is_inexact:
            raise _Unclear
        return {"call": f"repr({unparse(call)})", "expected": want}

    def _expectation(self, want: str) -> dict[str, Any] | None:
        """Return what a repr expects, or None if it cannot be counted on to evaluate."""
        try:
            [statement] = copy.deepcopy(parse(want.strip()).body)
        except (SyntaxError, ValueError):
            return None
        if not isinstance(statement, ast.Expr) or not _names_are_reachable(statement):
            return None
        with suppress(ValueError):
            return {"expected": _plain(statement.value, self._function.returns)}
        for node in ast.walk(statement):
            if isinstance(node, ast.Name):
                node.id = _REACHABLE[node.id]
        return {"expected_py": unparse(statement)}


def _plain(node: ast.expr, annotation: ast.expr | None) -> Any:
    """Return a result's value, or raise ValueError if YAML cannot say exactly that."""
    try:
        value = ast.literal_eval(node)
    except TypeError:
        raise ValueError from None
    would_become_text = type(value) in (int, float) and annotation and "str" in unparse(annotation)
    if would_become_text or not _is_plain(value):
        raise ValueError
    return value


def _is_plain(value: Any) -> bool:
    match value:
        case list():
            return all(map(_is_plain, value))
        case dict():
            has_text_keys = all(isinstance(key, str) and len(key) <= LONGEST_KEY for key in value)
            return has_text_keys and _is_plain([*value, *value.values()])
        case str():
            return not any("\ud800" <= character <= "\udfff" for character in value)
        case float():
            return math.isfinite(value)
    return value is None or isinstance(value, int)


def _names(node: ast.AST) -> Iterator[str]:
    return (part.id for part in ast.walk(node) if isinstance(part, ast.Name))


def _names_are_reachable(node: ast.AST) -> bool:
    has_gap = any(isinstance(part, ast.Constant) and part.value is ... for part in ast.walk(node))
    return not has_gap and all(name in _REACHABLE for name in _names(node))


def _is_fixed(value: ast.expr | None) -> bool:
    return isinstance(value, ast.Constant | ast.Name)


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
        examples = _Doctests(name, function, source.stem)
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
        advice = f"; did you mean {guess}?" if guess else ""
        raise SetupError(f"{source} defines no function {name}{advice}")
    return found[name]


def _text(target: str, name: str, function: Function, examples: _Doctests) -> str:
    returns = f" -> {unparse(function.returns)}" if function.returns else ""
    goal = " ".join((ast.get_docstring(function) or "").partition(">>>")[0].partition("\n\n")[0].split())
    lines = [_comment(f"{name}({unparse(function.args)}){returns}"), f"target: {_scalar(target)}"]
    lines += [f"goal: {_scalar(goal)}" if goal else "# goal: What the function is for."]
    if examples.imports and examples.cases:
        lines.append(f"imports: [{', '.join(examples.imports)}]")
    lines += ["cases:", *(f"  {line}" for case in examples.cases for line in _case_lines(case))]
    if examples.skipped:
        lines.append("  # These doctests could not be turned into cases:")
        lines += (f"  {_comment(f'>>> {source}')}" for source in examples.skipped)
    lines.append("  # Add the cases that go wrong. Each has `expected`, `expected_py` or `raises`:")
    lines += [f"  # - call: {_blank_call(name, function)}", "  #   expected: RESULT"]
    return "\n".join(lines) + "\n"


def _case_lines(case: dict[str, Any]) -> list[str]:
    values = {key: value if key == "raises" else _flow(value) for key, value in case.items()}
    return [f"{' ' if index else '-'} {key}: {value}" for index, (key, value) in enumerate(values.items())]


def _blank_call(name: str, function: Function) -> str:
    """Return a call with a capitalised name for each argument that is required."""
    owner, _, method = name.rpartition(".")
    given = function.args
    positional = [each.arg for each in given.posonlyargs + given.args]
    required = positional[: len(positional) - len(given.defaults)]
    arguments = [each.upper() for each in required if each not in ("self", "cls")]
    keywords = zip(given.kwonlyargs, given.kw_defaults, strict=True)
    arguments += (f"{each.arg}={each.arg.upper()}" for each, default in keywords if not default)
    callee = f"{owner}().{method}" if owner and positional[:1] == ["self"] else name
    return f"{callee}({', '.join(arguments)})"


def _flow(value: Any) -> str:
    """Return a value as YAML. Text is always quoted, so that "1.10", "null" and "a: b" stay text."""
    if isinstance(value, list):
        return f"[{', '.join(map(_flow, value))}]"
    if isinstance(value, dict):
        return f"{{{', '.join(f'{_flow(key)}: {_flow(item)}' for key, item in value.items())}}}"
    if not isinstance(value, str):
        return json.dumps(value)
    style = "'" if value.isprintable() and ("\\" in value or '"' in value) else '"'
    return _dumped(value, style)


def _scalar(text: str) -> str:
    """Return text as YAML, quoted only if it must be, for a key that takes nothing else."""
    return _dumped(text.encode(errors="backslashreplace").decode(), None if text.isprintable() else '"')


def _dumped(text: str, style: str | None) -> str:
    dumped = yaml.safe_dump(text, default_style=style, allow_unicode=True, width=math.inf)
    return dumped.removesuffix("...\n").removesuffix("\n")


def _comment(text: str) -> str:
    return "# " + "".join(each if each.isprintable() else "?" for each in one_line(text, 200))
