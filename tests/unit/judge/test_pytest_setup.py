"""Layouts, interpreters, and what is found out about a pytest suite before any repair."""

import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from metafix.errors import SetupError

BROKEN = "def double(n):\n    return n + 2\n"
FIXED = "def double(n):\n    return n * 2\n"
TEST = "from calc import double\n\ndef test_double():\n    assert double(3) == 6\n"
SRC_LAYOUT = {"src/calc/__init__.py": BROKEN, "tests/test_calc.py": TEST, "task.yaml": "tests: tests"}


def environment(project, with_pytest=True):
    """Gives the project a .venv, and returns its site-packages."""
    venv.create(project.root / ".venv", symlinks=True)
    packages = project.root / ".venv/lib" / f"python3.{sys.version_info.minor}" / "site-packages"
    if with_pytest:
        (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    return packages


@pytest.mark.parametrize("is_installed", [True, False])
@pytest.mark.slow
def test_a_src_layout(project, is_installed):
    if is_installed:
        (environment(project) / "calc.pth").write_text(str(project.root / "src"))
    judge = project.write(SRC_LAYOUT).judge()
    assert list(judge.workspace.files) == ["src/calc/__init__.py"]
    assert (judge.original.score, judge.verdict({"src/calc/__init__.py": FIXED}).score) == (0, 1)


def test_an_installed_copy_is_refused(project):
    (environment(project) / "calc.py").write_text(BROKEN)
    with pytest.raises(
        SetupError, match=r"import calc from .*site-packages/calc.py, not from src/calc.*-e \."
    ):
        project.write(SRC_LAYOUT).judge()


def test_an_installed_copy_in_a_namespace_package_is_refused(project):
    (environment(project) / "acme").mkdir()
    copy = next(project.root.glob(".venv/lib/*/site-packages/acme")) / "calc.py"
    files = {"src/acme/calc.py": BROKEN, "tests/test_calc.py": TEST.replace("calc", "acme.calc")}
    with pytest.raises(SetupError, match=r"import acme\.calc from .*site-packages"):
        project.write(files | {copy: BROKEN, "task.yaml": "tests: tests"}).judge()


def test_an_interpreter_without_pytest(project):
    environment(project, with_pytest=False)
    with pytest.raises(SetupError, match=r"pytest is not installed in .*\.venv/bin/python.*--python"):
        project.write(SRC_LAYOUT).judge()


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"tests/test_calc.py": "import absent"}, "test_calc.py needs the missing module absent.*--python"),
        ({"tests/conftest.py": "1 / 0"}, "cannot be collected: raised ZeroDiv.*at tests/conftest.py:1"),
        ({"pytest.ini": "[pytest]\naddopts = --absent"}, "unrecognized arguments: --absent"),
        ({"tests/test_calc.py": ""}, "found no tests"),
        ({"tests/test_calc.py": "import pytest\ndef test_it(): pytest.skip()"}, "no test ran"),
        ({"task.yaml": "tests: tests/test_calc.py::test_absent"}, "not found: .*test_absent"),
    ],
)
@pytest.mark.thorough
def test_a_suite_that_cannot_judge(project, files, message):
    with pytest.raises(SetupError, match=message):
        project.write(SRC_LAYOUT | files).judge()


@pytest.mark.slow
def test_whatever_pytest_collects_or_loads_is_not_editable(project):
    files = {
        "calc.py": BROKEN,
        "checks/check_calc.py": TEST,
        "helpers.py": "from calc import double",
        "pytest.ini": "[pytest]\npython_files = check_*.py\naddopts = -p helpers --import-mode=importlib",
        "task.yaml": "tests: checks\nedit: '**/*.py'",
    }
    judge = project.write(files).judge()
    assert list(judge.workspace.files) == ["calc.py"]
    [failure] = judge.traced({}, judge.original)
    assert (failure.actual.splitlines()[0], list(failure.trace.lines)) == ("assert 5 == 6", ["calc.py"])
    assert judge.verdict({"calc.py": FIXED}).score == 1


@pytest.mark.slow
def test_a_project_that_pytest_itself_depends_on(project):
    own = {f"iniconfig/{file.name}": file.read_bytes() for file in _files_of("iniconfig")}
    test = "from iniconfig.calc import double\ndef test_it(): assert double(3) == 6"
    files = {"iniconfig/calc.py": BROKEN, "tests/test_it.py": test, "task.yaml": "tests: tests"}
    judge = project.write(own | files).judge()
    assert (judge.original.score, judge.verdict({"iniconfig/calc.py": FIXED}).score) == (0, 1)


def _files_of(package):
    return Path(sysconfig.get_path("purelib"), package).glob("*.py")
