"""Finds the part of a patch that does the work."""

import ast
import builtins
import copy
import re
import time
from collections.abc import Callable, Iterator, Sequence
from itertools import combinations
from keyword import iskeyword

from metafix.evidence.behaviour import Differential
from metafix.evidence.candidate import Candidate
from metafix.evidence.whole_change import WholeChange
from metafix.judge.judge import Judge
from metafix.judge.locate import locate
from metafix.judge.verdict import Verdict
from metafix.source.comments import restored, whole_comment_hunks
from metafix.source.definitions import Definition, Function, enclosing, names_read, parse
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


class _Trials:
    """Judges subsets of a patch until the allowance is spent."""

    def __init__(self, judge: Judge) -> None:
        self._judge, self._end = judge, time.monotonic() + MOST_SECONDS
        self._verdicts: dict[frozenset[tuple[str, str]], Verdict] = {}

    @property
    def are_spent(self) -> bool:
        return len(self._verdicts) >= MOST_TRIALS or time.monotonic() > self._end

    def verdict(self, changes: Patch) -> Verdict:
        key = frozenset(changes.items())
        if key not in self._verdicts:
            self._verdicts[key] = self._judge.verdict(changes)
        return self._verdicts[key]


def tidied(workspace: Workspace, changes: Patch) -> Patch:
    """The same code, with lost prose put back and lines that were only reformatted as they were."""
    edited = {
        path: text for path, text in changes.items() if ABSENT not in (workspace.files[path].text, text)
    }
    changes = {
        **changes,
        **{path: restored(workspace.files[path].text, text) for path, text in edited.items()},
    }
    kept, shape = _parts(workspace, {}, changes), workspace.fingerprint(changes)
    for hunk in kept[:MOST_HUNKS]:
        rest = [other for other in kept if other != hunk]
        smaller = applied(workspace, {}, rest)
        if smaller is not None and workspace.fingerprint(smaller) == shape:
            kept, changes = rest, smaller
    return changes


def needed(
    judge: Judge, differential: Differential, whole_change: WholeChange, candidate: Candidate
) -> tuple[Patch, tuple[str, ...]]:
    """The changes less what is beside the point, and the places that stay though no case needs them."""
    workspace, trials, changes = judge.workspace, _Trials(judge), candidate.changes
    every, end = _parts(workspace, {}, changes), time.monotonic() + 2 * MOST_SECONDS

    def without(may_drop: Callable[[Sequence[Hunk], Patch, Patch], bool]) -> tuple[list[Hunk], Patch]:
        kept, best, dangling = every, changes, _dangling(workspace, changes)
        for group in _groups(workspace, every):
            rest = [hunk for hunk in kept if hunk not in group]
            smaller = applied(workspace, {}, rest) if rest != kept and time.monotonic() < end else None
            if smaller and _dangling(workspace, smaller) <= dangling and may_drop(group, best, smaller):
                kept, best = rest, smaller
        return kept, best

    def no_case_needs(group: Sequence[Hunk], whole: Patch, smaller: Patch) -> bool:
        trial = None if trials.are_spent else trials.verdict(smaller)
        return bool(trial and trial.score >= candidate.verdict.score and not trial.breaks(candidate.verdict))

    def is_beside_the_point(group: Sequence[Hunk], whole: Patch, smaller: Patch) -> bool:
        if len(whole_change.stale(smaller)) > len(whole_change.stale(whole)):
            return False
        if related.isdisjoint(group):
            return not differential.differ_near_failures(changes, smaller)
        return _nameless(whole) == _nameless(smaller)

    essential, _ = without(no_case_needs)
    if essential == every:
        return changes, ()
    # A model has read the code, and may have mended the same fault where no case shows it.
    related = _related(judge, every, essential) if candidate.origin.is_trusted else set(essential)
    kept, best = without(is_beside_the_point)
    return best, tuple(f"{hunk.path}:{hunk.start + 1}" for hunk in kept if hunk not in essential)


def left_out(workspace: Workspace, kept: Patch, proposed: Patch) -> tuple[str, ...]:
    """In words, so that nothing is dropped in silence."""
    return tuple(
        f"{hunk.path}:{hunk.start + 1}, which no case needs: "
        + (one_line("".join(hunk.lines), 80) or "a deletion")
        for hunk in hunks(workspace, kept, proposed)[:MOST_REPORTED]
    )


def _related(judge: Judge, every: Sequence[Hunk], essential: Sequence[Hunk]) -> set[Hunk]:
    """Hunks like a needed one, or in code that the goal names, the failures reach, or that uses such code."""
    workspace = judge.workspace

    def home(hunk: Hunk) -> Definition | None:
        return enclosing(workspace.files[hunk.path].text, hunk.start + (hunk.end > hunk.start))

    def words_changed(hunk: Hunk) -> set[str]:
        old = split_lines(workspace.files[hunk.path].text)[hunk.start : hunk.end]
        before, after = (set(re.findall(_TOKEN, "".join(lines))) for lines in (old, hunk.lines))
        changed = before ^ after
        # Any two hunks have brackets and keywords in common, so those count only if they are all it changes.
        return {word for word in changed if word.isidentifier() and not iskeyword(word)} or {
            str(sorted(changed))
        }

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
    """Equal for versions that differ only in what they call their local variables."""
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


def salvage(judge: Judge, parent: Candidate, child: Candidate) -> Patch | None:
    """The parent with those of the child's hunks that gain cases and lose none."""
    workspace, trials = judge.workspace, _Trials(judge)
    every = _parts(workspace, parent.changes, child.changes)
    dangling = _dangling(workspace, child.changes) | _dangling(workspace, parent.changes)
    kept: list[Hunk] = []
    best, reached = None, parent.verdict
    # Leaving one group out keeps a fix of many hunks whole; adding one group finds a fix among many faults.
    for group in _groups(workspace, every):
        for chosen in ([hunk for hunk in every if hunk not in group], [*{*kept, *group}]):
            if trials.are_spent:
                return best
            changes = applied(workspace, parent.changes, chosen)
            if (
                changes is None
                or not 0 < len(chosen) < len(every)
                or _dangling(workspace, changes) - dangling
            ):
                continue
            verdict = trials.verdict(changes)
            if verdict.progress > reached.progress and not verdict.breaks(parent.verdict):
                kept, best, reached = chosen, changes, verdict
    return best


def _parts(workspace: Workspace, base: Patch, changes: Patch) -> list[Hunk]:
    """Return the smallest edits that may be dropped. A comment stays or goes whole, with its code."""
    return [
        hunk
        for path in sorted({*base, *changes})
        for hunk in whole_comment_hunks(path, workspace.text(path, base), workspace.text(path, changes))
    ]


def _groups(workspace: Workspace, every: Sequence[Hunk]) -> Iterator[Sequence[Hunk]]:
    """Hunks that may stand or fall together: a definition's, each alone, then pairs.

    Last first, so that a use goes before the import or helper that it needs.
    """
    every = every[::-1][:MOST_HUNKS]
    by_definition: dict[tuple[str, object], list[Hunk]] = {}
    for hunk in every:
        text = workspace.files[hunk.path].text
        holder = enclosing(text, hunk.start + 1) if hunk.path.endswith(".py") else None
        by_definition.setdefault((hunk.path, holder), []).append(hunk)
    yield from (group for group in by_definition.values() if len(group) > 1)
    yield from ([hunk] for hunk in every)
    yield from combinations(every[:12], 2)
    yield from ([hunk] for hunk in every)


def _dangling(workspace: Workspace, changes: Patch) -> set[tuple[str, str]]:
    """Names that a patch reads and nothing binds. No case need reach the line that would fail."""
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
