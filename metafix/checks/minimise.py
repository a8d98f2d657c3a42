"""Finds the part of a patch that does the work."""

import ast
import re
from collections.abc import Callable, Collection, Iterator, Sequence, Sized
from functools import lru_cache
from keyword import iskeyword

from metafix.checks.analysis import Analysis
from metafix.checks.candidate import Candidate
from metafix.ddmin import ddmin
from metafix.judge.judge import Judge
from metafix.records import Origin
from metafix.source.definitions import Definition, Function, enclosing, is_docstring, names_read
from metafix.source.diff import Hunk
from metafix.source.layout import restored, whole_comment_hunks
from metafix.source.syntax import split_lines, tokens, tree_of, undefined_names
from metafix.source.workspace import NO_FILE_TEXT, Patch, Workspace, applied, hunks
from metafix.text import one_line

MOST_TRIALS, MOST_SECONDS = 40, 10
MOST_HUNKS = 200
MOST_REPORTED = 10


def tidied(workspace: Workspace, changes: Patch) -> Patch:
    """Return the same code, with lost comments put back, and reformatting and renamed variables undone."""
    changes = dict(changes)
    for path, text in changes.items():
        if NO_FILE_TEXT not in (workspace.files[path].text, text):
            changes[path] = restored(workspace.files[path].text, text)
    kept = _smallest_hunks(workspace, {}, changes)
    # A variable gets its name back only if all the lines that use it do.
    renames: dict[object, list[Hunk]] = {}
    reworded = []
    for hunk in kept[:MOST_HUNKS]:
        sides = _tokens(workspace, hunk)
        old, new = ([word.replace("'", '"') for word in side if not word.isidentifier()] for side in sides)
        if old == new:
            renames.setdefault((hunk.path, _home(workspace, hunk)), []).append(hunk)
        # Neither a new layout nor a new name changes this count, and it spares parsing the file.
        if len({sum(word.isidentifier() for word in side) for side in sides}) == 1:
            reworded.append([hunk])
    for group in [*renames.values(), *reworded]:
        path, rest = group[0].path, [hunk for hunk in kept if hunk not in group]
        smaller, shape = applied(workspace, {}, rest), _shape(path, workspace.text(path, changes))
        if smaller is not None and _shape(path, workspace.text(path, smaller)) == shape:
            kept, changes = rest, smaller
    return changes


def needed(analysis: Analysis, changes: Patch, origin: Origin, stale_uses: Callable[[Patch], Sized]) -> Patch:
    """Return `changes`, which is the analysed patch tidied, less what is beside the point."""
    judge, workspace = analysis.judge, analysis.judge.workspace
    every = _smallest_hunks(workspace, {}, changes)
    if not 1 < len(every) <= MOST_HUNKS:
        return changes
    if origin.is_trusted and analysis.task.new_tests:  # they may cover only a part of the report
        return changes
    # A model has read the code, and may have fixed the same bug where no case shows it.
    kept = set(_related(analysis, every, [])) if origin.is_trusted else set()

    def passes(chosen: list[Hunk]) -> bool:
        patch = _subset(workspace, {}, changes, [*kept, *chosen])
        return patch is not None and analysis.passes(patch)

    def does_the_same(chosen: list[Hunk]) -> bool:
        patch = _subset(workspace, {}, changes, [*kept, *chosen])
        if not patch or len(stale_uses(patch)) > len(stale_uses(changes)):
            return False
        apart = analysis.differential.differing(analysis.differential.pairs(analysis.patch, patch))
        return all(call.case in judge.original.passing for call, _, _ in apart)

    # The last come first, so that a use goes before the import or helper that it needs.
    others = [hunk for hunk in reversed(every) if hunk not in kept]
    if others and not (kept and passes([])):
        kept.update(ddmin(others, passes, MOST_TRIALS, MOST_SECONDS))
    if others and origin.is_trusted:
        kept.update(list(_related(analysis, every, list(kept))))
    optional = [hunk for hunk in reversed(every) if hunk not in kept]
    if optional and not does_the_same([]):
        kept.update(ddmin(optional, does_the_same, seconds=MOST_SECONDS))
    return applied(workspace, {}, kept) or changes


def salvage(judge: Judge, parent: Candidate, child: Candidate) -> Patch | None:
    """Return the child without the few hunks that break its parent's cases, if it then still gains one."""
    every = _smallest_hunks(judge.workspace, parent.changes, child.changes)

    def without(dropped: list[Hunk]) -> Patch | None:
        return _subset(judge.workspace, parent.changes, child.changes, set(every).difference(dropped))

    def breaks_nothing(dropped: list[Hunk]) -> bool:
        patch = without(dropped)
        return patch is not None and not judge.verdict(patch).breaks(parent.verdict)

    harmful = ddmin(every, breaks_nothing, MOST_TRIALS, MOST_SECONDS)
    rest = without(harmful) if len(harmful) < len(every) else None
    return rest if rest and judge.verdict(rest).progress > parent.verdict.progress else None


def never_run(analysis: Analysis) -> Iterator[str]:
    """Yield each changed statement of a function that no case runs, but not those inside another such."""
    is_traced = analysis.differential.may_run and all(each.trace for each in analysis.traced)
    for change in analysis.changes if is_traced and not analysis.slow else ():
        new = change.new
        inner = [node for node in change.added if isinstance(node, ast.stmt) and not is_docstring(node)]
        inner = [node for node in inner if any(isinstance(up, Function) for up in new.ancestors(node))]
        unrun = analysis.unrun(change.path, {node.lineno for node in inner}, analysis.varied_witnesses)
        missed = [node for node in inner if node.lineno in unrun]
        yield from (change.place(node) for node in missed if new.parents[node] not in missed)


def left_out(workspace: Workspace, kept: Patch, proposed: Patch) -> tuple[str, ...]:
    """Describe each hunk that was dropped, so that none goes in silence."""
    return tuple(
        f"{hunk.path}:{hunk.start + 1}, which no case needs: "
        + (one_line("".join(hunk.lines), 80) or "a deletion")
        for hunk in hunks(workspace, kept, proposed)[:MOST_REPORTED]
    )


def _related(analysis: Analysis, every: Sequence[Hunk], essential: Sequence[Hunk]) -> Iterator[Hunk]:
    """Yield the hunks that are like a needed one, or in or near the code that the fixed cases run."""
    workspace, task = analysis.judge.workspace, analysis.task
    homes = [_home(workspace, hunk) for hunk in essential]
    for trace in filter(None, (each.trace for each in analysis.targets)):
        for path in analysis.patch.keys() & trace.lines.keys():
            homes += (enclosing(workspace.files[path].text, line) for line in trace.lines[path])
    names = {found.short_name for found in homes if found and found.name}
    read = set().union(*(names_read(found.node) for found in set(homes) if found))
    asked = set(re.findall(r"\w+", " ".join([task.goal, *task.hints])))
    words = {word for hunk in essential for word in _words_changed(workspace, hunk)}
    for hunk in every:
        home = _home(workspace, hunk)
        is_near = home and (home.short_name in names | read | asked or names & names_read(home.node))
        if is_near or words & _words_changed(workspace, hunk):
            yield hunk


def _tokens(workspace: Workspace, hunk: Hunk) -> tuple[list[str], list[str]]:
    old = split_lines(workspace.files[hunk.path].text)[hunk.start : hunk.end]
    return tokens("".join(old)), tokens("".join(hunk.lines))


def _words_changed(workspace: Workspace, hunk: Hunk) -> set[str]:
    old, new = _tokens(workspace, hunk)
    changed = set(old) ^ set(new)
    # Any two hunks have brackets and keywords in common, so those count only if they are all it changes.
    return {word for word in changed if word.isidentifier() and not iskeyword(word)} or {str(sorted(changed))}


@lru_cache(maxsize=8)
def _shape(path: str, text: str) -> str:
    """Return a key that is equal for texts that differ only in layout, comments and local names."""
    if not path.endswith(".py") or text == NO_FILE_TEXT:
        return text
    tree = tree_of(text)
    for function in (node for node in ast.walk(tree) if isinstance(node, Function)):
        names = [node for node in ast.walk(function) if isinstance(node, ast.Name)]
        local = list(dict.fromkeys(name.id for name in names if isinstance(name.ctx, ast.Store)))
        for name in names:
            name.id = str(local.index(name.id)) if name.id in local else name.id
    return ast.dump(tree)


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


def _subset(workspace: Workspace, base: Patch, whole: Patch, chosen: Collection[Hunk]) -> Patch | None:
    """Return `base` with those hunks of `whole`, unless it would not compile or would use an undefined name.

    No case need reach the line that would fail.
    """
    patch = applied(workspace, base, chosen)
    for path, text in (patch or {}).items():
        known = [workspace.text(path, base), workspace.text(path, whole)]
        if path.endswith(".py") and _undefined(text).difference(*map(_undefined, known)):
            return None
    return patch


@lru_cache(maxsize=16)
def _undefined(text: str) -> set[str]:
    return {name for _, name in undefined_names(text)}
