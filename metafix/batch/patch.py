"""The changes of several tasks as one patch."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from metafix.source.diff import three_way, unified
from metafix.source.files import SourceFile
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
            if path in after and after[path] != base:
                merged = three_way(base, after[path], theirs)
                if merged.conflicts or self.before[path] != base:
                    return None
                theirs = merged.data
            after[path] = theirs
        return CombinedPatch({**later.before, **self.before}, after)

    def as_changes(self, workspace: Workspace) -> Patch:
        texts = {path: _text(path, data) for path, data in self.after.items() if workspace.files.allows(path)}
        return {path: text for path, text in texts.items() if text != workspace.files[path].text}


def _text(path: str, data: bytes) -> str:
    return SourceFile(Path(path), data).text
