"""Reads a traceback: what was raised and where, the names that exist, and what an assertion compared."""

from __future__ import annotations

import inspect
import linecache
import re
import sys
import traceback
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from difflib import SequenceMatcher
from itertools import islice
from types import FrameType, ModuleType
from typing import Any

from .messages import Frame, MissingName, RaisedError
from .project import file_of
from .values import approximately, columns_of, glimpse, is_whole, kind_of, rows_of

FRAMES_KEPT = 6
MOST_CHOICES, MOST_NAMES, LONGEST_SIGNATURE = 6, 600, 700
MOST_COMPARED = 100_000  # values on a side, which are sent for every candidate that fails
_LIBRARIES = ("unittest", "numpy", "pandas", "polars")
_ASSERTS_EQUALITY = re.compile(r"assert(?!Not|_not|Less|Greater).*(?<!_not_)([Ee]qual|allclose)")
_KEYWORD = re.compile(r"unexpected keyword argument '(\w+)'|'(\w+)' is an invalid keyword")
_CALLEE = re.compile(r"(?<![\w.])([A-Za-z_][\w.]*)\(")
_TEMPORARY = "@py_assert"  # marks a frame whose assertions pytest has rewritten


def editable_frames(error: BaseException, names: Mapping[str, str]) -> list[Frame]:
    """Return the innermost frames in the editable files, which `names` tells."""
    places = [
        (f.f_code.co_filename, line, f.f_code.co_name) for f, line in traceback.walk_tb(error.__traceback__)
    ]
    if isinstance(error, SyntaxError):
        places.append((error.filename or "", error.lineno or 1, "<module>"))
    return [Frame(names[file], line, function) for file, line, function in places if names[file] and line][
        -FRAMES_KEPT:
    ]


def describe(error: BaseException, names: Mapping[str, str]) -> RaisedError:
    message, module, about, missing = "", "", "", None
    with suppress(Exception):
        # Notes are where Hypothesis, for one, names the failing input.
        message = "\n".join([str(error)[:1000], *getattr(error, "__notes__", ())])[:1500]
    if isinstance(error, ModuleNotFoundError):
        module = error.name or ""
    elif isinstance(error, (ImportError, AttributeError)):
        about = names[getattr(error, "path", None) or file_of(getattr(error, "obj", None))]
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__) if names[frame.f_code.co_filename]]
    with suppress(Exception):
        missing = _missing(error, frames[-1]) if frames else None
    raised = RaisedError([kind.__name__ for kind in type(error).__mro__], message, module, about, missing)
    with suppress(Exception):
        raised = replace(raised, library=_library(error, names, missing))
    with suppress(Exception):
        if (first := _first_of_chain(error)) is not error:
            cause = f"{type(first).__name__}: {str(first)[:1000]}"
            return replace(raised, cause=cause, cause_frames=editable_frames(first, names))
    return raised


def _library(error: BaseException, names: Mapping[str, str], missing: MissingName | None) -> list[str]:
    """Return what an installed library has in place of a missing name, or the signatures of a bad call."""
    if missing and "-packages" in file_of(sys.modules.get(missing.owner)):
        return [", ".join(f"{missing.owner}.{name}" for name, _ in missing.choices)]
    if not isinstance(error, TypeError):
        return []
    places = [each for each in traceback.walk_tb(error.__traceback__) if names[each[0].f_code.co_filename]]
    return [
        f"{name}{signature_of(callee)}"[:LONGEST_SIGNATURE] for name, callee in _library_callees(*places[-1])
    ]


def _library_callees(frame: FrameType, line: int) -> Iterator[tuple[str, Any]]:
    """Yield each function or class of an installed library that the line calls, with its full name."""
    for dotted in _CALLEE.findall(linecache.getline(frame.f_code.co_filename, line)):
        first, *rest = dotted.split(".")
        found = frame.f_locals.get(first, frame.f_globals.get(first))
        for name in rest:  # through an object's class, so that no property runs
            found = getattr(found if isinstance(found, (ModuleType, type)) else type(found), name, None)
        module, name = getattr(found, "__module__", None), getattr(found, "__qualname__", None)
        if callable(found) and name and "-packages" in file_of(sys.modules.get(module or "")):
            yield f"{module}.{name}", found


def _first_of_chain(error: BaseException) -> BaseException:
    """Follow even a context that `from None` hides from users, since it tells where the trouble began."""
    chain = [error]
    while (earlier := chain[-1].__cause__ or chain[-1].__context__) and earlier not in chain:
        chain.append(earlier)
    return chain[-1]


def _missing(error: BaseException, frame: FrameType) -> MissingName | None:
    """Return the name that `frame` asked for in vain, with those that it could have had."""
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
        tables = [each.keys() for each in values if hasattr(type(each), "keys")]
        keys = (other for table in tables if key not in table for other in islice(table, MOST_NAMES))
        return MissingName("key", key, _nearest(key, (k for k in keys if isinstance(k, str) and len(k) < 80)))
    if isinstance(error, TypeError) and (found := _KEYWORD.search(message)):
        name, called = found[1] or found[2], frame.f_code.co_names
        functions = [*values, *map(frame.f_builtins.get, called)]
        functions += (getattr(type(value), method, None) for value in values for method in called)
        # A module's text may be all that names the keywords which its functions hand on to C.
        sources = (each for each in functions if callable(each) or isinstance(each, ModuleType))
        keywords = (keyword for each in sources for keyword in _keywords(each))
        return MissingName("keyword", name, _nearest(name, keywords))
    return None


def _at_hand(frame: FrameType) -> Iterator[Any]:
    """Yield the frame's variables, the globals that it names, and their fields that it names."""
    names = frame.f_code.co_names
    variables = [] if frame.f_locals is frame.f_globals else list(frame.f_locals.values())
    for value in [*variables, *(frame.f_globals[name] for name in names if name in frame.f_globals)]:
        yield value
        with suppress(Exception):  # a proxy may raise anything
            fields = vars(value)
            yield from (fields[name] for name in names if name in fields)


def _keywords(function: Any) -> list[str]:
    """Return a function's parameters. One written in C may name them only in its text, or its class's."""
    if parameters := signature_of(function).parameters:
        return [name for name in parameters if name != "self"]
    owner = getattr(function, "__objclass__", function)
    return re.findall("[a-z_]{3,}", f"{function.__doc__} {owner.__doc__}")


def signature_of(target: Any) -> inspect.Signature:
    """Return the signature, or an empty one if it has none."""
    try:
        if sys.version_info >= (3, 14):
            from annotationlib import Format

            # Annotations are evaluated only now, and may name what only a type checker imports.
            return inspect.signature(target, annotation_format=Format.FORWARDREF)
        return inspect.signature(target)
    except (ValueError, TypeError):
        return inspect.Signature()


def _nearest(name: str, options: Iterable[str]) -> list[tuple[str, float]]:
    public = (each for each in dict.fromkeys(options) if each != name and not each.startswith("__"))
    scored = [(option, name_likeness(name, option)) for option in islice(public, MOST_NAMES)]
    return sorted(scored, key=lambda pair: (-pair[1], pair[0]))[:MOST_CHOICES]


def name_likeness(one: str, other: str) -> float:
    """Return a likeness from 0 to 1, with no regard to case, spaces and underscores."""
    one, other = (re.sub(r"[\s_]", "", each).lower() for each in (one, other))
    return SequenceMatcher(None, one, other).ratio()


def encode_sides(left: Any, right: Any) -> list[Any]:
    return [glimpse(left, MOST_COMPARED), glimpse(right, MOST_COMPARED)]


def compared_in(error: BaseException, by_operator: list[Any]) -> list[Any]:
    """Return the two sides of a failed assertion. `by_operator` has those of pytest's last `==`."""
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    if not isinstance(error, AssertionError) or not frames:
        return []
    with suppress(Exception):  # all this leans on other projects' private names
        for frame in frames:
            library = frame.f_globals.get("__name__", "").partition(".")[0]
            if library in _LIBRARIES and _ASSERTS_EQUALITY.match(frame.f_code.co_name):
                return _arguments(frame)
        if any(name.startswith(_TEMPORARY) for name in frames[-1].f_locals):
            return by_operator
    return []


def _arguments(frame: FrameType) -> list[Any]:
    code, given = frame.f_code, frame.f_locals
    left, right = [given[name] for name in code.co_varnames[: code.co_argcount] if name != "self"][:2]
    if code.co_name == "assertCountEqual":
        sides = [{"type": "list", "members": side["items"]} for side in encode_sides(list(left), list(right))]
    else:
        sides = [_as_checked(side, given) for side in encode_sides(left, right)]
    if (tolerance := _tolerance(given)) and is_whole(sides[1]):
        sides[1] = approximately(sides[1], *tolerance)
    return sides


def _tolerance(given: Mapping[str, Any]) -> tuple[float, float] | None:
    numbers = {name: value for name, value in given.items() if type(value) in (int, float)}
    if given.get("check_exact") is True:
        return None
    if "decimal" in numbers:
        return 0, 1.5 * 10 ** -numbers["decimal"]
    if "rtol" in given or "rel_tol" in given:
        relative = numbers.get("rtol", numbers.get("rel_tol", 1e-5))
        return relative, numbers.get("atol", numbers.get("abs_tol", 1e-8))
    return None


def _as_checked(side: Any, given: Mapping[str, Any]) -> Any:
    """Return a table without what the test chose to ignore."""
    if kind_of(side) not in ("frame", "series"):
        return side
    ignored = {name for name, value in given.items() if value is False}
    if ignored & {"check_dtype", "check_dtypes"}:
        for _, column in columns_of(side):
            column["dtype"] = "any"
    if "check_index" in ignored:
        side.pop("index", None)
    if "check_names" in ignored and "name" in side:
        side["name"] = None
    if "pairs" in side and (given.get("check_like") or "check_column_order" in ignored):
        side["pairs"].sort(key=lambda pair: repr(pair[0]))
    if ignored & {"check_row_order", "check_order"} or (given.get("check_like") and "index" in side):
        columns = side.get("index", []) + columns_of(side)
        rows = sorted((row["items"] for row in rows_of(columns)["items"]), key=repr)
        for (_, column), cells in zip(columns, zip(*rows)):
            column["items"] = list(cells)
    return side
