"""Which of the project's files a model may see."""

import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path, PurePosixPath

from pathspec import GitIgnoreSpec

from metafix import project
from metafix.privacy.secrets import Secrets
from metafix.source.history import ignored
from metafix.task.task import Task

LARGEST_READ = 2_000_000
SCANNED_IN_ALL = 1_000_000
EXCLUDED, NO_DATA = "`exclude` names it", "`data` is false"


class Privacy:
    """Paths are from the project's root."""

    def __init__(self, task: Task) -> None:
        self._task, self._root = task, task.root
        self._excluded = GitIgnoreSpec.from_lines(task.exclude)
        self._target = task.target and project.relative(task.target.path, task.root)
        self._editable = {project.relative(path, task.root) for path in task.edit}
        self.secrets = Secrets(self._smallest_texts(), (os.environ.get(n, "") for n in task.options.env))

    @cached_property
    def files(self) -> list[str]:
        return [name for name, path in self._entries.items() if os.path.isfile(path)]

    def named(self, base_name: str) -> list[str]:
        return [name for name in self.files if f"/{name}".endswith(f"/{base_name}")]

    def exists(self, name: str) -> bool:
        return os.path.isfile(self._root / name)

    def is_refused(self, name: str) -> bool:
        """By the project's settings, as opposed to by default."""
        return self.why_not(name) in (EXCLUDED, NO_DATA)

    def allows(self, name: str) -> bool:
        return not self.why_not(name)

    def why_not(self, name: str) -> str:
        path = self._root / name
        if path == self._task.file or project.is_task_file(path):
            return "it is a task file"
        if os.path.islink(path) and name not in self._editable:
            real = project.relative(Path(os.path.realpath(path)), self._root)
            return self.why_not(real) if real != name and not self._rule(name) else "it is a link"
        return self._rule(name)

    def unsendable(self) -> Iterator[Path]:
        """Files and folders, of each only the outermost."""
        closed: set[Path] = set()
        open_folders = {folder for name in self.files if self.allows(name) for folder in Path(name).parents}
        for name, path in self._entries.items():
            is_folder = os.path.isdir(path) and not os.path.islink(path)
            is_closed = Path(name) not in open_folders if is_folder else not self.allows(name)
            if is_closed and closed.isdisjoint(path.parents):
                closed.add(path)
                yield path

    def read(self, name: str) -> bytes:
        """Its start, if it is very large."""
        with suppress(OSError):
            if (path := self._root / name).is_file():
                with path.open("rb") as file:
                    return file.read(LARGEST_READ)
        return b""

    def text(self, name: str) -> str:
        """For showing: its credentials are known from here on, even if the part shown lacks their names."""
        self.secrets.learn(text := self.read(name).decode(errors="backslashreplace"))
        return text

    def _rule(self, name: str) -> str:
        if name == self._target and self._task.is_prompt:
            return ""
        if (is_excluded := self._excluded.check_file(name).include) is not None:
            reason = EXCLUDED * is_excluded
        elif name == self._target:
            reason = ""
        elif name.startswith("../") and name not in self._editable:
            reason = "it is outside the project"
        elif any(part.startswith(".") and part != ".." for part in PurePosixPath(name).parts):
            reason = "it is hidden"
        else:
            reason = "git ignores it" * self._is_ignored(name)
        is_data = not name.endswith(".py") and name != self._target
        return reason or NO_DATA * (is_data and not self._task.data)

    def _is_ignored(self, name: str) -> bool:
        if name not in self._entries and not name.startswith("../"):  # deleted, or in a foreign folder
            return bool(self._ignoring([name]))
        return name in self._ignored

    @cached_property
    def _entries(self) -> dict[str, Path]:
        start = len(str(self._root).rstrip("/")) + 1
        return {str(path)[start:]: path for path in project.walk(self._root)}

    @cached_property
    def _ignored(self) -> set[str]:
        return self._ignoring(list(self._entries))

    def _ignoring(self, names: list[str]) -> set[str]:
        found = ignored(self._root, [".", *names])
        if found is None or "." in found:  # an unpacked archive, or a project inside an ignored folder
            rules = GitIgnoreSpec.from_lines(self.read(".gitignore").decode(errors="replace").splitlines())
            return set(filter(rules.match_file, names))
        return found

    def _smallest_texts(self) -> Iterator[str]:
        """Settings are small. Other files are searched for credentials when they come to be shown."""
        sizes, left = {}, SCANNED_IN_ALL
        for name in self.files:
            with suppress(OSError):
                sizes[name] = os.path.getsize(self._root / name)
        for name in sorted(sizes, key=lambda name: sizes[name]):
            if (left := left - max(sizes[name], 500)) < 0:
                return
            if b"\0" not in (data := self.read(name)):
                yield data.decode(errors="replace")
