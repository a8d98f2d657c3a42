"""Which files git ignores, in a repository, in its submodules, and in a folder that is no repository."""

import os
from contextlib import suppress
from functools import cache
from pathlib import Path

from pathspec import GitIgnoreSpec

from metafix.errors import SetupError
from metafix.source.history import unignored

IGNORED = "git ignores it"


class Ignored:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._repository, self._listing, self._rules = cache(_repository), cache(_listing), cache(_rules)

    def reason(self, path: Path) -> str:
        """Return why `path` counts as ignored, or nothing if it does not."""
        repository = self._repository(path.parent)
        if not repository or not os.path.lexists(path):
            return self._by_rules(path)
        if self._root in repository.parents and (reason := self.reason(repository)):
            return reason
        is_above = repository in self._root.parents and path.is_relative_to(self._root)
        folder = self._root if is_above else repository
        listing = self._listing(folder)
        if isinstance(listing, SetupError):
            return f"git cannot say whether it is ignored ({listing})"
        if is_above and not listing:  # the whole project lies in a folder that another one ignores
            return self._by_rules(path)
        return "" if path.relative_to(folder).as_posix() in listing else IGNORED

    def _by_rules(self, path: Path) -> str:
        """Apply the .gitignore files: the nearest that names a path decides, and a folder's fate is final."""
        folders = [each for each in path.parents if each.is_relative_to(self._root)] or [path.parent]
        for depth, each in enumerate([path, *folders[:-1]]):
            end = "/" if depth or os.path.isdir(path) else ""
            verdicts = (
                self._rules(folder).check_file(each.relative_to(folder).as_posix() + end).include
                for folder in folders[depth:]
            )
            if next((verdict for verdict in verdicts if verdict is not None), False):
                return IGNORED
        return ""


def _repository(folder: Path) -> Path | None:
    return next((each for each in (folder, *folder.parents) if os.path.lexists(each / ".git")), None)


def _listing(folder: Path) -> set[str] | SetupError:
    try:
        return unignored(folder)
    except SetupError as error:
        return error


def _rules(folder: Path) -> GitIgnoreSpec:
    """Return the rules of a folder's .gitignore. One that cannot be read ignores everything."""
    if not os.path.lexists(file := folder / ".gitignore"):
        return GitIgnoreSpec.from_lines([])
    with suppress(OSError, ValueError):
        return GitIgnoreSpec.from_lines(file.read_text("utf-8-sig", "surrogateescape").splitlines())
    return GitIgnoreSpec.from_lines(["*"])
