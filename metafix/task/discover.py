"""From the paths on a command line to tasks."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from metafix import project
from metafix.errors import SetupError
from metafix.task.load import load_task, pytest_task
from metafix.task.options import Options, ProjectSettings
from metafix.task.task import Task


@dataclass(frozen=True)
class Request:
    """A task that has been named but not read, since one bad task must not stop the others."""

    label: str
    file: Path | None = None
    tests: tuple[str, ...] = ()

    def load(self, root: Path, settings: ProjectSettings, options: Options) -> Task:
        if self.file:
            return load_task(self.file, root, settings, options)
        return pytest_task(self.tests, root, settings, options)


def discover(paths: Sequence[str], root: Path) -> list[Request]:
    """Each task file is a task; all the other paths together are one pytest task."""
    files: list[Path] = []
    tests: list[str] = []
    for given in paths:
        path = Path(given.partition("::")[0])
        if os.path.isdir(path):
            found = [each for each in project.walk(path) if project.is_task_file(each) and each.is_file()]
            files += found
            tests += [] if found else [given]
        elif path.suffix.lower() in (".yaml", ".yml"):
            files.append(path)
        elif not os.path.exists(path):
            raise SetupError(f"{given}: no such file or folder")
        elif path.suffix in (".py", ".txt", ".rst", ".md"):
            tests.append(given)
        else:
            raise SetupError(f"{given}: not a task file (.yaml), a folder or a pytest file")
    by_label = {project.relative(file.parent.resolve() / file.name, root): file for file in files}
    requests = [Request(label, file) for label, file in by_label.items()]
    return requests + [Request(" ".join(tests), tests=tuple(tests))] * bool(tests)
