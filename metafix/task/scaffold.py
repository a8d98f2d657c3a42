"""Writes a first task file for a function, from its signature and its doctests. None of the code runs."""

import ast
import doctest
import math
import os
from pathlib import Path
from typing import Any

import yaml

from metafix import project
from metafix.errors import SetupError
from metafix.source.definitions import Function, definitions, parse
from metafix.source.files import create
from metafix.source.syntax import accept_syntax_of, tree_of, unparse
from metafix.source.workspace import Workspace
from metafix.task.python import find_python, version_of
from metafix.text import did_you_mean, one_line, storable


class _Doctests(ast.NodeTransformer):
    """A function's doctests as cases. Each case stands alone, so names that they bind are spelled out.

    `skipped` has those that no case would surely mean the same as.
    """

    def __init__(self, function: Function, module: str) -> None:
        self.cases: list[dict[str, str]] = []
        self.skipped: list[str] = []
        self.imports: set[str] = set()
        self._function, self._module = function, module
        self._values: dict[str, ast.expr | None] = {"_": None}  # None where the value is not known
        for example in doctest.DocTestParser().get_examples(ast.get_docstring(function) or ""):
            statements: list[ast.stmt] = []
            try:
                statements = tree_of(example.source).body
                self._read(example, statements)
            except (SyntaxError, ValueError):
                self.skipped.append(example.source.strip())
                for node in ast.walk(ast.Module(statements, [])):
                    self._forget(node)

    def visit_Name(self, node: ast.Name) -> ast.expr:
        if not (value := self._values.get(node.id, node)):
            raise ValueError
        self._forget(node)
        return value

    def visit_Interpolation(self, node: Any) -> Any:
        self.generic_visit(node)
        node.str = unparse(node.value)  # a t-string's field is written from this text
        return node

    def _forget(self, node: ast.AST) -> None:
        """Forget a name that is bound anew, or whose object may be changed by this use."""
        if isinstance(node, Function | ast.ClassDef):
            self._values[node.name] = None
        elif isinstance(node, ast.Name):
            is_fixed = isinstance(self._values.get(node.id, node), ast.Constant | ast.Name)
            if not is_fixed or isinstance(getattr(node, "ctx", None), ast.Store):
                self._values[node.id] = None

    def _read(self, example: doctest.Example, statements: list[ast.stmt]) -> None:
        match statements:
            case [ast.Import(aliases)]:
                self.imports.update(alias.name for alias in aliases)
                self._values |= {alias.asname: ast.Name(alias.name) for alias in aliases if alias.asname}
            case [ast.ImportFrom(module, aliases, level)]:
                for alias in aliases:
                    meaning = alias.name
                    is_own = level or alias.name == self._function.name
                    if module and not is_own and module.rpartition(".")[2] != self._module:
                        self.imports.add(module)
                        meaning = f"{module}.{alias.name}"
                    self._values[alias.asname or alias.name] = ast.Name(meaning)
            case [ast.Assign([ast.Name(name)], value)]:
                self._values[name] = self.visit(value)
            case [ast.Expr(value)] if self._function.name in example.source:
                self.cases.append(self._case(self.visit(value), example))
            case _:
                raise ValueError

    def _case(self, call: ast.expr, example: doctest.Example) -> dict[str, str]:
        want = example.want.removesuffix("\n").replace(doctest.BLANKLINE_MARKER, "")
        raised = (example.exc_msg or "").partition(":")[0].strip()
        if raised.replace(".", "").isidentifier() and not example.options.get(doctest.SKIP):
            return {"call": unparse(call), "raises": raised}
        prints = any(getattr(node, "id", "") == "print" for node in ast.walk(self._function))
        # An option makes the match inexact, and what a function prints is mixed with what it returns.
        if raised or any(example.options.values()) or (want and prints):
            raise ValueError
        match call:
            case ast.Call(ast.Name("print"), [printed], []):
                return {"call": f"str({unparse(printed)})", "expected": want}
            case ast.Call(ast.Name("print")):
                raise ValueError
        try:
            ast.literal_eval(want or "None")
        except (SyntaxError, ValueError, TypeError):
            return {"call": f"repr({unparse(call)})", "expected": want}
        return {"call": unparse(call), "expected_py": want or "None"}


def write_task(target: str, output: Path | None) -> tuple[Path, int, int]:
    """Return the file that was written, and how many doctests became cases and were left out."""
    file, _, name = target.partition("::")
    name, source = name.removesuffix("()").replace("::", "."), Path(file)
    if not file.endswith(".py") or not name:
        raise SetupError(
            f"{target}: name a file and a function, such as dates.py::normalize_date. "
            "A crash needs no task: metafix run -- python SCRIPT ARGS"
        )
    path = output or Path(f"{name}.task.yaml")
    if path.suffix.lower() not in (".yaml", ".yml"):
        raise SetupError(f"--output {path}: a task file's name must end in .yaml")
    function = _find(source, name)
    try:
        doctests = _Doctests(function, source.stem)
    except ValueError as error:
        raise SetupError(f"{file}:{function.lineno}: the doctests of {name} are malformed: {error}") from None
    from_task = project.relative(source.parent.resolve() / source.name, path.parent.resolve())
    write_new(path, _text(f"{from_task}::{name}", function, doctests))
    return path, len(doctests.cases), len(doctests.skipped)


def write_new(path: Path, text: str) -> None:
    if os.path.lexists(path):
        raise SetupError(f"{path} already exists; name another file with --output")
    try:
        create(path, text.encode())
    except OSError as error:
        raise SetupError(f"{path}: {error.strerror}") from None


def _find(source: Path, name: str) -> Function:
    python = find_python(os.environ.get("METAFIX_PYTHON"), project.find_root())
    accept_syntax_of(python, version_of(python))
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
        raise SetupError(f"{source} defines no function {name}{did_you_mean(name, found)}")
    return found[name]


def _text(target: str, function: Function, doctests: _Doctests) -> str:
    goal = " ".join((ast.get_docstring(function) or "").partition(">>>")[0].partition("\n\n")[0].split())
    lines = [f"target: {_quoted(target)}", f"goal: {_quoted(goal)}  # what the function is for"]
    if doctests.imports and doctests.cases:
        lines.append(f"imports: [{', '.join(sorted(doctests.imports))}]")
    lines.append("cases:")
    for case in doctests.cases:
        lines.append("  - " + "\n    ".join(f"{key}: {_quoted(text)}" for key, text in case.items()))
    notes = [f"Not turned into a case: >>> {source}" for source in doctests.skipped]
    notes.append("Add the cases that go wrong. Each has `expected`, `expected_py` or `raises`:")
    notes.append(f"- call: {target.rpartition('::')[2]}({unparse(function.args)})")
    lines += (f"  # {''.join(filter(str.isprintable, one_line(note, 200)))}" for note in notes)
    return "\n".join([*lines, "  #   expected: RESULT\n"])


def _quoted(text: str) -> str:
    return yaml.safe_dump(storable(text), default_style='"', allow_unicode=True, width=math.inf).strip()
