"""The files that may change, as they were when the run began."""

import ast
import copy
from collections.abc import Iterable, Mapping
from pathlib import Path

from metafix.errors import Unusable
from metafix.project import relative
from metafix.source.definitions import outline, parse
from metafix.source.diff import unified
from metafix.source.files import SourceFile

# A candidate: the whole new text of each file that differs from the original, by path from the root.
Patch = Mapping[str, str]


class Workspace:
    def __init__(self, root: Path, paths: Iterable[Path]) -> None:
        self.root = root
        self.files: dict[str, SourceFile] = {}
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
        """As if they had been on disk."""
        changed = {
            path: SourceFile(self.files[path].path, data) for path, data in self.after(changes).items()
        }
        other = copy.copy(self)
        other.files = self.files | changed
        return other

    def text(self, path: str, changes: Patch) -> str:
        return changes[path] if path in changes else self.files[path].text

    def checked(self, changes: Patch) -> Patch:
        """`changes` without unchanged files, once it is certain that each could be saved and compiled."""
        changed = {path: text for path, text in changes.items() if text != self.files[path].text}
        for path, text in changed.items():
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
        """Equal for candidates that differ only in formatting and comments."""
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


def _shape(path: str, text: str) -> str:
    return ast.dump(outline(text)) if path.endswith(".py") else " ".join(text.split())
