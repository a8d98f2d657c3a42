"""Makes imports see the candidate's text, and never bytecode from disk, for the project's own files."""

from __future__ import annotations

import importlib
import importlib.util
import linecache
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.machinery import SourceFileLoader
from types import CodeType, ModuleType


class _OwnImport(BaseException):
    """Not an ImportError, which a library might catch and then carry on differently."""


class Project:
    def __init__(self, files: dict[str, dict[str, str]], import_path: list[str], tree: str) -> None:
        self.names = {file["path"]: name for name, file in files.items()}  # of editable files, by real path
        self.paths = {name: file["path"] for name, file in files.items()}
        self.texts = {file["path"]: file["text"] for file in files.values()}
        self.loaded: list[str] = []  # real paths of the own files that this process has imported
        self._import_path = import_path
        self._trees = tuple(os.path.join(folder, "") for folder in [tree, *import_path])
        self._compiled: dict[str, CodeType] = {}
        self._tried: set[str] = set()
        self._is_fork = False
        sys.path[:0] = import_path
        self._hook()

    def is_own(self, path: str) -> bool:
        installed = "site-packages" in path or path.startswith((_STANDARD_LIBRARY, _WORKER))
        return path in self.texts or (path.startswith(self._trees) and not installed)

    def use(self, changes: dict[str, str]) -> None:
        """In a fork: from here on, imports and tracebacks see `changes`."""
        self._is_fork = True
        for name, text in changes.items():
            self.texts[self.paths[name]] = text
            self._compiled.pop(self.paths[name], None)
        # The project's modules win over their namesakes that the worker happened to import.
        for entry in os.listdir(self._import_path[0]) if self._import_path else ():
            name = entry.removesuffix(".py")
            is_module = name != entry or os.path.exists(
                os.path.join(self._import_path[0], entry, "__init__.py")
            )
            if name in sys.modules and is_module and name not in (*sys.builtin_module_names, "__main__"):
                for loaded in [key for key in sys.modules if key.partition(".")[0] == name]:
                    del sys.modules[loaded]

    def load(self, module: str, path: str) -> ModuleType:
        """Import the target. A lone file is loaded by its path, so its name need not be importable."""
        if os.path.dirname(path) != self._import_path[0]:
            loaded = importlib.import_module(module)
            if not os.path.samefile(loaded.__file__ or "", path):
                raise ImportError(f"the name {module} imports {loaded.__file__} instead of the target")
            return loaded
        spec = importlib.util.spec_from_file_location(module, path)
        assert spec and spec.loader
        loaded = sys.modules[module] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(loaded)
        return loaded

    def imported(self) -> dict[str, list[str]]:
        files = (
            (name, getattr(module, "__dict__", {}).get("__file__"))
            for name, module in list(sys.modules.items())
        )
        fresh = [(name, file) for name, file in files if name not in self._tried and isinstance(file, str)]
        return {"libraries": [name for name, file in fresh if not self.is_own(file)], "own": self.loaded}

    def warm(self, libraries: list[str], own: list[str]) -> None:
        """Do once what every fork would repeat: import the libraries, compile the project's files."""
        for name in libraries:
            if name not in self._tried:
                self._tried.add(name)
                with suppress(BaseException):
                    importlib.import_module(name)
        for path in own:
            with suppress(SyntaxError, OSError):
                self._compiled[path] = self._code(path)

    @contextmanager
    def out_of_sight(self) -> Iterator[None]:
        """For the worker's own imports, which a project's `random.py` must not answer."""
        full = sys.path[:]
        del sys.path[: len(self._import_path)]
        try:
            yield
        finally:
            sys.path[:] = full

    def _code(self, path: str) -> CodeType:
        if path in self._compiled:
            return self._compiled[path]
        if path in self.texts:
            return compile(self.texts[path], path, "exec", dont_inherit=True)
        with open(path, "rb") as file:
            return compile(file.read(), path, "exec", dont_inherit=True)

    def _hook(self) -> None:
        # On the loader's class, so that every way of importing is covered, editable installs included.
        from_disk = SourceFileLoader.get_code

        def get_code(loader: SourceFileLoader, fullname: str) -> CodeType | None:
            path = os.path.realpath(loader.path)
            if not self.is_own(path):
                return from_disk(loader, fullname)
            if not self._is_fork:
                raise _OwnImport
            self.loaded.append(path)
            if path in self.texts:
                lines = [line + "\n" for line in self.texts[path].split("\n")]
                linecache.cache[path] = (len(self.texts[path]), None, lines, path)
            return self._code(path)

        SourceFileLoader.get_code = get_code  # type: ignore[method-assign, assignment]


_STANDARD_LIBRARY = os.path.join(os.path.dirname(os.path.realpath(os.__file__)), "")
_WORKER = os.path.join(os.path.dirname(os.path.realpath(__file__)), "")
