"""A function's doctests as cases. They are only parsed: none of the user's code runs."""

import ast
import copy
import doctest
import math
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from metafix.source.definitions import Function, parse
from metafix.source.syntax import unparse

Case = dict[str, Any]

# The names in a repr that `expected_py` can always reach.
_REACHABLE = {"Decimal": "decimal.Decimal", "Fraction": "fractions.Fraction", "datetime": "datetime"}
_REACHABLE |= {name: name for name in ("set", "frozenset", "bytearray", "range")}
_INEXACT = (doctest.SKIP, doctest.ELLIPSIS, doctest.NORMALIZE_WHITESPACE)
LONGEST_KEY = 100  # YAML bounds the length of a key in braces


class Examples:
    """`cases` mean what the doctests meant. `skipped` has those for which that was not certain."""

    def __init__(self, name: str, function: Function, module: str) -> None:
        self.cases: list[Case] = []
        self.skipped: list[str] = []
        self.imports: list[str] = []
        self._name, self._function, self._module = name, function, module
        self._values: dict[str, ast.expr | None] = {}  # of the doctests' names; None where it is not known
        for example in doctest.DocTestParser().get_examples(ast.get_docstring(function) or ""):
            try:
                self._read(example, copy.deepcopy(parse(example.source).body))
            except (SyntaxError, LookupError):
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
                except LookupError:
                    self._values[name] = None
            case [ast.Expr(value)]:
                call = self._inlined(value)
                if not any(self._names_target(node) for node in ast.walk(call)):
                    raise LookupError
                self.cases.append(self._case(call, example))
            case _:
                self._forget(ast.Module(statements, []))
                raise LookupError

    def _bind(self, name: str, module: str, meaning: str) -> None:
        self._values[name] = ast.Name(meaning)
        self.imports += [module] * (module not in self.imports)

    def _inlined(self, expression: ast.expr) -> ast.expr:
        """With the doctests' names spelled out, since each case stands alone."""
        values = dict(self._values)
        used = [name for name in _names(expression) if name in values]
        self._forget(expression)
        if "_" in _names(expression) or any(not self._values[n] and used.count(n) > 1 for n in used):
            raise LookupError

        class Inliner(ast.NodeTransformer):
            def visit_Name(self, node: ast.Name) -> ast.expr:
                if not (value := values.get(node.id, node)):
                    raise LookupError
                return value

            def visit_Interpolation(self, node: Any) -> Any:
                self.generic_visit(node)
                node.str = unparse(node.value)  # a t-string's field is written from this text
                return node

        inlined: ast.expr = Inliner().visit(expression)
        return inlined

    def _forget(self, node: ast.AST) -> None:
        """An object that has been used may have been changed."""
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

    def _case(self, call: ast.expr, example: doctest.Example) -> Case:
        if example.options.get(doctest.SKIP):
            raise LookupError
        if example.exc_msg:
            raised = example.exc_msg.partition(":")[0].strip()
            if not all(part.isidentifier() for part in raised.split(".")):
                raise LookupError
            return self._given(call) | {"raises": raised}
        want = example.want.removesuffix("\n").replace(doctest.BLANKLINE_MARKER, "")
        is_inexact = any(map(example.options.get, _INEXACT))
        if (is_inexact and "..." in want) or (want and _prints(self._function)):
            raise LookupError
        match call:
            case ast.Call(ast.Name("print"), [printed], []) if not is_inexact:
                return {"call": f"str({unparse(printed)})", "expected": want}
            case ast.Call(ast.Name("print")):
                raise LookupError
        if expectation := self._expectation(want or "None"):
            return self._given(call) | expectation
        if is_inexact:
            raise LookupError
        return {"call": f"repr({unparse(call)})", "expected": want}

    def _given(self, call: ast.expr) -> Case:
        if isinstance(call, ast.Call) and unparse(call.func) == self._name == self._function.name:
            with suppress(ValueError):
                annotations = _annotations(self._function)
                args = [
                    _plain(node, annotations.get(n, annotations["*"])) for n, node in enumerate(call.args)
                ]
                kwargs = {
                    each.arg: _plain(each.value, annotations.get(each.arg or "", annotations["**"]))
                    for each in call.keywords
                }
                if None not in kwargs:
                    positional = {"input": args[0]} if len(args) == 1 and not kwargs else {"args": args}
                    return positional | ({"kwargs": kwargs} if kwargs else {})
        return {"call": unparse(call)}

    def _expectation(self, want: str) -> Case | None:
        """None for a repr that cannot be counted on to evaluate."""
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
    """The value, if YAML can say exactly that in this place; else ValueError."""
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


def _annotations(function: Function) -> dict[int | str, ast.expr | None]:
    """By position and by name."""
    given = function.args
    found: dict[int | str, ast.expr | None] = {
        "*": given.vararg.annotation if given.vararg else None,
        "**": given.kwarg.annotation if given.kwarg else None,
    }
    found.update(enumerate(each.annotation for each in given.posonlyargs + given.args))
    found.update((each.arg, each.annotation) for each in given.args + given.kwonlyargs)
    return found


def _names(node: ast.AST) -> Iterator[str]:
    return (part.id for part in ast.walk(node) if isinstance(part, ast.Name))


def _names_are_reachable(node: ast.AST) -> bool:
    has_gap = any(isinstance(part, ast.Constant) and part.value is ... for part in ast.walk(node))
    return not has_gap and all(name in _REACHABLE for name in _names(node))


def _is_fixed(value: ast.expr | None) -> bool:
    return isinstance(value, ast.Constant | ast.Name)


def _prints(function: Function) -> bool:
    """A doctest's output then mixes what is printed with what is returned."""
    return "print" in _names(function)
