"""What metafix knows of test runners: which one a project uses, and how to start it."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path

from metafix import project
from metafix.task.python import has_pytest
from metafix.task.task import Command, read_command

_PYTEST_FILES = ("pytest.ini", ".pytest.ini", "pytest.toml", "conftest.py")
_SHARED_FILES = ("pyproject.toml", "setup.cfg", "tox.ini")
_PYTEST_SECTION = re.compile(rb"^\[(tool[.:])?pytest\b", re.MULTILINE)
_TOX_PACKAGE = re.compile(rb"^package *=", re.MULTILINE)
_PYTEST_STYLE = re.compile(rb"^(import pytest|from pytest|(async )?def test)", re.MULTILINE)


def prefers_unittest(tree: Path, python: Callable[[], Path]) -> bool:
    """Return whether nothing in the project is pytest's, and pytest could not run its tests."""
    if any((tree / name).is_file() for name in _PYTEST_FILES):
        return False
    if any(_PYTEST_SECTION.search(_read(tree / name)) for name in _SHARED_FILES):
        return False
    texts = list(map(_read, project.test_files(tree)))
    if any(map(_PYTEST_STYLE.search, texts)) or not any(b"TestCase" in text for text in texts):
        return False
    # pytest ignores `load_tests`, and by itself does not set Django up.
    is_beyond_pytest = _manage_py(tree) or any(b"def load_tests(" in text for text in texts)
    return bool(is_beyond_pytest) or not has_pytest(str(python()))


def unittest_command(tree: Path, paths: Sequence[str] = ()) -> Command:
    """Return the command that runs the tests at `paths`, given as pytest takes them, or else all of them."""
    manage = _manage_py(tree)
    folder = manage.parent if manage else tree
    names = [project.relative(tree / path, folder) for path in paths if tree / path != folder]
    labels = [re.sub(r"\.py::|::|/", ".", name.removesuffix(".py")) for name in names]
    if manage:
        return read_command(["python", "manage.py", "test", *labels], folder)
    # Discovery does not enter a folder that is no package.
    loose = [name for name in sorted(project.TEST_FOLDERS) if not (tree / name / "__init__.py").exists()]
    start = next((name for name in names or loose if (tree / name).is_dir()), None)
    if start and len(names) <= 1:
        labels = ["discover", "-s", start, *(["-t", "."] if (tree / start / "__init__.py").exists() else [])]
    return read_command(["python", "-m", "unittest", *labels], tree)


def tool_variables(tree: Path) -> dict[str, str]:
    """Return the settings with which common tools work with no network, and print an error on one line."""
    variables = {"PIP_RETRIES": "0", "UV_NO_SYNC": "1", "MYPY_FORCE_TERMINAL_WIDTH": "1000"}
    # By default tox installs a source distribution, for which pip downloads a builder each time.
    if not any(_TOX_PACKAGE.search(_read(tree / name)) for name in (*_SHARED_FILES, "tox.toml")):
        sections = ("testenv", "env_run_base", "tool.tox.env_run_base")
        variables["TOX_OVERRIDE"] = ";".join(f"{section}.package=wheel" for section in sections)
    return variables


def _manage_py(tree: Path) -> Path | None:
    found = [*tree.glob("manage.py"), *sorted(tree.glob("*/manage.py"))]
    return next((path for path in found if b"DJANGO_SETTINGS_MODULE" in _read(path)), None)


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError:
        return b""
