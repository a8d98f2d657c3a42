"""Puts back what cases change in the project's modules, so that no candidate inherits another's cache."""

from __future__ import annotations

import sys
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from types import FunctionType, ModuleType
from typing import Any

from .project import Project, file_of

MOST_OBJECTS, MOST_LEVELS = 20_000, 5
_CACHED: Any = type(lru_cache(len))
_ATOMS = (str, bytes, int, float, bool, type(None))


class Rewind:
    def __init__(self, project: Project) -> None:
        self._project = project
        self.modules: dict[str, ModuleType] = {}  # the project's own, tests too
        self._examined: set[str] = set()
        self._seen: dict[int, object] = {}
        self._steady: list[tuple[Any, Any]] = []  # each object, and a copy of what it held
        self.changing: list[tuple[Any, Any]] = []
        self._caches: list[Any] = []

    def watch(self, *more: object) -> None:
        """The modules imported since last time, as they are now, and whatever they lead to."""
        fresh = {name: module for name, module in list(sys.modules.items()) if name not in self._examined}
        self._examined.update(fresh)
        own = {name: module for name, module in fresh.items() if self._project.is_own(file_of(module))}
        self.modules.update(own)
        pending = deque((each, 0) for each in [*more, *own.values()])
        while pending and len(self._seen) < MOST_OBJECTS:
            value, level = pending.popleft()
            if id(value) not in self._seen and level <= MOST_LEVELS:
                self._seen[id(value)] = value
                with suppress(Exception):
                    pending += ((part, level + 1) for part in self._take(value) if type(part) not in _ATOMS)

    def notice(self) -> bool:
        """Whether anything has changed that had not before. From now on, `restore` covers it."""
        changed = {id(value): (value, held) for value, held in self._steady if _differs(value, held)}
        if changed:
            self._steady = [pair for pair in self._steady if id(pair[0]) not in changed]
            self.changing += changed.values()
        return bool(changed)

    def restore(self) -> None:
        for cache in self._caches:
            cache.cache_clear()
        for value, held in self.changing:
            if _differs(value, held):
                _put_back(value, held)

    def _take(self, value: Any) -> Iterable[object]:
        """Copies what the value holds, if that can change, and gives its parts."""
        kind = type(value)
        if issubclass(kind, (dict, list, set, deque)):
            self._steady.append((value, _contents(value)))
            return list(value.values() if isinstance(value, dict) else value)
        if kind is tuple:
            return list(value)
        if kind in (staticmethod, classmethod):
            return [value.__func__]
        if issubclass(kind, ModuleType):
            is_own = value in self.modules.values()
        else:
            is_named = kind in (FunctionType, _CACHED) or issubclass(kind, type)
            is_own = (value if is_named else kind).__module__ in self.modules
        if not is_own:
            return ()
        if kind is _CACHED:
            self._caches.append(value)
            return ()
        if kind is FunctionType:
            cells = [cell.cell_contents for cell in value.__closure__ or ()]
            return [*(value.__defaults__ or ()), *cells, *vars(value).values()]
        self._steady.append((value, dict(vars(value))))
        return [part for name, part in vars(value).items() if not name.startswith("__")]


def _contents(value: Any) -> Any:
    return dict(value) if isinstance(value, dict) else set(value) if isinstance(value, set) else list(value)


def _differs(value: Any, held: Any) -> bool:
    try:
        if issubclass(type(value), (dict, list, set, deque)):
            return bool((value if type(value) is type(held) else _contents(value)) != held)
        return bool(vars(value) != held)
    except Exception:  # an array, say, that will not be compared
        return True


def _put_back(value: Any, held: Any) -> None:
    if issubclass(type(value), (dict, list, set, deque)):
        value.clear()
        (value.update if isinstance(value, (dict, set)) else value.extend)(held)
        return
    now, owner = vars(value), type if isinstance(value, type) else object
    for name in now.keys() | held.keys():
        if name not in held and (name.startswith("__") or isinstance(now[name], ModuleType)):
            held[name] = now[name]  # Python adds these only once
        elif name not in held:
            owner.__delattr__(value, name)
        elif now.get(name, held) is not held[name]:
            owner.__setattr__(value, name, held[name])
