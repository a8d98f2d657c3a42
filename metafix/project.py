"""Where the user's project is, and which of its files are what."""

import os
from collections.abc import Iterator
from pathlib import Path

TEST_FOLDERS = frozenset({"test", "tests"})
TEST_FILES = ("test_*.py", "*_test.py", "test.py", "tests.py")
TEST_AND_SETUP_FILES = (*TEST_FILES, "conftest.py", "setup.py", "noxfile.py")


def marked_root(start: Path) -> Path | None:
    folders = (start, *start.parents)
    return next((f for f in folders if (f / "pyproject.toml").is_file() or (f / ".git").exists()), None)


def find_root() -> Path:
    return marked_root(Path.cwd()) or Path.cwd()


def store_folder(root: Path, snapshots: Path | None) -> Path:
    return (snapshots or root / "snapshots").resolve() / "metafix"


def relative(path: Path, root: Path) -> str:
    return Path(os.path.relpath(path, root)).as_posix()


def walk(folder: Path) -> Iterator[Path]:
    """The project's own files and folders, in order, without entering environments and dot-folders."""
    for parent, folders, files in os.walk(folder):
        yield from (Path(parent, name) for name in sorted(files + folders))
        folders[:] = sorted(name for name in folders if not _is_foreign(Path(parent, name)))


def _is_foreign(folder: Path) -> bool:
    return (
        folder.name.startswith(".")
        or folder.name in {"__pycache__", "node_modules", "site-packages"}
        or os.path.exists(folder / "pyvenv.cfg")
        or os.path.exists(folder / "conda-meta")
    )


def is_task_file(path: Path) -> bool:
    return f".{path.name.lower()}".endswith((".task.yaml", ".task.yml"))


def is_test_or_setup(path: Path, within: Path) -> bool:
    folders = Path(relative(path, within)).parts[:-1]
    return any(map(path.match, TEST_AND_SETUP_FILES)) or not TEST_FOLDERS.isdisjoint(folders)
