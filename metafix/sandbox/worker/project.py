"""Makes imports see the candidate's text, and never bytecode from disk, for the project's own files."""

from __future__ import annotations

import binascii
import importlib
import importlib.util
import linecache
import marshal
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib.machinery import SourceFileLoader
from types import CodeType, ModuleType
from typing import Any


class _OwnImport(BaseException):
    """Not an ImportError, which a library might catch and then carry on differently."""


class Project:
    def __init__(self, files: dict[str, dict[str, str]], import_path: list[str], tree: str) -> None:
        self.names = {file["path"]: name for name, file in files.items()}  # of editable files, by real path
        self.paths = {name: file["path"] for name, file in files.items()}
        self.texts = {file["path"]: file["text"] for file in files.values()}
        self.loaded: list[str] = []  # real paths of the own files that this process has imported
        self.changed: dict[str, str] = {}  # the candidate's texts, by real path
        self.tree = tree
        # A runner may say what is compiled in place of a file's source.
        self.prepare: Callable[[str, str | bytes], Any] = lambda path, source: source
        self._import_path = import_path
        self._trees = tuple(os.path.join(folder, "") for folder in [tree, *import_path])
        self._compiled: dict[str, CodeType] = {}
        self._newly_compiled: dict[str, CodeType] = {}
        self._tried: set[str] = set()
        self._settings: dict[str, str] = {}
        self._unswayed: set[str] | None = None  # the modules from before the project set a variable
        self._is_fork = False
        sys.path[:0] = import_path
        self._hook()

    def is_own(self, path: str) -> bool:
        installed = "site-packages" in path or path.startswith((_STANDARD_LIBRARY, _WORKER))
        return path in self.texts or (path.startswith(self._trees) and not installed)

    def use(self, changes: dict[str, str]) -> None:
        """In a fork: from here on, imports and tracebacks see `changes`."""
        self._is_fork = True
        self._settings = _settings()
        for name, text in changes.items():
            self.texts[self.paths[name]] = self.changed[self.paths[name]] = text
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

    def imported(self) -> dict[str, Any]:
        """What this fork did that `warm` could do once. A candidate has no say in what outlives it."""
        if self.changed:
            return {}
        libraries = []
        for name, module in list(sys.modules.items()):
            file = None if name in self._tried else _file_of(module)
            if file and not self.is_own(os.path.realpath(file)):
                self._tried.add(name)
                # A library may read, as it is imported, a variable that the project has just set.
                if self._unswayed is None or name in self._unswayed or is_standard(file):
                    libraries.append(name)
        code = {
            path: binascii.b2a_base64(marshal.dumps(code)).decode()
            for path, code in self._newly_compiled.items()
        }
        self._newly_compiled = {}
        return {"libraries": libraries, "code": code} if libraries or code else {}

    def warm(self, libraries: list[str], code: dict[str, str]) -> None:
        """Do once what every fork would repeat: import the libraries, compile the project's files."""
        for name in libraries:
            if name not in self._tried:
                self._tried.add(name)
                with suppress(BaseException):
                    importlib.import_module(name)
        self._tried.update(sys.modules)
        self._compiled.update({path: marshal.loads(binascii.a2b_base64(code[path])) for path in code})

    @contextmanager
    def out_of_sight(self) -> Iterator[None]:
        """For the worker's own imports, which a project's `random.py` must not answer."""
        full = sys.path[:]
        del sys.path[: len(self._import_path)]
        try:
            yield
        finally:
            sys.path[:] = full

    def code(self, path: str) -> CodeType:
        """An own file, compiled."""
        self.loaded.append(path)
        source: str | bytes | None = self.texts.get(path)
        if isinstance(source, str):
            linecache.cache[path] = (len(source), None, [line + "\n" for line in source.split("\n")], path)
        if path in self._compiled:
            return self._compiled[path]
        if source is None:
            with open(path, "rb") as file:
                source = file.read()
        code: CodeType = compile(self.prepare(path, source), path, "exec", dont_inherit=True)
        self._compiled[path] = self._newly_compiled[path] = code
        return code

    def _hook(self) -> None:
        # On the loader's class, so that every way of importing is covered, editable installs included.
        from_disk = SourceFileLoader.get_code

        def get_code(loader: SourceFileLoader, fullname: str) -> CodeType | None:
            path = os.path.realpath(loader.path)
            if not self.is_own(path):
                if self._is_fork and self._unswayed is None and _settings() != self._settings:
                    self._unswayed = set(sys.modules) - {fullname}
                return from_disk(loader, fullname)
            if not self._is_fork:
                raise _OwnImport
            return self.code(path)

        SourceFileLoader.get_code = get_code  # type: ignore[method-assign, assignment]


def _file_of(module: object) -> str | None:
    # Ordinary attribute access would set off a lazy module.
    with suppress(AttributeError):
        file = object.__getattribute__(module, "__dict__").get("__file__")
        return file if isinstance(file, str) else None
    return None


def _settings() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if not name.startswith(_OF_THE_RUNNER)}


def is_standard(path: str) -> bool:
    return os.path.realpath(path).startswith(_STANDARD_LIBRARY) and "site-packages" not in path


_OF_THE_RUNNER = ("PYTEST_", "PYTHONPATH")
_STANDARD_LIBRARY = os.path.join(os.path.dirname(os.path.realpath(os.__file__)), "")
_WORKER = os.path.join(os.path.dirname(os.path.realpath(__file__)), "")
