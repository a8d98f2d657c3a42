"""Makes the Python processes that a case starts see the candidate too, through `inherited.py`."""

from __future__ import annotations

import marshal
import os
import subprocess
import tempfile
from contextlib import suppress
from typing import Any

from .project import Project

_INHERITED = os.path.join(os.path.dirname(__file__), "inherited.py")


class Children:
    def __init__(self, project: Project, trace: bool, fallback_path: list[str]) -> None:
        """`fallback_path` goes at the end of their `sys.path`."""
        self._names = project.names
        self._folder = tempfile.mkdtemp()
        self.was_evaded = False  # whether a Python was started that ignores PYTHONPATH
        os.symlink(_INHERITED, os.path.join(self._folder, "sitecustomize.py"))
        with open(os.path.join(self._folder, "candidate"), "wb") as file:
            marshal.dump((project.changed, set(project.names) if trace else set(), fallback_path), file)
        os.environ["PYTHONPATH"] = self._leading(os.environ.get("PYTHONPATH"))
        self._hook()

    def add_lines(self, result: dict[str, Any]) -> None:
        """Add what the children ran since last time to a traced result."""
        if "lines" not in result:
            return
        for entry in os.scandir(self._folder):
            if entry.name.startswith("lines"):
                with suppress(EOFError), open(entry, "rb") as file:
                    for path, lines in marshal.load(file).items():
                        name = self._names[path]
                        result["lines"][name] = sorted({*result["lines"].get(name, ()), *filter(None, lines)})
                os.unlink(entry)

    def _leading(self, python_path: Any) -> str:
        others = os.fsdecode(python_path).split(os.pathsep) if python_path else []
        return os.pathsep.join(dict.fromkeys([self._folder, *others]))

    def _hook(self) -> None:
        # Tests often give a child an environment of their own making.
        start = subprocess.Popen.__init__

        def start_with_candidate(popen: Any, args: Any, *more: Any, **options: Any) -> None:
            given = options.get("env")
            if given is not None or os.environ.get("PYTHONPATH") != self._leading(
                os.environ.get("PYTHONPATH")
            ):
                variables = {"PYTHONDONTWRITEBYTECODE": "1", **(os.environ if given is None else given)}
                options["env"] = {**variables, "PYTHONPATH": self._leading(variables.get("PYTHONPATH"))}
            self.was_evaded |= _ignores_python_path(args)
            start(popen, args, *more, **options)

        subprocess.Popen.__init__ = start_with_candidate  # type: ignore[method-assign, assignment]


def _ignores_python_path(command: Any) -> bool:
    if not isinstance(command, (list, tuple)) or not command:
        return False
    is_python = os.path.basename(str(command[0])).startswith("python")
    return is_python and any(str(word)[:2] in ("-I", "-E", "-S") for word in command[1:3])
