"""A task, with every path resolved and every default applied."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from metafix.source.history import Change, recent_changes
from metafix.source.workspace import Patch
from metafix.task.command import Command
from metafix.task.options import Options
from metafix.task.schema import Case, Guard, Limits, ModelSettings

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
    command: Command | None  # whose crash is the one case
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
    planted: Patch = field(default_factory=dict)  # a fault to practise on, which is never on disk

    def recent_changes(self) -> list[Change]:
        """A planted fault has no history, and the project's own would give the answer away."""
        return [] if self.planted else recent_changes(self.root, self.options.since)

    def has_cases_for(self, kind: Kind) -> bool:
        return bool(self.cases and self.target and self.target.kind == kind)

    @property
    def is_prompt(self) -> bool:
        return self.target is not None and self.target.kind == "prompt"
