"""The rules for every write: under a lock, through no planted link, and only over what is expected."""

import errno
import os
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

from metafix import project
from metafix.errors import SetupError
from metafix.source.diff import NO_FILE
from metafix.source.files import try_lock, write_atomically

WAIT_SECONDS = 60


@contextmanager
def locked(paths: Iterable[Path]) -> Iterator[None]:
    """Keep every other metafix from writing these files. It cannot be nested.

    The lock is on their folders, since a file is replaced by a rename and a lock file would be left behind.
    """
    with ExitStack() as handles:
        # One order for everyone, so that two writers never wait for each other.
        for folder in sorted({project.real_path(path).parent for path in paths}):
            handle = os.open(folder, os.O_RDONLY)
            handles.callback(os.close, handle)
            _wait_for_lock(handle, folder)
        yield


def _wait_for_lock(handle: int, folder: Path) -> None:
    deadline = time.monotonic() + WAIT_SECONDS
    while not try_lock(handle):
        if time.monotonic() > deadline:
            raise OSError(errno.EBUSY, f"another program keeps {folder} locked")
        time.sleep(0.01)


def contents(path: Path) -> bytes:
    """Return the file's bytes, or NO_FILE."""
    try:
        return path.read_bytes()
    except FileNotFoundError:
        return NO_FILE


def write_if_unchanged(wanted: Mapping[Path, bytes], expected: Mapping[Path, bytes]) -> None:
    """Write all the files if each still holds what is expected. NO_FILE creates one, or deletes one.

    Otherwise raise SetupError or OSError, with no file written.
    """
    wanted = {path: data for path, data in wanted.items() if (expected[path], data) != (NO_FILE, NO_FILE)}
    for path in wanted:
        if expected[path] == NO_FILE:
            refuse_planted_link(path)
            if not os.path.lexists(path.parent):
                path.parent.mkdir(parents=True, exist_ok=True)
    with locked(wanted):
        for path, data in wanted.items():
            name = project.relative(path, project.find_root())
            if expected[path] == NO_FILE:
                refuse_planted_link(path)  # again, since the lock may have taken a while
                if os.path.lexists(path):
                    raise SetupError(f"{name} already exists")
            elif contents(path) != expected[path]:
                raise SetupError(f"{name} changed during the run")
            elif not os.access(path, os.W_OK):
                raise SetupError(f"{name} is read-only")
            elif data == NO_FILE and path.is_symlink():
                raise SetupError(f"{name} is a link, and the file that it leads to is not deleted")
        write_atomically(wanted)


def create(path: Path, data: bytes) -> None:
    """Write a new file, and any folders that it needs."""
    write_if_unchanged({path: data}, {path: NO_FILE})


def refuse_planted_link(path: Path) -> None:
    """Raise SetupError if `path` goes through a link of the project's that leads out of it, or into .git.

    A clone can bring such a link, so it says nothing about where the user wants a file.
    """
    root = project.find_root()
    tree = next((folder for folder in (root, *root.parents) if os.path.exists(folder / ".git")), root)
    for step in (path.absolute(), *path.absolute().parents):
        if os.path.islink(step) and project.holds(tree, step.parent) and not project.holds(tree, step):
            raise SetupError(
                f"{project.relative(step, root)} is a link that leads out of the project; "
                f"to write to {project.real_path(path)}, name that path"
            )
