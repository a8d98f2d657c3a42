"""A task, with every path resolved and every default applied, and the bug report that it may start from."""

import os
import re
import shlex
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from metafix import project
from metafix.errors import SetupError
from metafix.records import Guard
from metafix.source.definitions import Function, definitions
from metafix.source.history import Change, recent_changes
from metafix.source.workspace import Patch
from metafix.task.command import Command
from metafix.task.schema import Case, Limits, ModelSettings, Options
from metafix.text import clip, plain

STANDARD_INPUT, LONGEST_SENT = "-", 6000
# After a shell's prompt, as a step in GitHub's log, or anything that starts Python.
_COMMAND = re.compile(
    r"(?:(?<!\S)\$ |##\[group\]Run |(?:^|`) *(?=python[\d.]* +(?:-m |\S+\.py)))([^`\n]+)", re.M
)


@dataclass(frozen=True)
class Issue:
    """Anyone may have written the text, so it is kept apart from the goal, which the checks believe."""

    text: str
    has_start: bool = True  # the user or the text has named cases, which are tried first

    @property
    def excerpt(self) -> str:
        return clip(self.text, LONGEST_SENT)

    def named_tests(self, root: Path) -> Iterator[str]:
        """Yield the tests that the text names in the project's test files, or else those files whole."""
        text = self.text.replace("\\", "/")
        words = set(re.findall(r"[\w./-]+", text))
        paths = {f"/{word.rstrip('.')}" for word in words if ".py" in word}
        names = {name for word in words for name in word.split(".")}
        for file in project.test_files(root):
            name = f"/{project.relative(file, root)}"
            if any(path.endswith(name) or name.endswith(path) for path in paths):
                found = definitions(file.read_text(encoding="utf-8-sig", errors="replace"))
                tests = [d for d in found if isinstance(d.node, Function) and d.short_name.startswith("test")]
                ids = [f"{file}::{d.name.replace('.', '::')}" for d in tests if d.short_name in names]
                yield from ids if 0 < len(ids) < len(tests) else [str(file)]

    def commands(self) -> Iterator[str]:
        """Yield the commands in the text, quoted so that a shell takes each word as it stands."""
        for line in dict.fromkeys(_COMMAND.findall(self.text)):
            with suppress(ValueError):
                yield shlex.join(shlex.split(line))


def read_issue(name: str) -> Issue:
    try:
        data = sys.stdin.buffer.read() if name == STANDARD_INPUT else Path(name).read_bytes()
    except OSError as error:
        advice = (
            "" if os.path.exists(name) else "; give a file that holds the report, or - for standard input"
        )
        raise SetupError(f"--issue {name}: {error.strerror}{advice}") from None
    text = plain(data.decode("utf-8-sig", errors="replace")).replace("\r\n", "\n").strip()
    if not text or "\0" in text:
        raise SetupError(f"--issue {name}: the report is {'not plain text' if text else 'empty'}")
    return Issue(text)


Kind = Literal["function", "script", "prompt"]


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
