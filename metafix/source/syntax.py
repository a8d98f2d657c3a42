"""Parsing with metafix's own Python, and with the project's where that knows newer syntax.

A newer tree is rebuilt from this Python's nodes. What they have no place for rides along in extra fields
and classes, which `ast.walk` and `ast.dump` see. `ast.unparse` and pyflakes do not, so use `unparse` and
`undefined_names` from here.
"""

import ast
import atexit
import io
import marshal
import os
import re
import subprocess
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import pyflakes

from metafix.source import parse_server

# The name under which metafix compiles other people's code, whose warnings are not the user's news.
_FILENAME = "<candidate>"
warnings.filterwarnings("ignore", module=_FILENAME)
_ERRORS = {kind.__name__: kind for kind in (SyntaxError, IndentationError, TabError)}
_NEEDED_TO_START = ("PATH", "HOME", "LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH", "PYENV_VERSION")

# Unlike `tokenize`, it never gives up: a fragment, a broken file and newer syntax all have tokens.
TOKEN = re.compile(
    r"(?P<comment>#[^\n]*)"
    r"|(?P<prefix>[bBfFrRtTuU]{0,2})(?P<quote>(?P<triple>'{3}|\"{3})|['\"])"
    r"(?P<body>(?:\\.|(?!(?P=quote))(?(triple)[^\\]|[^\\\n]))*)(?P=quote)"
    r"|\d[\w.]*|\w+|(?:\*\*|//|<<|>>|[-+*/%&|^<>=!:])=|\*\*|//|<<|>>|->|\S",
    re.DOTALL,
)
_LINE_END = re.compile(r"\s*?(\n|\Z)")


class _NewerPython:
    """A process of the project's Python. It ends when its stdin closes, so even if metafix is killed."""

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

    def call(self, function: Callable[[Any], Any], argument: object) -> Any:
        """Return what a function of `parse_server` gives there, or None if no newer Python answers."""
        if not self._python:
            return None
        with self._lock:
            for _ in range(2):  # it may have died since the last text
                with suppress(OSError, EOFError, ValueError, TypeError):
                    return self._exchange((function.__name__, argument))
        return None

    def stop(self) -> None:
        process, self._process = self._process, None
        if process:
            with suppress(OSError), process:
                process.kill()

    def _exchange(self, request: tuple[str, Any]) -> Any:
        process = self._process = self._process or subprocess.Popen(
            [str(self._python), "-ISB", parse_server.__file__, Path(pyflakes.__file__).parents[1]],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env={name: os.environ[name] for name in _NEEDED_TO_START if name in os.environ},
            start_new_session=True,
        )
        assert process.stdin and process.stdout
        try:
            marshal.dump(request, process.stdin, parse_server.MARSHAL_VERSION)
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
    """Return a tree of the caller's own. Every refusal is a SyntaxError."""
    try:
        try:
            return ast.parse(text, _FILENAME)
        except SyntaxError:
            if not (answer := _newer.call(parse_server.parse, text)):
                raise
        # The newer Python's error is the real one: this one may have stopped at valid code.
        tree, refusal = answer
        if refusal:
            raise _ERRORS.get(refusal[0], SyntaxError)(*refusal[1])
        module: ast.Module = _rebuilt(tree)
        return module
    except (ValueError, RecursionError, MemoryError) as error:
        raise SyntaxError(str(error) or "too deeply nested") from None


def expression_of(source: str) -> ast.expr:
    """Return the tree of one expression. Every refusal is a SyntaxError."""
    match tree_of(source).body:
        case [ast.Expr(value)] if not source.rstrip().endswith(";"):
            return value
    raise SyntaxError("invalid syntax")


def unparse(node: ast.AST) -> str:
    """Return the node's source, as `ast.unparse` would in a Python that knows all its syntax."""
    if _newer.version == sys.version_info[:2]:
        return ast.unparse(node)
    if not any(map(_is_newer, ast.walk(node))):
        # A known node may hold what this Python cannot write, such as a backslash in an f-string's field.
        with suppress(ValueError, AttributeError):
            return ast.unparse(node)
    return _newer.call(parse_server.unparse, parse_server.plain(node)) or ast.unparse(node)


def undefined_names(text: str) -> list[tuple[int, str]]:
    """Return the line and the name of each use of an undefined name, by the newest accepted Python's rules.

    Even code that this Python parses may differ there, in its built-ins and in when annotations are read.
    """
    found: list[tuple[int, str]] | None = _newer.call(parse_server.undefined_names, text)
    return parse_server.undefined_names(text) if found is None else found


def tokens(code: str) -> list[str]:
    """Return the code's tokens, without comments. `TOKEN.finditer` also gives their places."""
    return [token[0] for token in TOKEN.finditer(code) if not token["comment"]]


class TokenLine(NamedTuple):
    """The tokens of one line. A string may carry it on over further lines."""

    first: int  # counted from 1
    last: int
    code: tuple[str, ...]
    comment: str
    is_open: bool  # the statement goes on below


def token_lines(text: str) -> Iterator[TokenLine]:
    """Yield the lines that hold code or a comment."""
    first, done, depth = 1, 0, 0
    code: list[str] = []
    for token in TOKEN.finditer(text):
        if not code:
            first, done = first + text.count("\n", done, token.start()), token.start()
        if not token["comment"]:
            code.append(token[0])
            depth = max(0, depth + (token[0] in "([{") - (token[0] in ")]}"))
        if _LINE_END.match(text, token.end()):
            last = first + text.count("\n", done, token.end())
            yield TokenLine(first, last, tuple(code), token["comment"] or "", depth > 0 or token[0] == "\\")
            code = []


def split_lines(text: str) -> list[str]:
    """Return the lines as Python counts them; `str.splitlines` also breaks at form feeds and U+2028."""
    return io.StringIO(text, newline="\n").readlines()


def indentation(line: str) -> str:
    return line[: len(line) - len(line.lstrip(" \t"))]


def _is_newer(node: ast.AST) -> bool:
    return "_fields" in vars(node) or not hasattr(ast, type(node).__name__)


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
    return _node(kind, fields, position)


def _node(kind: str, fields: dict[str, Any], position: dict[str, int]) -> Any:
    node_class = _class_of(kind, tuple(fields))
    node = node_class.__new__(node_class)
    # Empty extras are left out, so that code has one dump whichever Python parsed it.
    extras = [name for name in fields if name not in node._fields and fields[name]]
    vars(node).update(position, **{name: fields.get(name) for name in (*node._fields, *extras)})
    if extras:
        vars(node)["_fields"] = (*node._fields, *extras)
    return node


@cache
def _class_of(kind: str, fields: tuple[str, ...]) -> Any:
    return getattr(ast, kind, None) or type(kind, (ast.expr,), {"_fields": fields, "_field_types": {}})


# The nodes of f-strings and t-strings, whose parts do not stand in the source as other expressions do.
INTERPOLATED: tuple[type[ast.expr], ...] = ast.JoinedStr, _class_of("TemplateStr", ("values",))
