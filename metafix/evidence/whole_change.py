"""Whether a patch that follows a changed name or signature has reached every use."""

import re
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property

from metafix import project
from metafix.judge.judge import Judge
from metafix.source.files import SourceFile
from metafix.source.stale_uses import StaleUse, left_stale
from metafix.source.workspace import Patch

MOST_WARNINGS = 10
LARGEST_FILE = 500_000


class WholeChange:
    def __init__(self, judge: Judge) -> None:
        self._judge = judge
        errors = " ".join(each.error.message for each in judge.original.failures if each.error)
        self._missing = set(re.findall(r"(?<!'NoneType') object has no attribute '(\w+)'", errors))

    def stale(self, changes: Patch) -> list[StaleUse]:
        code = {path: text for path, text in changes.items() if path.endswith(".py")}
        return left_stale({**dict.fromkeys(code, ""), **self._texts}, code, self._missing) if code else []

    def warnings(self, changes: Patch) -> list[str]:
        uses = self.stale(changes)
        listed = [f"the patch leaves a stale use at {use}" for use in uses[:MOST_WARNINGS]]
        return listed + [f"the patch leaves {len(uses) - len(listed)} more stale uses"] * (
            len(uses) > len(listed)
        )

    @cached_property
    def _texts(self) -> Mapping[str, str]:
        """Files that may not be edited have callers too."""
        workspace, texts = self._judge.workspace, {}
        for path in project.walk(self._judge.sandbox.tree):
            with suppress(OSError, SyntaxError, UnicodeError, LookupError):
                if path.suffix == ".py" and path.is_file() and path.stat().st_size <= LARGEST_FILE:
                    texts[project.relative(path, workspace.root)] = SourceFile(path, path.read_bytes()).text
        return texts | {name: file.text for name, file in workspace.files.items() if name.endswith(".py")}
