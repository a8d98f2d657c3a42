"""Describes the library calls on a line that failed, which an upgrade may have changed."""

from __future__ import annotations

import linecache
import re
import sys
from collections.abc import Iterator
from types import FrameType, ModuleType
from typing import Any

from .project import file_of

_CALLEE = re.compile(r"(?<![\w.])([A-Za-z_][\w.]*)\(")


def library_callees(frame: FrameType, line: int) -> Iterator[tuple[str, Any]]:
    """Yield each function or class of an installed library that the line calls, with its full name."""
    for dotted in _CALLEE.findall(linecache.getline(frame.f_code.co_filename, line)):
        first, *rest = dotted.split(".")
        found = frame.f_locals.get(first, frame.f_globals.get(first))
        for name in rest:  # through an object's class, so that no property runs
            found = getattr(found if isinstance(found, (ModuleType, type)) else type(found), name, None)
        module, name = getattr(found, "__module__", None), getattr(found, "__qualname__", None)
        if callable(found) and name and "-packages" in file_of(sys.modules.get(module or "")):
            yield f"{module}.{name}", found
