"""What code could have said instead: the names that exist, and the values that a function documents."""

from __future__ import annotations

import re
import sys
import traceback
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from difflib import SequenceMatcher
from functools import cache
from itertools import islice
from types import FrameType, FunctionType, ModuleType
from typing import Any

from .messages import MissingName
from .parameters import signature_of

MOST_CHOICES, MOST_COMPARED, MOST_VALUES = 6, 600, 10
_QUOTED = re.compile(r"""["']([\w-]{1,24})["']""")


def missing(error: BaseException, names: Mapping[str, str]) -> MissingName | None:
    """`names` tells the editable files."""
    frames = [f for f, _ in traceback.walk_tb(error.__traceback__) if names[f.f_code.co_filename]]
    with suppress(Exception):
        return _missing(error, frames[-1]) if frames else None
    return None


def _missing(error: BaseException, frame: FrameType) -> MissingName | None:
    message, values = str(error), list(_at_hand(frame))
    if isinstance(error, ModuleNotFoundError):
        return MissingName("module", error.name or "")
    if isinstance(error, ImportError) and (found := re.match(r"cannot import name '(\w+)'", message)):
        owner = error.name or ""  # which is forgotten again if this stopped its own import
        return MissingName("global", found[1], _nearest(found[1], dir(sys.modules.get(owner))), owner)
    if isinstance(error, NameError) and (found := re.search(r"'(\w+)'", message)):
        known = [*frame.f_locals, *frame.f_globals, *frame.f_builtins]
        return MissingName("variable", found[1], _nearest(found[1], known))
    if isinstance(error, AttributeError) and (found := re.search(r"'([\w.]+)'.* attribute '(\w+)'", message)):
        # Python 3.9, and many a `__getattr__`, name only the class.
        holders = [getattr(error, "obj", None), *(v for v in values if type(v).__name__ == found[1])]
        holder = next((each for each in holders if each is not None), sys.modules.get(found[1]))
        if isinstance(holder, ModuleType):
            return MissingName("global", found[2], _nearest(found[2], dir(holder)), holder.__name__)
        return (
            MissingName("attribute", found[2], _nearest(found[2], dir(holder)))
            if holder is not None
            else None
        )
    if isinstance(error, KeyError) and isinstance(key := error.args[0], str):
        tables = [each if isinstance(each, Mapping) else _columns(each) for each in values]
        keys = (k for table in tables if key not in table for k in islice(table, MOST_COMPARED))
        return MissingName("key", key, _nearest(key, (k for k in keys if isinstance(k, str) and len(k) < 80)))
    if isinstance(error, TypeError) and (found := re.search(r"unexpected keyword argument '(\w+)'", message)):
        parameters = [name for each in _callees(frame, values) for name in _parameters(each)]
        # From Python 3.13, functions written in C raise this too, and only the message has their keyword.
        parameters += re.findall(r"Did you mean '(\w+)'", message)
        return MissingName("keyword", found[1], _nearest(found[1], parameters))
    if isinstance(error, TypeError) and (found := re.match(r"'(\w+)' is an invalid keyword", message)):
        # A function written in C may name its keywords only in its documentation, or in its module's.
        callees = list(_callees(frame, [*values, *map(frame.f_builtins.get, frame.f_code.co_names)]))
        texts = " ".join(str(each.__doc__) for each in [*callees, *values] if each is not None)
        known = [*(name for each in callees for name in _parameters(each)), *re.findall("[a-z_]{3,}", texts)]
        return MissingName("keyword", found[1], _nearest(found[1], known))
    return None


def _at_hand(frame: FrameType) -> Iterator[Any]:
    """The frame's variables, the globals that it names, and their fields that it names."""
    names = frame.f_code.co_names
    variables = [] if frame.f_locals is frame.f_globals else list(frame.f_locals.values())
    for value in [*variables, *(frame.f_globals[name] for name in names if name in frame.f_globals)]:
        yield value
        with suppress(TypeError):
            fields = vars(value)
            yield from (fields[name] for name in names if name in fields)


def _columns(value: Any) -> list[Any]:
    return list(value.columns) if hasattr(type(value), "columns") and hasattr(type(value), "iloc") else []


def _callees(frame: FrameType, values: list[Any]) -> Iterator[Any]:
    yield from filter(callable, values)
    for value in values:
        yield from filter(callable, (getattr(type(value), name, None) for name in frame.f_code.co_names))


def _parameters(function: Any) -> dict[str, str]:
    """Return each parameter's annotation as text, by its name."""
    with suppress(Exception):
        parameters = signature_of(function).parameters
        return {name: str(each.annotation) for name, each in parameters.items() if name != "self"}
    return {}


def _nearest(name: str, options: Iterable[str]) -> list[tuple[str, float]]:
    public = (each for each in dict.fromkeys(options) if each != name and not each.startswith("__"))
    return _ranked(name, tuple(islice(public, MOST_COMPARED)))


@cache
def _ranked(name: str, options: tuple[str, ...]) -> list[tuple[str, float]]:
    scored = [(option, likeness(name, option)) for option in options]
    return sorted(scored, key=lambda pair: (-pair[1], pair[0]))[:MOST_CHOICES]


def likeness(one: str, other: str) -> float:
    """From 0 to 1, with no regard to case, spaces and underscores."""
    one, other = (re.sub(r"[\s_]", "", each).lower() for each in (one, other))
    return SequenceMatcher(None, one, other).ratio()


class Callees:
    """The Python functions that editable code calls."""

    def __init__(self) -> None:
        self._functions: dict[object, Any] = {}

    def note(self, frame: FrameType) -> None:
        """As a call begins."""
        code = frame.f_code
        # One wrapper's code may serve many functions, so the place of the call tells them apart.
        key = code, frame.f_back and frame.f_back.f_lineno
        if key not in self._functions and len(self._functions) < MOST_COMPARED:
            given = frame.f_locals
            first = given.get(code.co_varnames[0]) if code.co_argcount else None
            found = [getattr(type(first), code.co_name, None), frame.f_globals.get(code.co_name)]
            found += (given.get(name) for name in code.co_freevars)
            self._functions[key] = next((each for each in found if type(each) is FunctionType), None)

    def options(self) -> dict[str, dict[str, list[str]]]:
        return {
            each.__name__: found for each in self._functions.values() if each and (found := _options(each))
        }


@cache
def _options(function: Any) -> dict[str, list[str]]:
    text, options = function.__doc__ or "", {}
    for name, hint in _parameters(function).items():
        # Its entry in a docstring of any usual style: the line that names it, and those indented beneath.
        entry = re.search(rf"^( *)(?::param (?:\w+ )?)?{name}\b *[:(].*(?:\n\1 +.*)*", text, re.MULTILINE)
        head, _, rest = (entry[0] if entry else "").partition("\n")
        words = _QUOTED.findall(hint * ("Literal" in hint)) or _QUOTED.findall(head) or _QUOTED.findall(rest)
        if len(words := list(dict.fromkeys(words))) > 1:
            options[name] = words[:MOST_VALUES]
    return options
