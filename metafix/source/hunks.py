"""A candidate as separate edits, which can be dropped or combined."""

from collections.abc import Iterable
from itertools import groupby, pairwise

from metafix.errors import Unusable
from metafix.source.diff import Hunk, file_hunks, patched
from metafix.source.workspace import Patch, Workspace


def hunks(workspace: Workspace, base: Patch, changes: Patch) -> list[Hunk]:
    """The edits that turn `base` into `changes`, as small as lines allow."""
    return [
        hunk
        for path in sorted({*base, *changes})
        for hunk in file_hunks(path, workspace.text(path, base), workspace.text(path, changes))
    ]


def applied(workspace: Workspace, base: Patch, chosen: Iterable[Hunk]) -> Patch | None:
    """`base` with those hunks, or None if that would not compile."""
    by_path = groupby(sorted(chosen), key=lambda hunk: hunk.path)
    texts = {path: patched(workspace.text(path, base), own) for path, own in by_path}
    try:
        return workspace.checked({**base, **texts})
    except Unusable:
        return None


def merge(workspace: Workspace, a: Patch, b: Patch) -> Patch | None:
    """Both candidates' edits to the original, or None if they conflict."""
    both = sorted({*hunks(workspace, {}, a), *hunks(workspace, {}, b)})
    if any(one.overlaps(following) for one, following in pairwise(both)):
        return None
    return applied(workspace, {}, both)
