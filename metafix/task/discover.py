"""From a command line to tasks."""

import os
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from metafix import project
from metafix.credentials import in_command
from metafix.errors import SetupError
from metafix.records import Started
from metafix.task.command import Command, is_program, read_command
from metafix.task.load import command_task, load_task, pytest_task
from metafix.task.options import Options, ProjectSettings
from metafix.task.python import find_python
from metafix.task.task import Task

# Other tools have a task.yaml too.
_TASK_KEY = re.compile(rb"^(target|tests|cases) *:|^\{|^\xff\xfe", re.MULTILINE)


@dataclass(frozen=True)
class Request:
    """A task that has been named but not read, since one bad task must not stop the others."""

    label: str
    file: Path | None = None
    command: Command | None = None
    tests: tuple[str, ...] = ()  # the paths among pytest's arguments, from the root
    pytest_args: tuple[str, ...] = ()
    python: str | None = None  # that was told to run pytest

    def load(self, root: Path, settings: ProjectSettings, options: Options) -> Task:
        if self.file:
            return load_task(self.file, root, settings, options)
        if self.command:
            return command_task(self.command, root, settings, options)
        options = options.model_copy(update={"python": options.python or self.python})
        return pytest_task(self.label, self.tests, self.pytest_args, root, settings, options)


def discover(paths: Sequence[str], root: Path, choice: Sequence[str] = ()) -> list[Request]:
    """Each task file is a task; all the other paths together are one pytest task.

    `choice` holds pytest's options that choose among the tests.
    """
    files: list[Path] = []
    tests: list[str] = []
    for given in paths:
        path = Path(given.partition("::")[0])
        if os.path.isdir(path):
            found = [] if choice else _task_files(path)
            files += found
            tests += [] if found else [given]
        elif path.suffix.lower() in (".yaml", ".yml"):
            files.append(path)
        elif not os.path.exists(path):
            is_command = given == paths[0] and re.fullmatch(r"pytest|python[\d.]*|uv|poetry", given)
            advice = f"; a command goes after two dashes: metafix run -- {shlex.join(paths)}"
            raise SetupError(f"{given}: no such file or folder" + advice * bool(is_command))
        elif is_program(path):
            command = shlex.join(["python", *paths[paths.index(given) :]])
            raise SetupError(f"{given} holds no tests; to repair it from a crash: metafix run -- {command}")
        elif path.suffix in (".py", ".txt", ".rst", ".md"):
            tests.append(given)
        else:
            raise SetupError(f"{given}: not a task file (.yaml), a folder or a pytest file")
    if files and choice and not tests:
        raise SetupError(f"{choice[0]} chooses among pytest's tests, and {files[0]} is a task file")
    if not paths and not choice:
        files = [f for f in _task_files(root) if os.access(f, os.R_OK) and _TASK_KEY.search(f.read_bytes())]
    by_label = {project.relative(file.parent.resolve() / file.name, root): file for file in files}
    requests = [Request(label, file) for label, file in by_label.items()]
    return requests + [_pytest([*tests, *choice], Path.cwd(), root)] * bool(tests or not files)


def from_command(command: Command, root: Path, choice: Sequence[str] = ()) -> Request:
    if command.is_pytest:
        return _pytest([*command.arguments, *choice], command.folder, root, command.chosen_python)
    if choice:
        raise SetupError(f"{choice[0]} chooses among pytest's tests, and `{command.text}` does not run them")
    return Request(command.text, command=command)


def are_paths(words: Sequence[str], root: Path, python: str | None) -> bool:
    """After `--` there may also be plain paths, as for any program. A package's folder may share a name."""
    path = Path(words[0].partition("::")[0])
    if path.is_dir():
        return "/" in words[0] or not read_command(words, root).installed(find_python(python, root))
    is_test = path.suffix in (".py", ".txt", ".rst", ".md") and not is_program(path)
    return is_test or path.suffix.lower() in (".yaml", ".yml") or words[0].startswith("-")


def holds_only_source(path: Path, root: Path) -> bool:
    """A module, or a folder of them with no test and no task file."""
    files = [each for each in (project.walk(path) if path.is_dir() else [path]) if each.is_file()]
    modules = [each for each in files if each.suffix == ".py"]
    has_tests = any(project.is_test_or_setup(each.absolute(), root) for each in modules)
    return bool(modules) and not has_tests and not any(map(project.is_task_file, files))


def as_before(started: Started, root: Path) -> Request:
    """The task of a stored run."""
    if started.command:
        stdin = root / started.stdin if started.stdin else None
        return from_command(read_command(started.command, (root / started.folder).resolve(), stdin), root)
    return discover([os.path.join(root, path) for path in started.paths], root)[0]


def _task_files(folder: Path) -> list[Path]:
    return [each for each in project.walk(folder) if project.is_task_file(each) and each.is_file()]


def _pytest(words: Sequence[str], folder: Path, root: Path, python: str | None = None) -> Request:
    """pytest will run at the root, so each word that names a file is made to start there."""
    arguments, tests = [], []
    for previous, word in zip(["", *words], words, strict=False):
        option, equals, value = word.partition("=") if word.startswith("-") else ("", "", word)
        file, mark, node = value.partition("::")
        if file and previous not in ("-k", "-m", "-p") and os.path.exists(folder / file):
            word = option + equals + project.relative((folder / file).resolve(), root) + mark + node
            tests += [word] * (not option and not previous.startswith("--"))
        elif file.endswith(".py") and not option:
            raise SetupError(f"{word}: no such file or folder")
        arguments.append(word)
    label = (
        " ".join(tests)
        if tests and tests == arguments
        else shlex.join(["pytest", *in_command(arguments, root)[0]])
    )
    return Request(label, tests=tuple(tests), pytest_args=tuple(arguments), python=python)
