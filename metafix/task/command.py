"""The command that a task may be about, and what metafix knows of test runners and how to start them."""

import os
import re
import shlex
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from metafix import project
from metafix.credentials import PLACEHOLDER, in_command
from metafix.errors import SetupError
from metafix.task.python import has_pytest

WRAPPERS = ("uv", "poetry", "pipenv", "pdm", "pixi")  # whose `run` only chooses the environment
HARMLESS_FLAGS = ("-u", "-B")
EXAMPLE = "metafix run -- python etl.py in.csv"
_PYTHON = re.compile(r"python[\d.]*")
_PYTHON_SCRIPT = re.compile(rb"#!.*python|#!/bin/sh\n'''exec' .*python")  # the latter, for long paths
_PROGRAM = re.compile(rb"__name__ *== *.__main__|sys\.argv|argparse")
_TEST = re.compile(rb"def test|class Test|unittest|pytest|>>>")


@dataclass(frozen=True)
class Command:
    """What follows `--`: any command, read without running it."""

    words: tuple[str, ...]  # as typed
    folder: Path
    stdin: Path | None = None
    interpreter: str = ""  # as named, if it is
    module: str = ""
    program: str = ""  # a script's path, or the name of one that a package installs
    arguments: tuple[str, ...] = ()

    @property
    def text(self) -> str:
        source = f" < {shlex.quote(project.relative(self.stdin, self.folder))}" if self.stdin else ""
        return shlex.join(self.masked) + source

    @cached_property
    def masked(self) -> list[str]:
        """Return the words as they are shown and stored, with placeholders for credentials."""
        return in_command(self.words, self.folder)[0]

    @property
    def is_pytest(self) -> bool:
        return self.module == "pytest" or Path(self.program).name in ("pytest", "py.test")

    @property
    def chosen_python(self) -> str | None:
        """The interpreter that the command names. A plain `python` names none: it means the project's."""
        if "/" in self.interpreter:
            return str(self.folder / self.interpreter)
        return self.interpreter if self.interpreter not in ("", "python", "python3") else None

    @property
    def is_django_test(self) -> bool:
        is_django = self.module == "django" or Path(self.program).name in ("manage.py", "django-admin")
        return is_django and self.arguments[:1] == ("test",)

    @property
    def is_unittest(self) -> bool:
        return self.module == "unittest" or self.is_django_test

    @property
    def argv(self) -> list[str]:
        """Return the words to start it with, once the project's environment is first on the PATH."""
        start = ["-m", self.module] if self.module else [self.program]
        if self.interpreter or self.program.endswith(".py"):
            start.insert(0, self.interpreter or "python")
        return [*start, *self.arguments]

    def script(self, python: Path) -> Path | None:
        """Return the Python file that runs first; nothing for another program, or a library's module."""
        if self.module:
            stem = self.module.replace(".", "/")
            files = (f"{top}/{stem}{end}" for top in (".", "src") for end in ("/__main__.py", ".py"))
            return next(filter(os.path.isfile, (self.folder / file for file in files)), None)
        if self.interpreter or "/" in self.program or self.program.endswith(".py"):
            path = self.folder / self.program
            if os.path.isfile(path) and (self.interpreter or path.suffix == ".py" or _is_python(path)):
                return path
            if not shutil.which(path):
                raise SetupError(f"{self.program}: no such script or executable file")
            return None
        if not (found := self.installed(python)):
            raise SetupError(f"{self.program}: no such program beside {python} or on the PATH")
        # One that pipx or the system installed has an interpreter of its own.
        is_in_environment = found.parent == python.parent or (found.parent / "python").is_file()
        return found if is_in_environment and _is_python(found) else None

    def installed(self, python: Path) -> Path | None:
        found = shutil.which(self.program, path=python.parent) or shutil.which(self.program)
        return Path(found).absolute() if found else None


def read_command(words: Sequence[str], folder: Path, stdin: Path | None = None) -> Command:
    words = _unmasked(words)
    command = Command(tuple(words), folder, stdin)
    is_wrapped = words[0] in WRAPPERS and words[2:] and words[1] == "run" and not words[2].startswith("-")
    first, *rest = words[2:] if is_wrapped else words
    if re.match(r"\w+=", first):
        raise SetupError(f"put {first.partition('=')[0]}=... before `metafix`, not after `--`")
    if not _PYTHON.fullmatch(Path(first).name):
        return replace(command, program=first, arguments=tuple(rest))
    while rest and rest[0] in HARMLESS_FLAGS:
        del rest[0]
    match rest:
        case ["-m", module, *arguments]:
            return replace(command, interpreter=first, module=module, arguments=tuple(arguments))
        case [script, *arguments] if not script.startswith("-"):
            return replace(command, interpreter=first, program=script, arguments=tuple(arguments))
        case []:
            raise SetupError(f"{command.text}: give python a script or -m MODULE, as in: {EXAMPLE}")
    return replace(command, program=first, arguments=tuple(rest))


def _unmasked(words: Sequence[str]) -> list[str]:
    """Return a stored command with its credentials, from variables named as their placeholders."""
    names = dict.fromkeys(name for word in words for name in PLACEHOLDER.findall(word))
    if missing := " ".join(f"{name}=VALUE" for name in names if name not in os.environ):
        raise SetupError(
            f"the credentials of `{shlex.join(words)}` were not stored; "
            f"type the same again with `{missing}` before `metafix`, giving the real values"
        )
    return [PLACEHOLDER.sub(lambda found: os.environ[found[0]], word) for word in words]


def is_program(path: Path) -> bool:
    """Return whether a Python file is evidently meant to be run, and holds no tests."""
    if path.suffix != ".py" or project.TEST_FILE.fullmatch(path.name) or not os.access(path, os.R_OK):
        return False
    return path.is_file() and bool(_PROGRAM.search(text := path.read_bytes())) and not _TEST.search(text)


def _is_python(path: Path) -> bool:
    if not os.access(path, os.R_OK):
        return False
    with path.open("rb") as file:
        return bool(_PYTHON_SCRIPT.match(file.read(1000)))


_PYTEST_FILES = ("pytest.ini", ".pytest.ini", "pytest.toml", "conftest.py")
_SHARED_FILES = ("pyproject.toml", "setup.cfg", "tox.ini")
_PYTEST_SECTION = re.compile(rb"^\[(tool[.:])?pytest\b", re.MULTILINE)
_TOX_PACKAGE = re.compile(rb"^package *=", re.MULTILINE)
_PYTEST_STYLE = re.compile(rb"^(import pytest|from pytest|(async )?def test)", re.MULTILINE)


def prefers_unittest(tree: Path, python: Callable[[], Path]) -> bool:
    """Return whether nothing in the project is pytest's, and pytest could not run its tests."""
    if any((tree / name).is_file() for name in _PYTEST_FILES):
        return False
    if any(_PYTEST_SECTION.search(_read(tree / name)) for name in _SHARED_FILES):
        return False
    texts = list(map(_read, project.test_files(tree)))
    if any(map(_PYTEST_STYLE.search, texts)) or not any(b"TestCase" in text for text in texts):
        return False
    # pytest ignores `load_tests`, and by itself does not set Django up.
    is_beyond_pytest = _manage_py(tree) or any(b"def load_tests(" in text for text in texts)
    return bool(is_beyond_pytest) or not has_pytest(str(python()))


def unittest_command(tree: Path, paths: Sequence[str] = ()) -> Command:
    """Return the command that runs the tests at `paths`, given as pytest takes them, or else all of them."""
    manage = _manage_py(tree)
    folder = manage.parent if manage else tree
    names = [project.relative(tree / path, folder) for path in paths if tree / path != folder]
    labels = [re.sub(r"\.py::|::|/", ".", name.removesuffix(".py")) for name in names]
    if manage:
        return read_command(["python", "manage.py", "test", *labels], folder)
    # Discovery does not enter a folder that is no package.
    loose = [name for name in sorted(project.TEST_FOLDERS) if not (tree / name / "__init__.py").exists()]
    start = next((name for name in names or loose if (tree / name).is_dir()), None)
    if start and len(names) <= 1:
        labels = ["discover", "-s", start, *(["-t", "."] if (tree / start / "__init__.py").exists() else [])]
    return read_command(["python", "-m", "unittest", *labels], tree)


def tool_variables(tree: Path) -> dict[str, str]:
    """Return the settings with which common tools work with no network, and print an error on one line."""
    variables = {"PIP_RETRIES": "0", "UV_NO_SYNC": "1", "MYPY_FORCE_TERMINAL_WIDTH": "1000"}
    # By default tox installs a source distribution, for which pip downloads a builder each time.
    if not any(_TOX_PACKAGE.search(_read(tree / name)) for name in (*_SHARED_FILES, "tox.toml")):
        sections = ("testenv", "env_run_base", "tool.tox.env_run_base")
        variables["TOX_OVERRIDE"] = ";".join(f"{section}.package=wheel" for section in sections)
    return variables


def _manage_py(tree: Path) -> Path | None:
    found = [*tree.glob("manage.py"), *sorted(tree.glob("*/manage.py"))]
    return next((path for path in found if b"DJANGO_SETTINGS_MODULE" in _read(path)), None)


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError:
        return b""
