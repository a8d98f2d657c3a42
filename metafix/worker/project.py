"""The project as the worker finds it. A candidate is in its files, so Python loads it like any other code."""

from __future__ import annotations

import importlib
import importlib.util
import marshal
import os
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from importlib.machinery import SourceFileLoader
from types import ModuleType
from typing import Any, NamedTuple

from .containment import ContainmentRules
from .inherited import lead_children, redirect
from .messages import WorkerSetup

_STANDARD_LIBRARY = os.path.join(os.path.dirname(os.path.realpath(os.__file__)), "")
_WORKER = os.path.join(os.path.dirname(os.path.realpath(__file__)), "")
MARSHAL_VERSION = 4  # which every supported Python reads


class _OwnImport(BaseException):
    """Not an ImportError, which a library might catch and then carry on differently."""


class Project:
    def __init__(self, setup: WorkerSetup) -> None:
        self.setup = setup
        self.root, self.folder, self.tree = map(self.seen, (setup.root, setup.folder, setup.tree))
        self.paths = {name: self.seen(path) for name, path in setup.files.items()}
        self.names = _Names({path: name for name, path in self.paths.items()})
        self._import_path = list(map(self.seen, setup.import_path))
        self._areas = tuple(os.path.join(self.seen(area), "") for area in setup.areas)
        self.protected: list[str] = []
        self._tried: set[str] = set()
        redirect(setup.prefix, setup.areas)
        sys.path[:0] = self._import_path

    def seen(self, path: str) -> str:
        """Return where this process finds a path of the user's."""
        return self.setup.prefix + path

    def is_own(self, path: str) -> bool:
        installed = "site-packages" in path or path.startswith((_STANDARD_LIBRARY, _WORKER))
        return bool(self.names[path]) or (path.startswith(self._areas) and not installed)

    def fallback_path(self) -> list[str]:
        """Return the end of the tests' import path, which serves a src layout that is not installed."""
        source = os.path.join(self.tree, "src")
        return [source] if os.path.isdir(source) and source not in sys.path else []

    def protect(self, path: str) -> None:
        """Stop treating a file as editable, since it has turned out to be a test or its set-up."""
        if name := self.names[path]:
            self.protected.append(name)
            self.names.update({known: "" for known in self.names if self.names[known] == name})

    def take_precedence(self) -> None:
        """Forget the modules that the worker happened to import and that the project has namesakes of."""
        first = self._import_path[0]
        for entry in os.listdir(first):
            name = entry.removesuffix(".py")
            if name in sys.modules and name not in (*sys.builtin_module_names, "__main__"):
                is_module = name != entry or os.path.exists(os.path.join(first, entry, "__init__.py"))
                for loaded in [key for key in sys.modules if is_module and key.partition(".")[0] == name]:
                    del sys.modules[loaded]

    def load(self, module: str, name: str) -> ModuleType:
        """Import a file by its name from the root. A lone file need not have an importable name."""
        path = os.path.normpath(os.path.join(self.root, name))
        levels = module.count(".") + 1 + path.endswith("/__init__.py")
        if (home := path.rsplit("/", levels)[0]) not in sys.path:
            sys.path.append(home)
        if levels > 1:
            loaded = importlib.import_module(module)
            if self.names[loaded.__file__ or ""] != self.names[path]:
                raise ImportError(f"the name {module} imports {loaded.__file__} instead of the target")
            return loaded
        spec = importlib.util.spec_from_file_location(module, path)
        assert spec and spec.loader
        loaded = sys.modules[module] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(loaded)
        return loaded

    def editable_modules(self) -> list[tuple[str, ModuleType]]:
        """Return the editable modules that are loaded, each after those that it imports."""
        found = ((self.names[file_of(module)], module) for module in list(sys.modules.values()))
        return [(name, module) for name, module in found if name]

    def preload(self, libraries: Sequence[str]) -> None:
        """Import once what every fork would. A module of the project would outlive its candidate."""
        get_code = SourceFileLoader.get_code

        def refusing(loader: SourceFileLoader, name: str) -> object:
            if self.is_own(loader.path):
                raise _OwnImport
            return get_code(loader, name)

        SourceFileLoader.get_code = refusing  # type: ignore[method-assign, assignment]
        for name in libraries:
            if name not in self._tried:
                self._tried.add(name)
                with suppress(BaseException):
                    importlib.import_module(name)
        del SourceFileLoader.get_code

    @contextmanager
    def out_of_sight(self) -> Iterator[None]:
        """Take the project off the import path, so that its `random.py` does not answer the worker."""
        full = sys.path[:]
        del sys.path[: len(self._import_path)]
        try:
            yield
        finally:
            sys.path[:] = full


class _Names(dict[str, str]):
    """The name of an editable file by any path to it, and nothing for another file."""

    def __init__(self, by_real_path: dict[str, str]) -> None:
        super().__init__(by_real_path)
        self._base_names = set(map(os.path.basename, by_real_path))

    def __missing__(self, path: str) -> str:
        is_likely = os.path.basename(path) in self._base_names or os.path.islink(path)
        self[path] = self.get(os.path.realpath(path), "") if is_likely else ""
        return self[path]


def file_of(module: object) -> str:
    # Ordinary attribute access would set off a lazy module.
    with suppress(AttributeError):
        names = object.__getattribute__(module, "__dict__")
        loader = names.get("__loader__")
        file = loader.path if issubclass(type(loader), SourceFileLoader) else names.get("__file__")
        return file if isinstance(file, str) else ""
    return ""


def is_standard(path: str) -> bool:
    return os.path.realpath(path).startswith(_STANDARD_LIBRARY) and "site-packages" not in path


def is_plumbing(path: str) -> bool:
    """Return whether a file only acts for its caller: it is the worker's or the standard library's."""
    return path.startswith(("<frozen", _WORKER)) or (is_standard(path) and not path.startswith("<"))


class Startup(NamedTuple):
    """What `inherited.py` does in each Python."""

    prefix: str = ""  # imports from `areas` are led to their twins below it
    areas: Sequence[str] = ()
    fallback_path: Sequence[str] = ()  # it ends `sys.path`
    traced: Mapping[str, str] | None = None  # the files whose lines are added to `log`
    log: str = ""
    spy: tuple[str, dict[str, str]] | None = None  # its log, and the variables before the command began
    rules: ContainmentRules | None = None

    def write(self, parent: str | None = None) -> str:
        """Make a folder that does this when it is first on PYTHONPATH, and return it."""
        folder = tempfile.mkdtemp(dir=parent)
        os.symlink(_WORKER + "inherited.py", os.path.join(folder, "sitecustomize.py"))
        with open(os.path.join(folder, "settings"), "wb") as file:
            settings: Any = (*self[:-1], tuple(self.rules or ()))
            marshal.dump(settings, file, MARSHAL_VERSION)
        return folder


def prepare_children(
    project: Project, log: str, fallback_path: list[str], rules: ContainmentRules | None
) -> str:
    """Prepare every Python that this process starts, and return the folder that does so, if one is needed."""
    if not (project.setup.prefix or log or fallback_path):
        return ""
    traced = {path: name for name, path in project.paths.items()} if log else None
    folder = Startup(
        project.setup.prefix, project.setup.areas, fallback_path, traced, log, rules=rules
    ).write()
    lead_children(folder)
    return folder
