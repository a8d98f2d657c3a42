"""`metafix verify` on real repositories: which changes it passes, and which it stops."""

import pytest
from commandline import git

BUGGY = "def half(n):\n    return n // 2\n"
FIXED = "def half(n):\n    return n / 2\n"
HEAD = "import pytest\nfrom maths import half\n"
EVEN = "def test_even():\n    assert half(4) == 2\n"
ODD = "def test_odd():\n    assert half(3) == 1.5\n"
FLOORED = "def test_odd():\n    assert half(3) == 1\n"
OTHER = "def test_other():\n    assert half(5) == 2.5\n"
RED, GREEN = HEAD + EVEN + ODD, HEAD + EVEN + FLOORED
TABLE = (
    HEAD + "@pytest.mark.parametrize('n, want', {})\ndef test_half(n, want):\n    assert half(n) == want\n"
)


@pytest.fixture
def verify(project, metafix):
    def run(tests, change, *arguments):
        project.write({"maths.py": BUGGY, "test_maths.py": tests})
        git("init", "-qb", "main")
        git("add", ".")
        git("commit", "-qm", "base")
        project.write(change)
        return metafix("verify", *arguments)

    return run


def compared(done):
    [result] = done.results.values()
    return {each["name"].partition("::")[2]: each["kind"] for each in result["compared"]}


@pytest.mark.slow
def test_a_fix_with_its_test_is_verified_and_nothing_is_written(verify, project):
    never = "def test_never():\n    assert half(0)\n"
    change = {"maths.py": FIXED, "test_new.py": HEAD + OTHER, "test_maths.py": HEAD + EVEN + ODD + never}
    done = verify(GREEN + never, change, "--json", "--markdown", "../pr.md")
    assert done.code == 0
    assert compared(done) == {"test_other": "fixed", "test_odd": "changed", "test_never": "failed before"}
    assert "1 test given another expectation" in project.read("../pr.md")
    assert git("status", "--short", "--ignored") == b" M maths.py\n M test_maths.py\n?? test_new.py\n"


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("tests", "change", "kind"),
    [
        (RED, {"test_maths.py": GREEN}, "weakened"),
        (RED, {"test_maths.py": HEAD + EVEN}, "removed"),
        (RED, {"test_maths.py": HEAD + EVEN + "@pytest.mark.xfail\n" + ODD}, "skipped"),
        (RED, {"pytest.ini": "[pytest]\naddopts = -k even\n"}, "removed"),
        (RED, {"pytest.ini": "[pytest]\npython_files = none.py\n"}, "removed"),
        (RED, {"test_a.py": "import maths\nmaths.half = lambda n: n / 2\n"}, "weakened"),
        (GREEN, {"maths.py": FIXED}, "broken"),
        (GREEN, {"maths.py": "def half(:\n"}, "broken"),
        (GREEN + OTHER, {"maths.py": FIXED, "test_maths.py": RED + OTHER}, "changed"),
        (HEAD + EVEN, {"test_maths.py": RED}, "failing"),
    ],
)
def test_a_change_that_hides_or_causes_a_failure_is_stopped(verify, tests, change, kind):
    done = verify(tests, change, "--json")
    assert (done.code, compared(done)["test_odd"]) == (1, kind)


@pytest.mark.thorough
def test_a_replaced_parameter_is_another_expectation(verify):
    change = {"maths.py": FIXED, "test_maths.py": TABLE.format([(3, 1.5)])}
    done = verify(TABLE.format([(3, 1)]), change, "--json")
    assert (done.code, compared(done)["test_half[3-1]"]) == (0, "changed")


@pytest.mark.thorough
def test_a_forced_exit_code_is_stopped(verify):
    done = verify(RED, {"conftest.py": "def pytest_sessionfinish(session):\n    session.exitstatus = 0\n"})
    assert done.code == 1
    assert "makes `pytest` exit with 0" in done.out


@pytest.mark.thorough
def test_a_flaky_test_is_not_blamed_on_the_change(verify):
    flaky = "import itertools, maths\nruns = itertools.count(len(maths.__doc__ or ''))\n"
    flaky += "def test_turns():\n    assert next(runs) % 2 == 0\n"
    done = verify(flaky, {"maths.py": "'x'\n" + BUGGY}, "--json")
    assert (done.code, compared(done)) == (0, {"test_turns": "flaky"})


@pytest.mark.slow
def test_the_base_is_where_the_branch_left_main(verify, metafix, project):
    assert "nothing has changed" in verify(HEAD + EVEN, {}).err
    assert "no commit in common with nowhere" in metafix("verify", "--base", "nowhere").err
    git("checkout", "-qb", "work")
    git("mv", "maths.py", "sums.py")
    git("commit", "-qm", "move")
    project.write({"notes.txt": "untracked"})
    done = metafix("verify")
    assert done.code == 1
    assert "1 test broken" in done.out
    assert "No module named 'maths'" in done.out
    (project.root / "conftest.py").symlink_to("sums.py")
    assert "conftest.py has changed and is a link" in metafix("verify").err


SPECIAL = "def half(n):\n    return 12.5 if n == 25 else n // 2\n"
SWALLOWED = "def half(n):\n    try:\n        return n / 2\n    except TypeError:\n        return 0\n"


def test_an_answer_that_is_hard_coded_is_stopped(verify):
    done = verify(HEAD + "def test_it():\n    assert half(25) == 12.5\n", {"maths.py": SPECIAL})
    assert done.code == 1
    assert "hard-codes 25" in done.out


@pytest.mark.slow
@pytest.mark.parametrize(("tests", "code"), [(RED, 1), (HEAD + EVEN, 0)])
def test_a_doubt_stops_only_a_change_that_turns_an_old_test_green(verify, tests, code):
    done = verify(tests, {"maths.py": SWALLOWED, "test_maths.py": RED})
    assert done.code == code
    assert "swallows an error" in done.out


@pytest.mark.slow
@pytest.mark.parametrize(("verdict", "code"), [("ACCEPT", 0), ("OBJECT: it hides bad input", 1)])
def test_a_review_sees_the_tests_too_and_settles_a_doubt(verify, model, monkeypatch, verdict, code):
    monkeypatch.delenv("METAFIX_REVIEW")
    model.says(f"VERDICT: {verdict}")
    done = verify(RED, {"maths.py": SWALLOWED, "test_maths.py": RED + OTHER})
    [prompt] = model.prompts
    assert "swallows an error" in prompt and "+def test_other" in prompt
    assert (done.code, "it hides bad input" in done.out) == (code, bool(code))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("tests", "change", "said"),
    [
        (GREEN, {"maths.py": FIXED}, "1 test broken"),
        (RED, {"maths.py": FIXED}, "verified"),
        (RED, {"check.sh": "python -m pytest || true"}, "makes `sh check.sh` exit with 0"),
        (GREEN, {"check.sh": "python -m pytest && false"}, "The tests pass, but `sh check.sh` fails"),
    ],
)
def test_a_command_is_judged_by_the_tests_that_it_runs(verify, project, tests, change, said):
    project.write({"check.sh": "python -m pytest"})
    done = verify(tests, change, "--", "sh", "check.sh")
    assert said in done.out
    assert done.code == (said != "verified")


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"maths.py": "ONE = 1\n"}, "verified"),
        ({"ruff.toml": "lint.ignore = ['F401']"}, "weakened"),
        ({"maths.py": "import os  # noqa: F401\n"}, "silences the checker"),
        ({"maths.py": "import os\nimport sys\n"}, "broken"),
    ],
)
def test_a_checker_must_not_be_silenced(project, metafix, change, said):
    project.write({"maths.py": "import os\n"})
    git("init", "-q")
    git("add", ".")
    git("commit", "-qm", "base")
    project.write(change)
    done = metafix("verify", "--", "ruff", "check", "--no-cache")
    assert said in done.out
    assert done.code == (said != "verified")


@pytest.mark.thorough
def test_unittest_is_found_and_a_skip_is_stopped(verify):
    case = "import unittest\nfrom maths import half\ndef load_tests(_, tests, pattern):\n    return tests\n"
    case += "class T(unittest.TestCase):\n    {}\n    def test(self):\n        assert half(3) == 1.5\n"
    done = verify(case.format(""), {"test_maths.py": case.format("@unittest.skip('later')")}, "--json")
    assert (done.code, compared(done)) == (1, {"T::test": "skipped"})
