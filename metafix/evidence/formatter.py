"""Runs the project's own ruff or black, confined, for the lines that a candidate changes."""

import re
import subprocess
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path

from metafix.sandbox.sandbox import Sandbox, needing_room
from metafix.source.files import SourceFile
from metafix.source.layout import with_changes_formatted
from metafix.source.workspace import Patch, Workspace
from metafix.text import one_line

MOST_SECONDS = 20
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


class Formatter:
    def __init__(self, sandbox: Sandbox, workspace: Workspace) -> None:
        self._sandbox, self._workspace = sandbox, workspace
        self._unusable: set[str] = set()
        self._file = cache(self._format)
        self.warnings: list[str] = []

    def formatted(self, changes: Patch) -> Patch:
        """As they are, where the project has no formatter or it fails."""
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
            try:
                printed, _ = process.popen.communicate(source, MOST_SECONDS)
                if process.popen.returncode == 0:
                    return printed
                errors.seek(0)
                said = errors.read(10_000).decode(errors="replace")
            except subprocess.TimeoutExpired:
                said = f"it did not finish within {MOST_SECONDS} s"
            finally:
                process.discard()
        self._unusable.add(tool)
        if f"No module named {tool}" not in said:
            self.warnings.append(f"the patch is not formatted, because {tool} failed: {one_line(said, 200)}")
        return b""


def _configured(path: Path, tree: Path) -> str | None:
    """By the nearest folder of the project that says."""
    for folder in (each for each in path.parents if each.is_relative_to(tree)):
        for tool, name, sign in _SIGNS:
            with suppress(OSError):
                if re.search(sign, (folder / name).read_text("utf-8", "replace"), re.MULTILINE):
                    return tool
    return None
