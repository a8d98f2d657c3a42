"""The files that may change, as they were when the run began, and patches to them."""

import ast
import copy
import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import lru_cache
from itertools import groupby, pairwise
from pathlib import Path, PurePosixPath

from metafix.errors import Unusable
from metafix.project import is_own_file, relative
from metafix.source.definitions import outline, parse
from metafix.source.diff import NO_FILE, Hunk, file_hunks, patched, unified
from metafix.source.files import UNDECODABLE, SourceFile
from metafix.source.history import is_marked_generated
from metafix.text import one_line

# The whole new text of each file that differs from the original, by path from the root.
Patch = Mapping[str, str]
# The text of a file that a patch deletes, and the original text of one that it creates.
NO_FILE_TEXT = NO_FILE.decode()

_HEADER_LINES = 10
_BANNER = re.compile(r"do not edit|@generated", re.IGNORECASE)


class Files(dict[str, SourceFile]):
    """The editable code. Other text files, and those that a patch may create, can only be looked up."""

    def __init__(self, root: Path, texts: Iterable[Path]) -> None:
        self._root, self._texts = root, {relative(path, root) for path in texts}
        self.unlisted: dict[str, SourceFile] = {}  # as they were first seen, since the run may write them

    def allows(self, name: str) -> bool:
        """Return whether a patch may change or create this file."""
        if name in self or name in self.unlisted:
            return True
        path = self._root / name
        with suppress(OSError, *UNDECODABLE):
            if name in self._texts and "\0" not in (file := SourceFile(path, path.read_bytes())).text:
                self.unlisted[name] = file
            elif is_own_file(name, self._root) and not os.path.lexists(path):
                self.unlisted[name] = SourceFile(path, NO_FILE)
        return name in self.unlisted

    def __missing__(self, name: str) -> SourceFile:
        if not self.allows(name):
            raise KeyError(name)
        return self.unlisted[name]


class Workspace:
    def __init__(self, root: Path, paths: Iterable[Path], texts: Iterable[Path] = ()) -> None:
        self.root = root
        self.files = Files(root, texts)
        self.beside: Mapping[str, bytes] = {}  # files that no patch may change, where the disk has others
        self.unreadable: dict[str, tuple[str, str]] = {}  # the cause and the remedy, by path
        for path in paths:
            name = relative(path, root)
            try:
                file = SourceFile(path, path.read_bytes())
                file.text  # noqa: B018 - decode now, so that a bad file is known before any work
            except OSError as error:
                self.unreadable[name] = f"cannot be read ({error.strerror})", "check its path and permissions"
            except (SyntaxError, UnicodeError, LookupError) as error:
                self.unreadable[name] = f"cannot be read as text ({error})", "save it as UTF-8"
            else:
                self.files[name] = file

    def with_changes(self, changes: Patch) -> "Workspace":
        """Return the workspace as it would be if the patch were on disk."""
        other = copy.copy(self)
        other.files = copy.copy(self.files)
        for path, data in self.after(changes).items():
            other.files[path] = SourceFile(self.files[path].path, data)
        return other

    def text(self, path: str, changes: Patch) -> str:
        return changes[path] if path in changes else self.files[path].text

    def checked(self, changes: Patch) -> Patch:
        """Return the patch without its unchanged files. Raise Unusable if it cannot be saved or compiled."""
        for path in changes:
            if not self.files.allows(path):
                raise Unusable(f"{path} may not be changed or created")
        changed = {path: text for path, text in changes.items() if text != self.files[path].text}
        for path, text in changed.items():
            if text == NO_FILE_TEXT and not is_own_file(path, self.root):
                raise Unusable(f"{path} may not be deleted")
            if text != NO_FILE_TEXT and NO_FILE_TEXT in text:  # as merging an edit with a deletion can give
                raise Unusable(f"{path} would be both edited and deleted")
            try:
                text.encode(self.files[path].encoding)
                if path.endswith(".py"):
                    parse(text)
            except UnicodeEncodeError as error:
                found = ascii(error.object[error.start])
                raise Unusable(f"{path} is saved as {error.encoding}: write {found} as an escape") from None
            except SyntaxError as error:
                raise Unusable(f"{path} would not compile: {error.msg} (line {error.lineno})") from None
        return changed

    def fingerprint(self, changes: Patch) -> frozenset[tuple[str, str]]:
        """Return a value that is equal for patches that differ only in formatting and comments."""
        shapes = {path: _shape(path, text) for path, text in changes.items()}
        return frozenset(
            (path, shape) for path, shape in shapes.items() if shape != _shape(path, self.files[path].text)
        )

    def before(self, changes: Patch) -> dict[str, bytes]:
        return {path: self.files[path].data for path in changes}

    def after(self, changes: Patch) -> dict[str, bytes]:
        return {path: self.files[path].encode(text) for path, text in changes.items()}

    def diff(self, changes: Patch) -> str:
        return unified(self.before(changes), self.after(changes)).decode(errors="replace")


@lru_cache(maxsize=16)
def _shape(path: str, text: str) -> str:
    if text == NO_FILE_TEXT:
        return text
    return ast.dump(outline(text)) if path.endswith(".py") else " ".join(text.split())


def hunks(workspace: Workspace, base: Patch, changes: Patch) -> list[Hunk]:
    """Return the edits that turn `base` into `changes`, as small as lines allow."""
    return [
        hunk
        for path in sorted({*base, *changes})
        for hunk in file_hunks(path, workspace.text(path, base), workspace.text(path, changes))
    ]


def applied(workspace: Workspace, base: Patch, chosen: Iterable[Hunk]) -> Patch | None:
    """Return `base` with those hunks, or None if that would not compile."""
    by_path = groupby(sorted(chosen), key=lambda hunk: hunk.path)
    texts = {path: patched(workspace.text(path, base), own) for path, own in by_path}
    try:
        return workspace.checked({**base, **texts})
    except Unusable:
        return None


def merge(workspace: Workspace, a: Patch, b: Patch) -> Patch | None:
    """Return both patches' edits to the original, or None if they conflict."""
    both = sorted({*hunks(workspace, {}, a), *hunks(workspace, {}, b)})
    if any(one.overlaps(following) for one, following in pairwise(both)):
        return None
    return applied(workspace, {}, both)


def banner(text: str) -> str:
    """Return the opening lines of a generated file, which mostly name its generator; else nothing."""
    header = text.split("\n", _HEADER_LINES)[:_HEADER_LINES]
    end = next((number for number, line in enumerate(header, 1) if _BANNER.search(line)), 0)
    return one_line(" ".join(line.strip("# \"'") for line in header[: end + 1]), 300) if end else ""


def is_migration(name: str, text: str) -> bool:
    path = PurePosixPath(name)
    return ("migrations" in path.parts and path.name[0].isdigit()) or "\ndown_revision" in text


def why_not_to_edit(name: str, text: str, root: Path) -> str:
    """Return why an existing file is the wrong place for a fix, if it is."""
    if said := banner(text):
        return f"is generated, so regenerating it would undo the change: {said}"
    if is_migration(name, text):
        return "is a migration, which a database that has applied it will not run again"
    if is_marked_generated(root, name):
        return "is generated, as .gitattributes says, so regenerating it would undo the change"
    return ""
