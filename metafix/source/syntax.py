"""Parsing with metafix's own Python, and with the project's where that knows newer syntax.

A newer tree is rebuilt from this Python's nodes. What they have no place for rides along in extra fields,
which `ast.walk` and `ast.dump` see and `ast.unparse` leaves out: unparsed text is not fit to be saved.
"""

import ast
import atexit
import marshal
import os
import subprocess
import sys
import threading
import warnings
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from metafix.source import parse_server

# The name under which metafix compiles other people's code, whose warnings are not the user's news.
_FILENAME = "<candidate>"
warnings.filterwarnings("ignore", module=_FILENAME)
_ERRORS = {kind.__name__: kind for kind in (SyntaxError, IndentationError, TabError)}
_NEEDED_TO_START = ("PATH", "HOME", "LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH", "PYENV_VERSION")


class _NewerPython:
    """Started when first needed. It ends when its stdin closes, so even if metafix is killed."""

    def __init__(self) -> None:
        self.version: tuple[int, int] = sys.version_info[:2]
        self._python: Path | None = None
        self._process: subprocess.Popen[bytes] | None = None
        self._lock = threading.Lock()

    def use(self, python: Path, version: tuple[int, int]) -> None:
        with self._lock:
            if version > sys.version_info[:2] and version >= self.version and python != self._python:
                self.stop()
                self._python, self.version = python, version

    def ask(self, text: str) -> Any:
        """The server's answer, or None if there is no newer Python that works."""
        with self._lock:
            for _ in range(2 if self._python else 0):  # it may have died since the last text
                with suppress(OSError, EOFError, ValueError, TypeError):
                    return self._exchange(text)
        return None

    def stop(self) -> None:
        process, self._process = self._process, None
        if process:
            with suppress(OSError), process:
                process.kill()

    def _exchange(self, text: str) -> Any:
        process = self._process = self._process or subprocess.Popen(
            [str(self._python), "-I", "-S", parse_server.__file__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env={name: os.environ[name] for name in _NEEDED_TO_START if name in os.environ},
            start_new_session=True,
        )
        assert process.stdin and process.stdout
        try:
            marshal.dump(text, process.stdin, parse_server.MARSHAL_VERSION)
            process.stdin.flush()
            return marshal.loads(marshal.load(process.stdout))
        except BaseException:  # after Ctrl-C too, or the next text would get this one's answer
            self.stop()
            raise


_newer = _NewerPython()
atexit.register(_newer.stop)


def accept_syntax_of(python: Path, version: tuple[int, int]) -> None:
    """From now on, parse what `python` parses. Tasks run side by side, so the newest one stays."""
    _newer.use(python, version)


def accepted_version() -> tuple[int, int]:
    return _newer.version


def tree_of(text: str) -> ast.Module:
    """A tree of the caller's own. Every refusal is a SyntaxError."""
    try:
        try:
            return ast.parse(text, _FILENAME)
        except SyntaxError:
            if not (answer := _newer.ask(text)):
                raise
        # The newer Python's error is the real one: this one may have stopped at valid code.
        tree, refusal = answer
        if refusal:
            raise _ERRORS.get(refusal[0], SyntaxError)(*refusal[1])
        module: ast.Module = _rebuilt(tree)
        return module
    except (ValueError, RecursionError, MemoryError) as error:
        raise SyntaxError(str(error) or "too deeply nested") from None


def _rebuilt(value: Any) -> Any:
    if not isinstance(value, tuple):
        return [_rebuilt(part) for part in value] if isinstance(value, list) else value
    kind, plain, position = value
    fields = {name: _rebuilt(part) for name, part in plain.items()}
    if kind == "TypeAlias" and not hasattr(ast, kind):
        keyword = position | {"end_lineno": position["lineno"], "end_col_offset": position["col_offset"] + 4}
        annotation = ast.Name("TypeAlias", ast.Load(), **keyword)
        kind, fields = "AnnAssign", {"target": fields.pop("name"), "annotation": annotation, **fields}
        fields["simple"] = 1
    elif kind == "JoinedStr":  # some releases add empty pieces
        fields["values"] = [part for part in fields["values"] if part.value != ""]
    node = _node(kind, fields, position)
    if kind == "FormattedValue" and not _can_be_written(node):
        fields |= {"value": ast.Constant(..., **position), "expression": fields["value"]}
        return _node(kind, fields, position)
    return node


def _node(kind: str, fields: dict[str, Any], position: dict[str, int]) -> Any:
    node_class = _class_of(kind)
    node = node_class.__new__(node_class)
    # Empty extras are left out, so that code has one dump whichever Python parsed it.
    extras = [name for name in fields if name not in node._fields and fields[name] not in (None, [])]
    vars(node).update(position, **{name: fields.get(name) for name in (*node._fields, *extras)})
    if extras:
        vars(node)["_fields"] = (*node._fields, *extras)
    return node


@cache
def _class_of(kind: str) -> type[ast.AST]:
    return getattr(ast, kind, None) or type(kind, (ast.expr,), {})


def _can_be_written(field: ast.FormattedValue) -> bool:
    """Before 3.12, `ast.unparse` refuses an f-string whose field needs a backslash."""
    try:
        ast.unparse(ast.JoinedStr([field]))
    except ValueError:
        return False
    return True
