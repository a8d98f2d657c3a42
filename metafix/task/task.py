"""A task, with every path resolved and every default applied, and the command that it may be about."""

import os
import re
import shlex
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Literal

from metafix import project
from metafix.credentials import PLACEHOLDER, in_command
from metafix.errors import SetupError
from metafix.records import Guard
from metafix.source.history import Change, recent_changes
from metafix.source.workspace import Patch
from metafix.task.issue import Issue
from metafix.task.schema import Case, Limits, ModelSettings, Options

WRAPPERS = ("uv", "poetry", "pipenv", "pdm", "pixi")  # whose `run` only chooses the environment
HARMLESS_FLAGS = ("-u", "-B")
EXAMPLE = "metafix run -- python etl.py in.csv"
_PYTHON = re.compile(r"python[\d.]*")
_PYTHON_SCRIPT = re.compile(rb"#!.*python|#!/bin/sh\n'''exec' .*python")  # the latter, for long paths
_PROGRAM = re.compile(rb"__name__ *== *.__main__|sys\.argv|argparse")
_TEST = re.compile(rb"def test|class Test|unittest|pytest|>>>")
Kind = Literal["function", "script", "prompt"]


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


@dataclass(frozen=True)
class Target:
    kind: Kind
    path: Path
    name: str  # `function` or `Class.method`; empty for a script or a prompt
    import_root: Path  # the folder that holds the file's top package, or the file itself

    @property
    def module(self) -> str:
        parts = self.path.relative_to(self.import_root).with_suffix("").parts
        return ".".join(parts).removesuffix(".__init__")


@dataclass(frozen=True)
class Task:
    label: str  # the task file or the pytest paths, relative to the root; or the command
    root: Path
    folder: Path  # what relative paths start from, and where cases run
    file: Path | None
    python: Path
    target: Target | None
    goal: str
    hints: tuple[str, ...]
    cases: tuple[Case, ...]  # each has a name of its own
    holdout: tuple[Case, ...]
    places: dict[str, str]  # "file:line" by case name
    tests: tuple[str, ...]  # relative to `folder`
    pytest_args: tuple[str, ...]  # the same with any options; none for the suite that a bare pytest runs
    command: Command | None  # as the user gave it
    edit: tuple[Path, ...]
    gates: tuple[str, ...]
    exclude: tuple[str, ...]
    data: bool
    allow: frozenset[Guard]
    imports: tuple[str, ...]
    tolerance: float
    model: ModelSettings
    limits: Limits
    options: Options
    texts: tuple[Path, ...] = ()  # that may change beside the code, such as templates
    unittest: Command | None = None  # that runs the tests, in pytest's stead
    variables: dict[str, str] = field(default_factory=dict)  # that the command sets for its tests
    issue: Issue | None = None
    # A model's test for the issue. It is on disk only once a patch is written.
    new_tests: Mapping[str, bytes] = field(default_factory=dict)
    wrapper: "Task | None" = None  # of a command like `make test`, which starts these tests and may do more
    planted: Patch = field(default_factory=dict)  # a fault to practise on, which is never on disk

    def recent_changes(self) -> list[Change]:
        """Return the latest changes; none for a planted fault, whose answer they would give away."""
        return [] if self.planted else recent_changes(self.root, self.options.since)

    def has_cases_for(self, kind: Kind) -> bool:
        return bool(self.cases and self.target and self.target.kind == kind)

    @property
    def is_prompt(self) -> bool:
        return self.target is not None and self.target.kind == "prompt"
