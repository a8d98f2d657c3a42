"""The project's own tools, run confined on a candidate: its gates and its formatter."""

import re
import sys
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path

from metafix.errors import SetupError
from metafix.judge.verdict import Objection
from metafix.sandbox.process import needing_room
from metafix.sandbox.sandbox import Sandbox
from metafix.source.files import SourceFile
from metafix.source.layout import with_changes_formatted
from metafix.source.workspace import Patch, Workspace
from metafix.task.schema import read_project_settings
from metafix.task.task import Task
from metafix.text import clip, one_line

OUTPUT_KEPT = 1500
CANNOT_RUN = (126, 127)  # the shell's codes for "not executable" and "not found"
FORMATTER_SECONDS = 20
_ARGUMENTS = {"ruff": ["format", "--no-cache", "--force-exclude"], "black": ["--quiet"]}
# The plainest sign first: many projects lint with ruff and format with black.
_SIGNS = (
    ("ruff", "pyproject.toml", r"^\[tool\.ruff\.format\]"),
    ("ruff", "ruff.toml", r"^\[format\]"),
    ("ruff", ".ruff.toml", r"^\[format\]"),
    ("ruff", ".pre-commit-config.yaml", r"^[ -]*id: *ruff-format\b"),
    ("black", "pyproject.toml", r"^\[tool\.black\]"),
    ("black", ".pre-commit-config.yaml", r"^[ -]*id: *black\b"),
    ("ruff", "pyproject.toml", r"^\[tool\.ruff[].]"),
    ("ruff", "ruff.toml", ""),
    ("ruff", ".ruff.toml", ""),
)


class Gates:
    """The commands that a candidate must not break. Only those that pass on the original are enforced."""

    def __init__(self, task: Task, sandbox: Sandbox) -> None:
        self._sandbox, self._seconds = sandbox, task.limits.round_seconds
        self.warnings: list[str] = []
        self.enforced: list[str] = []
        # A command's paths start from the file that names it.
        is_project_wide = task.gates and task.gates == read_project_settings(task.root).gates
        self._folder = task.root if is_project_wide else task.folder
        for command in task.gates:
            code, output = self._run(command, {})
            said = one_line(output, 200)
            if code in CANNOT_RUN:
                raise SetupError(
                    f"{task.label}: the gate `{command}` cannot be run ({said}); "
                    f"install it beside {task.python}"
                )
            if code == 0:
                self.enforced.append(command)
            else:
                self.warnings.append(
                    f"the gate `{command}` fails on the original and is not enforced: {said}"
                )

    def objections(self, changes: Patch) -> list[Objection]:
        for command in self.enforced:
            code, output = self._run(command, changes)
            if code != 0:
                reason = f"`{command}` passed before this change and must still pass. It now says:\n{output}"
                return [Objection("gate", reason)]
        return []

    def _run(self, command: str, changes: Patch) -> tuple[int | None, str]:
        shell = ["/bin/sh", "-c", command]
        code, output = self._sandbox.run(shell, changes, cwd=self._folder, seconds=self._seconds)
        return code, clip(output, OUTPUT_KEPT) or f"exit code {code}"


class Formatter:
    """Runs the project's ruff or black for the lines that a candidate changes."""

    def __init__(self, sandbox: Sandbox, workspace: Workspace) -> None:
        self._sandbox, self._workspace = sandbox, workspace
        self._unusable: set[str] = set()
        self._file = cache(self._format)
        self.warnings: list[str] = []

    def formatted(self, changes: Patch) -> Patch:
        """Return the patch formatted; or as it is, if the project has no formatter or that fails."""
        texts = {
            path: self._file(path, text) if path.endswith(".py") else text for path, text in changes.items()
        }
        return {path: text for path, text in texts.items() if text != self._workspace.files[path].text}

    def _format(self, path: str, text: str) -> str:
        file = self._workspace.files[path]
        tool = _configured(file.path, self._sandbox.tree)
        if tool and tool not in self._unusable:
            with suppress(UnicodeError, SyntaxError):
                if printed := self._run(tool, file.path, text.encode(file.encoding)):
                    return with_changes_formatted(file.text, text, SourceFile(file.path, printed).text)
        return text

    def _run(self, tool: str, path: Path, source: bytes) -> bytes:
        sandbox = self._sandbox
        name = f"--stdin-filename={path.relative_to(sandbox.tree)}"
        command = [str(sandbox.python), "-m", tool, *_ARGUMENTS[tool], name, "-"]
        with needing_room(), tempfile.TemporaryFile() as errors:
            process = sandbox.start(command, {}, cwd=sandbox.tree, stderr=errors, variables={"NO_COLOR": "1"})
            code, printed = process.finish(FORMATTER_SECONDS, source, most=sys.maxsize)
            if code == 0:
                return printed
            errors.seek(0)
            said = errors.read(10_000).decode(errors="replace")
        if code is None:
            said = f"it did not finish within {FORMATTER_SECONDS} s"
        self._unusable.add(tool)
        if f"No module named {tool}" not in said:
            self.warnings.append(f"the patch is not formatted, because {tool} failed: {one_line(said, 200)}")
        return b""


def _configured(path: Path, tree: Path) -> str | None:
    """Return the formatter that the nearest of the project's folders configures."""
    for folder in (each for each in path.parents if each.is_relative_to(tree)):
        for tool, name, sign in _SIGNS:
            with suppress(OSError):
                if re.search(sign, (folder / name).read_text("utf-8", "replace"), re.MULTILINE):
                    return tool
    return None
