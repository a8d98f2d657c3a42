"""A bug report, a traceback or a CI log to start from, and the tests and commands that its text names."""

import os
import re
import shlex
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from metafix import project
from metafix.errors import SetupError
from metafix.source.definitions import Function, definitions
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
