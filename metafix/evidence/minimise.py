"""Finds the part of a patch that does the work."""

import ast
import builtins
import copy
import re
import time
from collections.abc import Callable, Iterator, Sequence, Sized
from functools import partial
from itertools import combinations
from keyword import iskeyword

from metafix.evidence.behaviour import Differential
from metafix.evidence.candidate import Candidate
from metafix.evidence.guards.patch import JudgedPatch
from metafix.judge.judge import Judge
from metafix.judge.locate import locate
from metafix.judge.verdict import Verdict
from metafix.source.comments import restored, whole_comment_hunks
from metafix.source.definitions import Definition, Function, definitions, enclosing, names_read, parse
from metafix.source.diff import Hunk
from metafix.source.hunks import applied, hunks
from metafix.source.syntax import split_lines
from metafix.source.workspace import ABSENT, Patch, Workspace
from metafix.text import one_line

MOST_TRIALS = 40
MOST_SECONDS = 10
MOST_HUNKS = 200
MOST_REPORTED = 10
_TOKEN = r"\w+|[^\w\s]+"


class _Parts:
    """The hunks from `base` to `changes`, whose subsets may be judged until the allowance is spent."""

    def __init__(self, judge: Judge, base: Patch, changes: Patch) -> None:
        self._judge, self._workspace, self._base = judge, judge.workspace, base
        self._dangling = _dangling(judge.workspace, base) | _dangling(judge.workspace, changes)
        self._end, self._trials = time.monotonic() + MOST_SECONDS, 0
        self.every = _smallest_hunks(judge.workspace, base, changes)

    def subset(self, chosen: Sequence[Hunk]) -> Patch | None:
        """Return the base with those hunks, unless it would not compile or would use an undefined name."""
        patch = applied(self._workspace, self._base, chosen)
        return patch if patch is not None and _dangling(self._workspace, patch) <= self._dangling else None

    def verdict(self, patch: Patch) -> Verdict | None:
        self._trials += 1
        is_spent = self._trials > MOST_TRIALS or time.monotonic() > self._end
        return None if is_spent else self._judge.verdict(patch)

    def groups(self) -> Iterator[Sequence[Hunk]]:
        """Yield hunks that may stand or fall together: a definition's, each alone, then pairs.

        The last come first, so that a use goes before the import or helper that it needs.
        """
        every = self.every[::-1][:MOST_HUNKS]
        by_definition: dict[tuple[str, object], list[Hunk]] = {}
        for hunk in every:
            by_definition.setdefault((hunk.path, _home(self._workspace, hunk)), []).append(hunk)
        yield from (group for group in by_definition.values() if len(group) > 1)
        yield from ([hunk] for hunk in every)
        yield from combinations(every[:12], 2)
        yield from ([hunk] for hunk in every)

    def without(self, may_drop: Callable[[Sequence[Hunk], Patch, Patch], bool]) -> list[Hunk]:
        """Drop each group for which `may_drop(group, with, without)`, and return the hunks that remain."""
        kept, whole, tried = self.every, self.subset(self.every) or {}, set()
        for group in self.groups():
            rest = [hunk for hunk in kept if hunk not in group]
            if rest != kept and tuple(rest) not in tried and time.monotonic() < self._end + MOST_SECONDS:
                tried.add(tuple(rest))
                if (smaller := self.subset(rest)) and may_drop(group, whole, smaller):
                    kept, whole = rest, smaller
        return kept


def tidied(workspace: Workspace, changes: Patch) -> Patch:
    """Return the same code, with lost comments put back and mere reformatting undone."""
    changes = dict(changes)
    for path, text in changes.items():
        if ABSENT not in (workspace.files[path].text, text):
            changes[path] = restored(workspace.files[path].text, text)
    kept, shape = _smallest_hunks(workspace, {}, changes), workspace.fingerprint(changes)
    for hunk in kept[:MOST_HUNKS]:
        rest = [other for other in kept if other != hunk]
        smaller = applied(workspace, {}, rest)
        if smaller is not None and workspace.fingerprint(smaller) == shape:
            kept, changes = rest, smaller
    return changes


def needed(
    judge: Judge, differential: Differential, stale_uses: Callable[[Patch], Sized], candidate: Candidate
) -> tuple[Patch, tuple[str, ...]]:
    """Return the patch less what is beside the point, and the places that stay though no case needs them."""
    changes, parts = candidate.changes, _Parts(judge, {}, candidate.changes)

    def no_case_needs(group: Sequence[Hunk], whole: Patch, smaller: Patch) -> bool:
        trial = parts.verdict(smaller)
        return bool(trial and trial.score >= candidate.verdict.score and not trial.breaks(candidate.verdict))

    def is_beside_the_point(group: Sequence[Hunk], whole: Patch, smaller: Patch) -> bool:
        if len(stale_uses(smaller)) > len(stale_uses(whole)):
            return False
        if related.isdisjoint(group):
            return not differential.differ_near_failures(changes, smaller)
        return _nameless(whole) == _nameless(smaller)

    essential = parts.without(no_case_needs)
    if essential == parts.every:
        return changes, ()
    # A model has read the code, and may have fixed the same bug where no case shows it.
    related = _related(judge, parts.every, essential) if candidate.origin.is_trusted else set(essential)
    kept = parts.without(is_beside_the_point)
    uncovered = tuple(f"{hunk.path}:{hunk.start + 1}" for hunk in kept if hunk not in essential)
    return parts.subset(kept) or changes, uncovered


def salvage(judge: Judge, parent: Candidate, child: Candidate) -> Patch | None:
    """Return the parent with those of the child's hunks that gain cases and lose none."""
    parts = _Parts(judge, parent.changes, child.changes)
    kept: set[Hunk] = set()
    best, reached, tried = None, parent.verdict, {frozenset[Hunk](), frozenset(parts.every)}
    # Leaving one group out keeps a fix of many hunks whole; adding one group finds a fix among many bugs.
    for group in parts.groups():
        for chosen in (set(parts.every).difference(group), kept.union(group)):
            if chosen in tried or (changes := parts.subset(list(chosen))) is None:
                continue
            tried.add(frozenset(chosen))
            if not (verdict := parts.verdict(changes)):
                return best
            if verdict.progress > reached.progress and not verdict.breaks(parent.verdict):
                kept, best, reached = chosen, changes, verdict
    return best


def never_run(patch: JudgedPatch) -> Iterator[str]:
    """Yield the first changed line of each function that no fixed case runs, for a patch that stays whole."""
    traces = [each.trace for each in patch.traced if each.trace]
    if len(traces) != len(patch.fixed):
        return
    workspace = patch.judge.workspace
    firsts: dict[tuple[str, str], int] = {}
    for hunk in hunks(workspace, {}, patch.changes):
        if home := _home(workspace, hunk):
            firsts.setdefault((hunk.path, home.name), hunk.start + 1)
    for (path, name), first in firsts.items():
        ran = {line for trace in traces for line in trace.lines.get(path, ())}
        for found in definitions(patch.changes[path]):
            if found.name == name and isinstance(found.node, Function):
                body = range(found.node.body[0].lineno, found.last_line + 1)
                if ran.isdisjoint(body):
                    yield f"{path}:{first}"


def left_out(workspace: Workspace, kept: Patch, proposed: Patch) -> tuple[str, ...]:
    """Describe each hunk that was dropped, so that none goes in silence."""
    return tuple(
        f"{hunk.path}:{hunk.start + 1}, which no case needs: "
        + (one_line("".join(hunk.lines), 80) or "a deletion")
        for hunk in hunks(workspace, kept, proposed)[:MOST_REPORTED]
    )


def _related(judge: Judge, every: Sequence[Hunk], essential: Sequence[Hunk]) -> set[Hunk]:
    """Return the hunks that are like a needed one, or near the code that the failures reach."""
    workspace, home = judge.workspace, partial(_home, judge.workspace)

    def words_changed(hunk: Hunk) -> set[str]:
        old = split_lines(workspace.files[hunk.path].text)[hunk.start : hunk.end]
        before, after = (set(re.findall(_TOKEN, "".join(lines))) for lines in (old, hunk.lines))
        changed = before ^ after
        # Any two hunks have brackets and keywords in common, so those count only if they are all it changes.
        names = {word for word in changed if word.isidentifier() and not iskeyword(word)}
        return names or {str(sorted(changed))}

    reached = (each.definition for each in locate(workspace, {}, judge.traced({}, judge.original)))
    names = {found.short_name for found in (*reached, *map(home, essential)) if found and found.name}
    asked = set(re.findall(r"\w+", " ".join([judge.task.goal, *judge.task.hints])))
    words = set().union(*map(words_changed, essential))
    return {
        hunk
        for hunk in every
        if words & words_changed(hunk)
        or ((found := home(hunk)) and (found.short_name in names | asked or names & names_read(found.node)))
    }


def _nameless(changes: Patch) -> list[str]:
    """Return a key that is equal for patches that differ only in the names of local variables."""
    shapes = []
    for path in sorted(changes):
        tree = copy.deepcopy(parse(changes[path]))
        for function in (node for node in ast.walk(tree) if isinstance(node, Function)):
            names = [node for node in ast.walk(function) if isinstance(node, ast.Name)]
            local = list(dict.fromkeys(name.id for name in names if isinstance(name.ctx, ast.Store)))
            for name in names:
                name.id = str(local.index(name.id)) if name.id in local else name.id
        shapes.append(ast.dump(tree))
    return shapes


def _smallest_hunks(workspace: Workspace, base: Patch, changes: Patch) -> list[Hunk]:
    """Return the smallest edits that may be dropped. A comment stays or goes whole, with its code."""
    return [
        hunk
        for path in sorted({*base, *changes})
        for hunk in whole_comment_hunks(path, workspace.text(path, base), workspace.text(path, changes))
    ]


def _home(workspace: Workspace, hunk: Hunk) -> Definition | None:
    """Return the definition that a hunk changes. An insertion belongs to the line before it."""
    line = hunk.start + 1 if hunk.end > hunk.start else hunk.start
    return enclosing(workspace.files[hunk.path].text, line) if hunk.path.endswith(".py") else None


def _dangling(workspace: Workspace, changes: Patch) -> set[tuple[str, str]]:
    """Return the names that a patch reads and nothing binds. No case need reach the line that would fail."""
    return {
        (path, name)
        for path, text in changes.items()
        if path.endswith(".py")
        for name in _unbound(text) - _unbound(workspace.files[path].text)
    }


def _unbound(text: str) -> set[str]:
    read, bound = set(), set(vars(builtins))
    for node in ast.walk(parse(text)):
        match node:
            case ast.Name(name, ast.Load()):
                read.add(name)
            case ast.alias(name, alias):
                bound.add(alias or name.partition(".")[0])
            case _:
                bound.update(getattr(node, field, "") for field in ("id", "arg", "name"))
    return read - bound
