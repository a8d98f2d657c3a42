"""Where the user's project is, and which of its files are what."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

TEST_FOLDERS = frozenset({"test", "tests"})
TEST_FILE = re.compile(r"(test_.*|.*_test|tests?)\.py", re.DOTALL)
STARTUP_FILES = ("sitecustomize.py", "usercustomize.py")
SETUP_FILES = (*STARTUP_FILES, "conftest.py", "setup.py", "noxfile.py", "manage.py")
SETTINGS = frozenset(
    {"pyproject.toml", "setup.cfg", "tox.ini", "pytest.ini", "pytest.toml", "Makefile", "makefile"}
    | {"mypy.ini", "ruff.toml", "pylintrc", "pyrightconfig.json", "ty.toml"}
)


def marked_root(start: Path) -> Path | None:
    folders = (start, *start.parents)
    return next((f for f in folders if (f / "pyproject.toml").is_file() or (f / ".git").exists()), None)


def find_root() -> Path:
    return marked_root(Path.cwd()) or Path.cwd()


def store_folder(root: Path, snapshots: Path | None) -> Path:
    """Return the store's folder. Only a link that the user named is followed; the store refuses any other."""
    return (real_path(snapshots) if snapshots else root / "snapshots") / "metafix"


def real_path(path: Path) -> Path:
    """Return the path with its links followed. Unlike `Path.resolve`, a loop of links is no error."""
    return Path(os.path.realpath(path))


def holds(folder: Path, path: Path) -> bool:
    """Return whether `path`, with its links followed, is inside `folder` and outside any `.git` there."""
    folder, path = real_path(folder), real_path(path)
    return path.is_relative_to(folder) and not is_in_git(path.relative_to(folder))


def is_in_git(path: Path) -> bool:
    """Return whether the path names a `.git`, in any letter case, as some file systems ignore it."""
    return ".git" in map(str.casefold, path.parts)


def relative(path: Path, root: Path) -> str:
    return Path(os.path.relpath(path, root)).as_posix()


def walk(folder: Path) -> Iterator[Path]:
    """Yield the project's own files and folders, in order, without entering environments and dot-folders."""
    for parent, folders, files in os.walk(folder):
        here = Path(parent)
        yield from (here / name for name in sorted(files + folders))
        folders[:] = sorted(name for name in folders if not _is_foreign(here / name))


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
    if TEST_FILE.fullmatch(path.name) or path.name in SETUP_FILES:
        return True
    return not TEST_FOLDERS.isdisjoint(os.path.relpath(path, within).split(os.sep)[:-1])


def is_own_file(name: str, root: Path) -> bool:
    """Return whether a patch may create or delete this path: the project's source, with no link."""
    if not _is_own_path(name, root):
        return False
    path = real_path(root) / name
    is_source = path.suffix == ".py" or is_in_package(path, real_path(root))
    return is_source and not is_off_limits(path, real_path(root))


def is_test_module(name: str, root: Path) -> bool:
    """Return whether the test for a bug report may be created at this path."""
    is_plain = re.fullmatch(r"\w[\w./-]{0,200}", name)  # it becomes an argument of the test runner
    return bool(is_plain and TEST_FILE.fullmatch(Path(name).name)) and _is_own_path(name, root)


def _is_own_path(name: str, root: Path) -> bool:
    if not name.isprintable() or name != relative(real_path(root / name), real_path(root)):
        return False
    # A dot-folder is foreign, and so is `..`.
    return not any(_is_foreign(root / folder) for folder in Path(name).parents[:-1])


def test_files(root: Path) -> list[Path]:
    return [path for path in walk(root) if TEST_FILE.fullmatch(path.name) and os.path.isfile(path)]


def submodule_of(name: str, root: Path) -> str:
    """Return the folder under `root` that holds a file and is a repository of its own, if there is one."""
    folders = [] if name.startswith("../") else Path(name).parents[:-1]
    return next((str(folder) for folder in folders if (root / folder / ".git").exists()), "")


def is_in_package(path: Path, within: Path) -> bool:
    return any((folder / "__init__.py").is_file() for folder in path.parents if within in folder.parents)


def is_off_limits(path: Path, within: Path) -> bool:
    """Return whether a file is a test, or may decide how tests and checkers run."""
    is_settings = path.name.startswith(".") or path.name in SETTINGS or is_task_file(path)
    return is_settings or is_test_or_setup(path, within)
