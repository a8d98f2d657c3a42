"""Decides what a stored run may do in this project. Its store may be shared, cloned or from a cache."""

import hashlib
import json
import os
import shlex
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from metafix import project
from metafix.errors import SetupError
from metafix.records import History, Started
from metafix.source.diff import NO_FILE, shares_context
from metafix.source.files import contents
from metafix.store.database import IGNORE_FILE


def stamped(started: Started, root: Path, store: Path) -> Started:
    """Return the record with its project, its store and its seal filled in."""
    started = replace(started, root=str(root), store=str(store), root_inode=root.stat().st_ino)
    return replace(started, seal=_seal(started, root, store))


def is_of_another_project(started: Started, root: Path, store: Path) -> bool:
    """Return whether the run names another project than this one, which may have been moved or copied."""
    if not started.root or (os.path.isdir(started.root) and os.path.samefile(started.root, root)):
        return False
    if not os.path.isdir(started.root) and started.root_inode == root.stat().st_ino:  # it was renamed
        return False
    place = project.relative(Path(started.store), Path(started.root))
    was_copied_with_store = started.store != str(store) and place == project.relative(store, root)
    return not was_copied_with_store


def check_paths(history: History, root: Path, store: Path) -> None:
    """Raise SetupError unless each file of the run is inside the project, or the user's own task named it."""
    started = history.started
    named = started.digests if _is_sealed(started, root, store) else {}
    for path in _changed_paths(history):
        if project.is_in_git(Path(path)) or not (path in named or _is_inside(path, root, store)):
            raise SetupError(
                f"run {started.run} names {path!r}, which is not one of this project's files; "
                f"`metafix show {started.run} {history.result.best_version}` shows its patch"
            )


def check_files(history: History, root: Path, store: Path) -> None:
    """Raise SetupError unless the run's files may be written in this project."""
    started = history.started
    if is_of_another_project(started, root, store):
        raise SetupError(f"run {started.run} belongs to the project in {started.root}, not to this one")
    check_paths(history, root, store)
    if started.root == str(root) and _is_sealed(started, root, store):
        return
    # The project has moved, or the run does not name it, so only the files can tell.
    is_shared = started.root != str(root) and not project.holds(root, store)
    for path in _changed_paths(history):
        may_come = project.is_own_file(path, root) or project.is_test_module(path, root)
        may_be_missing = may_come and _creates_or_deletes(history, path)
        is_missing = not may_be_missing and not os.path.isfile(root / path)
        if is_missing or (is_shared and not _is_same_code(history, path, root)):
            raise SetupError(
                f"run {started.run} seems to belong to another project: "
                f"{path} is missing here, or is not the file that it changed"
            )


def check_task(started: Started, root: Path, store: Path) -> None:
    """Raise SetupError unless the run's task may be run again without the user naming it."""
    if _is_sealed(started, root, store):
        return
    files = (path.partition("::")[0] for path in started.paths)
    if started.command or not all(_is_inside(file, root, store) for file in files):
        task = shlex.join(["--", *started.command] if started.command else started.paths)
        raise SetupError(
            f"run {started.run} is not known to come from this checkout, so its task is not run unasked. "
            f"If you trust it: metafix run --resume {started.run} {task}"
        )


def may_load(paths: list[str], seal: str, root: Path, store: Path) -> bool:
    """Return whether practice's stored task may be run: it is sealed, or only names the project's files."""
    if seal and seal == seal_of(paths, store):
        return True
    # pytest reads further arguments from `@file`.
    return all(
        not word.startswith(("-", "@")) and _is_inside(word.partition("::")[0], root, store) for word in paths
    )


def _is_sealed(started: Started, root: Path, store: Path) -> bool:
    return bool(started.seal) and started.seal == _seal(started, root, store)


def _seal(started: Started, root: Path, store: Path) -> str:
    """Return the seal of all that the run may run, or write outside the project."""
    try:
        files = sorted(path for path in started.digests if not project.holds(root, root / path))
        outside = [str(project.real_path(root / path)) for path in files]
    except (OSError, ValueError):
        return ""
    task = [started.root, started.paths, started.command, started.folder, started.stdin]
    return seal_of([task, outside], store)


def seal_of(facts: Sequence[object], store: Path) -> str:
    """Return a digest of the facts that only this very store gives, or "" if it has no key.

    Its key is the inode and change time of a file in the store. Those survive a rename of the project,
    and no clone, archive or cache can choose them.
    """
    try:
        key = (store / IGNORE_FILE).lstat()
    except OSError:
        return ""
    return hashlib.sha256(json.dumps([key.st_ino, key.st_ctime_ns, *facts]).encode()).hexdigest()


def _changed_paths(history: History) -> Iterable[str]:
    return sorted({path for version in history.versions for path in version.after})


def _creates_or_deletes(history: History, path: str) -> bool:
    return any(NO_FILE in (each.before.get(path), each.after.get(path)) for each in history.versions)


def _is_inside(path: str, root: Path, store: Path) -> bool:
    if Path(path).is_absolute() or ".." in Path(path).parts or not path.isprintable():
        return False
    return project.holds(root, root / path) and not project.holds(store, root / path)


def _is_same_code(history: History, path: str, root: Path) -> bool:
    """Return whether the run's task is here, and the file has the lines around one of its patches."""
    if not all(os.path.exists(root / each.partition("::")[0]) for each in history.started.paths):
        return False
    try:
        data = contents(root / path)
    except OSError as error:
        raise SetupError(f"cannot read {path}: {error.strerror}") from None
    versions = (each for each in history.versions if path in each.after)
    return any(shares_context(data, each.before[path], each.after[path]) for each in versions)
