"""Finds the commit, or the uncommitted hunk, after which the targets fail."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import PurePosixPath

from metafix.ddmin import ddmin
from metafix.judge.judge import Judge
from metafix.judge.verdict import Outcome
from metafix.source.definitions import definitions
from metafix.source.diff import Hunk, file_hunks, opcodes
from metafix.source.history import Change
from metafix.source.syntax import split_lines
from metafix.source.workspace import Patch, Workspace, applied

MOST_TARGETS, MOST_TRIALS = 5, 16


@dataclass(frozen=True)
class Cause:
    change: Change
    # Few of its hunks whose undoing makes targets pass, as edits to the files as they are now.
    undoing: tuple[Hunk, ...] = ()

    @property
    def place(self) -> str:
        first = self.undoing[0] if len(self.undoing) == 1 else None
        return f"{first.path}:{first.start + 1}" if first else ""

    @property
    def text(self) -> str:
        return self.change.title + (f", at {self.place}" if self.place else "")


def blame(judge: Judge) -> Cause | None:
    """Return the latest change before which some targets pass. The tests do not go back in time."""
    workspace, failures = judge.workspace, judge.original.failures
    targets = sorted(failures, key=lambda outcome: outcome.hung)[:MOST_TARGETS]
    # One that hangs costs its whole limit in each trial, and a file that was not collected all its tests.
    names = [each.name for each in targets if not each.hung and not each.on_import] or [targets[0].name]

    def mended_by(version: Patch | None) -> set[str]:
        return {outcome.name for outcome in judge.run(version, names) if outcome.passed} if version else set()

    def fewest(hunks: list[Hunk], mended: set[str]) -> list[Hunk]:
        def suffice(some: list[Hunk]) -> bool:
            return mended_by(applied(workspace, {}, some)) >= mended

        return ddmin(hunks, suffice, MOST_TRIALS) if suffice(hunks) else []

    earlier, missed = dict[str, str](), set(map(_missed, failures)) - {""}
    for change in judge.task.recent_changes():
        # The tests may have followed a rename, and then no earlier version passes them.
        if missed and not missed.isdisjoint(_taken_away(change)):
            return Cause(change)
        own = {path: old for path, (old, _) in change.files.items() if old and path in workspace.files}
        earlier |= own
        if own and (mended := mended_by(earlier)):
            judge.blamed = tuple(fewest(list(undoing(workspace, change)), mended))
            return Cause(change, judge.blamed)
    return None


def _missed(outcome: Outcome) -> str:
    """Return the name for want of which the case fails."""
    if not (error := outcome.error):
        return ""
    return (error.missing.name if error.missing else error.module).rpartition(".")[2]


def _taken_away(change: Change) -> Iterator[str]:
    """Yield the names of the modules that a change moved, and of the definitions that it renamed."""
    yield from (PurePosixPath(path).stem for path in change.moved.values() if path.endswith(".py"))
    sides = [texts for path, texts in change.files.items() if path.endswith(".py")]
    before, after = ({found.short_name for texts in sides for found in definitions(texts[i])} for i in (0, 1))
    if any(name in new for name in after - before for _, new in sides if "def test" in new):
        yield from filter(None, before - after)


def undoing(workspace: Workspace, change: Change) -> Iterator[Hunk]:
    """Yield the change's hunks in reverse, except where later work has touched their lines."""
    for path, (before, after) in sorted(change.files.items()):
        if before and path in workspace.files:
            then, now = split_lines(after), split_lines(workspace.files[path].text)
            same = [(i, j, k) for tag, i, j, k, _ in opcodes(then, now) if tag == "equal"]
            for hunk in file_hunks(path, after, before):
                for old, end, new in same:
                    if old <= hunk.start and hunk.end <= end:
                        yield replace(hunk, start=hunk.start + new - old, end=hunk.end + new - old)
                        break
