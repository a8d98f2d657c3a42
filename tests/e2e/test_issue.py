"""`metafix run --issue`: from a bug report to a test and a patch."""

import json

import pytest
from commandline import git
from scripted import code

from metafix.task.task import Issue

PROJECT = {
    "maths.py": "def half(n):\n    return n // 2\n",
    "tests/test_maths.py": "from maths import half\n\ndef test_even():\n    assert half(4) == 2\n",
    "conftest.py": "",
    "report.md": "half(3) gives 1, and I expect 1.5.\n\n    $ python show.py; touch ran\n",
}
TEST = "from maths import half\n\n\ndef test_odd():\n    assert half(3) == 1.5\n"
WRITTEN = code(f"# tests/test_odd.py\n{TEST}")
FIX = code("# maths.py\ndef half(n):\n    return n / 2")
RUN = ("run", "--issue", "report.md", "--no-search")


@pytest.fixture
def maths(project):
    return project.write(PROJECT)


@pytest.mark.slow
def test_the_test_and_the_patch_come_and_go_together(maths, model, metafix, monkeypatch):
    monkeypatch.delenv("METAFIX_REVIEW")
    passing = WRITTEN.replace("1.5", "1")
    model.says("```show\nhalf\n```", passing, WRITTEN, "REPRODUCED", FIX, "VERDICT: ACCEPT")
    done = metafix(*RUN, "--dry-run", "--patch", "../fix.patch")
    assert done.code == 0
    assert "A model wrote tests/test_odd.py" in done.out
    assert "+++ b/tests/test_odd.py" in maths.read("../fix.patch")
    said = [request["messages"][-1]["content"] for request in model.requests]
    assert "n // 2" in said[1]
    assert "it passes on the present code" in said[2]
    assert "assert 1 == 1.5" in said[3]
    repair, review = said[4:]
    assert all("I expect 1.5" in prompt and "half(3) == 1.5" in prompt for prompt in (repair, review))
    assert not (maths.root / "tests/test_odd.py").exists()

    assert metafix("apply").code == 0
    assert maths.read("tests/test_odd.py") == TEST
    assert "n / 2" in maths.read("maths.py")
    assert metafix("rollback").code == 0
    assert not (maths.root / "tests/test_odd.py").exists()


@pytest.mark.slow
@pytest.mark.parametrize("settings", ["", "testpaths = tests/test_maths.py"])
def test_a_run_goes_on_with_the_same_test_and_leaves_other_failures(maths, model, metafix, settings):
    red = PROJECT["tests/test_maths.py"] + "def test_red():\n    assert half(0)\n"
    maths.write({"pytest.ini": f"[pytest]\n{settings}", "tests/test_maths.py": red})
    model.says(WRITTEN, "REPRODUCED", FIX.replace("n / 2", "n // 2 * 1"), FIX)
    [first] = metafix(*RUN, "--rounds", "1", "--json").results.values()
    assert not (maths.root / "tests/test_odd.py").exists()
    assert first["cases"] == {"passed": 1, "total": 2}
    assert any("out of its suite" in each for each in first["warnings"]) == bool(settings)
    assert metafix("run", "--resume", first["run"], "--no-search").code == 0
    assert maths.read("tests/test_odd.py") == TEST


@pytest.mark.thorough
def test_a_project_without_pytest_gets_a_unittest(project, model, metafix):
    case = "import unittest\nfrom maths import half\n\n\nclass T(unittest.TestCase):\n    def test(self):\n"
    old = f"{case}        pass\n\ndef load_tests(loader, tests, pattern):\n    return tests\n"
    project.write({name: PROJECT[name] for name in ("maths.py", "report.md")} | {"tests/test_old.py": old})
    test = code(f"# tests/test_odd.py\n{case}        self.assertEqual(half(3), 1.5)")
    model.says(test, "REPRODUCED", FIX)
    assert metafix(*RUN).code == 0
    assert "python -m unittest" in json.dumps(model.requests[0])
    assert "assertEqual" in project.read("tests/test_odd.py")


def test_a_test_goes_only_into_a_new_test_file(maths, model, metafix):
    git("init", "-q")
    (maths.root / "out").symlink_to(maths.root.parent)
    before = git("status", "--short", "-uall")
    paths = ["tests/test_maths.py", "conftest.py", "../test_a.py", "out/test_a.py", ".git/test_a.py"]
    model.says(*(code(f"# {path}\n{TEST}") for path in paths), "CANNOT: it is too vague")
    done = metafix(*RUN)
    assert done.code == 1
    assert done.out.startswith("not reproduced")
    assert "The model gave up: it is too vague" in done.out
    assert git("status", "--short", "-uall") == before
    assert not (maths.root.parent / "test_a.py").exists()


@pytest.mark.slow
def test_a_log_that_names_a_failing_test_needs_no_model(maths, metafix):
    other = "def test_other():\n    assert half(1) == 7\n"
    tests = TEST + "    assert [half(5), half(7), half(2)] == [2.5, 3.5, 1]\n" + other
    maths.write({"tests/test_odd.py": tests, "ci.log": "FAILED tests/test_odd.py::\x1b[1mtest_odd\x1b[0m"})
    [result] = metafix("run", "--issue", "ci.log", "--guess", "--json").results.values()
    assert [each["name"] for each in result["failed"]] == ["tests/test_odd.py::test_odd"]
    assert "n / 2" in maths.read("maths.py")


def test_a_command_in_the_report_is_shown_and_not_run(maths, metafix):
    done = metafix("run", "--issue", "report.md")
    assert done.code == 1
    assert "--issue report.md -- python 'show.py;' touch ran" in " ".join((done.out + done.err).split())
    assert not (maths.root / "ran").exists()
    assert done.err.count("warning") == 1


@pytest.mark.parametrize(("name", "why"), [("none.md", "No such file"), ("conftest.py", "is empty")])
def test_a_missing_or_empty_report_is_bad_usage(maths, metafix, name, why):
    done = metafix("run", "--issue", name)
    assert done.code == 2
    assert why in done.err


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ('File "C:\\ci\\tests\\test_a.py", line 3, in test_two', ["tests/test_a.py::T::test_two"]),
        ("ERROR collecting test_a.py.", ["tests/test_a.py"]),
        ("other/test_a.py::test_one, latest_a.py and ../maths.py", []),
    ],
)
def test_tests_are_named_by_any_runner_on_any_machine(project, text, named):
    project.write({"tests/test_a.py": "def test_one(): ...\nclass T:\n    def test_two(self): ...\n"})
    assert list(Issue(text).named_tests(project.root)) == [f"{project.root}/{name}" for name in named]
