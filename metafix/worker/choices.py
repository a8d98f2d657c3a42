"""What code could have said instead: the names that exist."""

from __future__ import annotations

import re
import sys
import traceback
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from difflib import SequenceMatcher
from functools import cache
from itertools import islice
from types import FrameType, ModuleType
from typing import Any

from .messages import MissingName
from .parameters import signature_of

MOST_CHOICES, MOST_COMPARED = 6, 600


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


def _parameters(function: Any) -> list[str]:
    with suppress(Exception):
        return [name for name in signature_of(function).parameters if name != "self"]
    return []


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
