"""The changes of several tasks as one patch."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from metafix.source.diff import unified
from metafix.source.files import SourceFile
from metafix.source.hunks import merge
from metafix.source.workspace import Patch, Workspace


@dataclass(frozen=True)
class CombinedPatch:
    before: Mapping[str, bytes] = field(default_factory=dict)
    after: Mapping[str, bytes] = field(default_factory=dict)

    def __bytes__(self) -> bytes:
        return unified(self.before, self.after)

    def plus(self, later: "CombinedPatch") -> "CombinedPatch | None":
        """`later` may build on this patch or start from the same original. None if their lines clash."""
        after = dict(self.after)
        for path, theirs in later.after.items():
            base = later.before[path]
            if after.get(path, base) == base:
                after[path] = theirs
            elif self.before[path] == base and (merged := _merged(path, base, after[path], theirs)):
                after[path] = merged
            else:
                return None
        return CombinedPatch({**later.before, **self.before}, after)

    def as_changes(self, workspace: Workspace) -> Patch:
        texts = {path: _text(path, data) for path, data in self.after.items() if path in workspace.files}
        return {path: text for path, text in texts.items() if text != workspace.files[path].text}


def _merged(path: str, base: bytes, ours: bytes, theirs: bytes) -> bytes | None:
    workspace = Workspace(Path(), ())
    workspace.files[path] = SourceFile(Path(path), base)
    both = merge(workspace, {path: _text(path, ours)}, {path: _text(path, theirs)})
    return workspace.after(both)[path] if both else None


def _text(path: str, data: bytes) -> str:
    return SourceFile(Path(path), data).text
