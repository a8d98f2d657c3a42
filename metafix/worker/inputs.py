"""What a traced case is fed: the files that it reads, and the long values that reach editable code."""

from __future__ import annotations

import inspect
import os
import sys
import tempfile
import traceback
from contextlib import suppress
from pathlib import Path
from types import FrameType
from typing import Any

from .inherited import paths_read
from .project import Project
from .values import brief

MOST_FILES, MOST_VALUES = 200, 3
SHORTEST, LONGEST_OBJECT, LONGEST_TEXT = 250, 4000, 100_000
_CODE = (".py", ".pyc", ".so")


class Inputs:
    def __init__(self, project: Project) -> None:
        self._project = project
        self._temporary = os.path.join(os.path.realpath(tempfile.gettempdir()), "")
        self.loaded: list[str] = []
        self.opened: dict[str, bool] = {}
        self.code: dict[str, None] = {}
        self._made: dict[str, None] = {}
        self._arguments: dict[str, str] = {}
        sys.addaudithook(self._on_event)

    def begin(self) -> None:
        self.loaded = list(dict.fromkeys([*self.loaded, *self.opened]))[:MOST_FILES]
        self.opened, self._made, self._arguments = {}, {}, {}

    def note_arguments(self, frame: FrameType) -> None:
        for name in inspect.getargs(frame.f_code).args if len(self._arguments) < MOST_VALUES else ():
            if name not in ("self", "cls"):
                value = frame.f_locals.get(name)
                text = value[:LONGEST_TEXT] if type(value) is str else brief(value, LONGEST_OBJECT)
                if len(text) >= SHORTEST and not any(text in other for other in self._arguments.values()):
                    self._arguments[f"the argument `{name}` of {frame.f_code.co_name}"] = text

    def code_files(self) -> list[str]:
        """Return the project's Python files that were run or read."""
        paths = map(os.path.realpath, list(self.code))
        own = (path for path in paths if self._project.is_own(path) and os.path.isfile(path))
        return [os.path.relpath(path, self._project.root) for path in own]

    def values(self) -> dict[str, str]:
        """A file that the case made is gone by the time that metafix could read it."""
        made = {}
        for path in list(self._made)[:MOST_VALUES]:
            with suppress(OSError), open(path, "rb") as file:
                text = file.read(LONGEST_TEXT).decode(errors="backslashreplace")
                made[f"the temporary file {os.path.basename(path)}"] = text
        return {**made, **self._arguments}

    def _on_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "exec":
            self.code[getattr(arguments[0], "co_filename", "")] = None
        else:
            for path in paths_read(event, arguments):
                self.note_read(path)

    def note_read(self, path: str, is_in_child: bool = False) -> None:
        if path.endswith(".py"):
            self.code[path] = None
        elif not path.endswith(_CODE) and os.path.isfile(path):
            self._note(os.path.realpath(path), is_in_child)

    def _note(self, path: str, is_in_child: bool) -> None:
        project = self._project
        files = [frame.f_code.co_filename for frame, _ in traceback.walk_stack(sys._getframe())]
        is_by_editable = any(project.names[file] for file in files)
        if path.startswith(self._temporary) and not project.is_own(path):
            if is_by_editable and not path.startswith(sys.prefix):
                self._made[path] = None
        elif (is_in_child or any(map(project.is_own, files))) and len(self.opened) < MOST_FILES:
            if project.is_own(path):
                name = os.path.relpath(path, project.root)
            elif not any(map(Path(path).is_relative_to, project.setup.shown)):
                name = os.path.relpath(path, project.setup.root)
            else:
                return
            self.opened[name] = self.opened.get(name) or is_by_editable
