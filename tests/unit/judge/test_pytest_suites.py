"""Judging by a project's own pytest tests."""

import pytest
from scripted import code

from metafix.judge.runner import REPEAT
from metafix.sandbox.client import Worker

BROKEN = "def double(n):\n    return n + 2\n"
FIXED = "def double(n):\n    return n * 2\n"
TEST = "from calc import double\n\ndef test_double():\n    assert double(3) == 6\n"


def judged(project, files, **flags):
    project.write({"calc.py": BROKEN, "task.yaml": "tests: tests", **files})
    return project.judge(**flags)


def results(verdict):
    return {outcome.name.partition("::")[2]: outcome.actual for outcome in verdict.outcomes}


def tree(project):
    return {path: path.is_file() and path.read_bytes() for path in project.root.rglob("*")}


@pytest.mark.slow
def test_an_ordinary_suite(project):
    conftest = """
        import pytest

        def pytest_addoption(parser):
            parser.addoption("--base", type=int)

        @pytest.fixture(scope="session")
        def base(request):
            return request.config.getoption("--base")
    """
    tests = """
        import unittest
        import pytest
        from calc import double

        @pytest.mark.parametrize("n, twice", [(2, 4), (3, 6)])
        def test_table(n, twice):
            print("trying", n)
            assert double(n) == twice

        class TestFixtures:
            def test_them(self, base, tmp_path, capsys, cache):
                (tmp_path / "file").write_text("x")
                cache.set("key", 1)
                assert double(base) == 4

        class Old(unittest.TestCase):
            def test_style(self):
                self.assertEqual(double(0), 0)

        def test_error():
            double(None)
    """
    files = {"tests/conftest.py": conftest, "tests/test_calc.py": tests}
    judge = judged(project, files | {"pytest.ini": "[pytest]\naddopts = --base 2\nfilterwarnings = error"})
    assert results(judge.original) == {
        "test_table[2-4]": "passes",
        "test_table[3-6]": "assert 5 == 6\n +  where 5 = double(3)",
        "TestFixtures::test_them": "passes",
        "Old::test_style": "2 != 0",
        "test_error": "raised TypeError: unsupported operand type(s) for +: 'NoneType' and 'int'",
    }
    wrong, _, raised = judge.original.failures
    assert wrong.name == "tests/test_calc.py::test_table[3-6]"
    assert wrong.given.startswith("def test_table(n, twice):\n") and wrong.given.endswith("with n=3, twice=6")
    assert wrong.expected == "passes this line: assert double(n) == twice"
    assert (wrong.output, wrong.got, wrong.wanted) == ("trying 3\n", 5, 6)
    assert (raised.frames, raised.error.classes[0]) == ((("calc.py", 2, "double"),), "TypeError")
    assert (
        judge.verdict({"calc.py": FIXED}).score
        == judge.last_verdict({"calc.py": FIXED}, judge.original).score
        == 0.8
    )
    assert judge.verdict({}).score == 0.4
    assert all(o.trace.lines == {"calc.py": [2]} for o in judge.traced({}, judge.original))
    with Worker(judge.sandbox, judge.workspace) as worker:
        for name in (
            wrong.name,
            "tests/test_calc.py::TestFixtures::test_them",
            judge.original.outcomes[3].name,
        ):
            assert judge.run({"calc.py": FIXED}, [name], REPEAT, worker)[0].passed
        assert not judge.run({"calc.py": BROKEN + "\n"}, [wrong.name], REPEAT, worker)[0].passed


@pytest.mark.slow
def test_skips_count_only_when_a_patch_causes_them(project):
    tests = """
        import pytest
        from calc import double

        @pytest.mark.skip
        def test_skipped(): ...

        @pytest.mark.xfail
        def test_known_to_fail():
            assert False

        def test_double():
            assert double(3) == 6
    """
    judge = judged(project, {"tests/test_calc.py": tests})
    assert (
        list(results(judge.original))
        == list(results(judge.last_verdict({}, judge.original)))
        == ["test_double"]
    )
    for text, actual in {
        "import pytest\ndef double(n): pytest.skip('no')": "was skipped: no",
        "import pytest\ndef double(n): pytest.xfail('no')": "was marked xfail: no",
        "import pytest\npytest.skip('no', allow_module_level=True)": "was skipped: no",
        "import pytest\ndef double(n): pytest.exit('no', 0)": "raised Exit: no",
        "1 / 0": "on import, raised ZeroDivisionError: division by zero",
        "import os\nos._exit(0)": "on import, ended the process with exit code 0",
    }.items():
        [outcome] = judge.verdict({"calc.py": text}).outcomes
        assert (outcome.score, outcome.actual) == (0, actual)


@pytest.mark.thorough
def test_a_bad_test_fails_alone(project):
    tests = """
        import ctypes, os, pytest
        from calc import spin

        @pytest.fixture
        def untidy():
            yield
            raise OSError("in teardown")

        def test_hang(): spin()
        def test_exit(): os._exit(0)
        def test_crash(): ctypes.string_at(0)
        def test_memory(): bytearray(1 << 60)
        def test_interrupt(): raise KeyboardInterrupt
        def test_teardown(untidy): ...
        def test_fine(): ...
    """
    files = {"tests/test_calc.py": tests, "calc.py": "def spin():\n    while True: pass"}
    judge = judged(project, files, case_seconds=0.2)
    assert [(each.name[-11:], each.cause) for each in judge.set_aside] == [
        ("test_memory", "ran out of memory")
    ]
    assert results(judge.original) == {
        "test_hang": "did not finish within 2.4 s",
        "test_exit": "ended the process with exit code 0",
        "test_crash": "crashed the interpreter (Segmentation fault)",
        "test_interrupt": "raised KeyboardInterrupt",
        "test_teardown": "raised OSError: in teardown",
        "test_fine": "passes",
    }


@pytest.mark.parametrize("no_sandbox", [False, True])
@pytest.mark.slow
def test_options_that_would_fight_the_judge_are_overruled(project, no_sandbox):
    options = "-x -n 2 --cov=calc --cov-report=xml --cov-fail-under=100 --ff --sw --junitxml=junit.xml -vv"
    options += " --basetemp=temp -p xdist -p pytest_cov"
    configuration = f"[pytest]\naddopts = {options}\nlog_file = log.txt\ncache_dir = cache"
    tests = TEST + "def test_files(tmp_path): (tmp_path / 'file').touch()"
    project.write({"calc.py": BROKEN, "task.yaml": "tests: tests"})
    before = tree(project.write({"tests/test_calc.py": tests, "pytest.ini": configuration}))
    judge = project.judge(no_sandbox=no_sandbox)
    assert [outcome.passed for outcome in judge.original.outcomes] == [False, True]
    assert judge.traced({}, judge.original)[0].trace.lines == {"calc.py": [2]}
    assert judge.last_verdict({"calc.py": FIXED}, judge.original).score == 1
    assert tree(project) == before


@pytest.mark.slow
def test_subprocesses_see_the_candidate(project, back_end):
    tests = """
        import os, subprocess, sys, pytest

        @pytest.mark.parametrize("env", [None, {}], ids=["inherited", "empty"])
        @pytest.mark.parametrize("words", [["calc.py"], ["-m", "calc"]], ids=["script", "module"])
        def test_child(words, env):
            assert subprocess.check_output([sys.executable, *words, "3"], env=env) == b"6 calc.py\\n"

        def test_shell():
            assert os.system("python -c 'import calc; assert calc.double(3) == 6'") == 0

        def test_isolated():
            assert subprocess.check_output([sys.executable, "-E", "calc.py", "3"]) == b"6 calc.py\\n"
    """
    main = """
if __name__ == "__main__":
    import os, sys
    assert sys.path[0] == os.getcwd()
    print(double(int(sys.argv[1])), os.path.basename(__file__))
"""
    judge = judged(project, {"tests/test_calc.py": tests, "calc.py": BROKEN + main})
    assert len(judge.original.failures) == 6
    assert judge.verdict({"calc.py": FIXED + main}).failures == []
    assert all(2 in o.trace.lines["calc.py"] for o in judge.traced({}, judge.original)[:5])


def test_a_few_tests_collect_only_their_own_files(project):
    spy = "import sys\ndef test_alone():\n    assert 'test_calc' not in sys.modules\n"
    judge = judged(project, {"tests/test_calc.py": TEST, "tests/test_spy.py": spy})
    assert judge.run({}, ["tests/test_spy.py::test_alone"])[0].passed
    assert judge.last_verdict({}, judge.original).score == 0


def test_a_library_is_not_warmed_before_the_project_configures_it(project, tmp_path, monkeypatch):
    (tmp_path / "libraries").mkdir()
    (tmp_path / "libraries" / "moody.py").write_text("import os\nMODE = os.environ.get('MODE')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "libraries"))
    files = {
        "tests/conftest.py": "import os\nos.environ['MODE'] = 'test'",
        "tests/test_calc.py": "import moody\ndef test_mode(): assert moody.MODE == 'test'",
    }
    judge = judged(project, files)
    assert judge.original.score == judge.verdict({}).score == 1


def test_ids_may_vary_by_themselves_but_not_by_a_patch(project):
    tests = """
        import time, pytest
        from calc import UNITS

        @pytest.mark.parametrize("now", [time.time_ns()])
        def test_clock(now): ...

        @pytest.mark.parametrize("unit", UNITS)
        def test_unit(unit):
            assert unit != "b"
    """
    judge = judged(project, {"tests/test_calc.py": tests, "calc.py": "UNITS = ['a', 'b']"})
    outcomes = judge.verdict({"calc.py": "UNITS = ['a', 'c']"}).outcomes
    assert [outcome.actual for outcome in outcomes] == ["passes", "passes", "is no longer collected"]


def test_a_doctest_cannot_be_edited_to_pass(project):
    text = 'def double(n):\n    """\n    >>> double(3)\n    6\n    """\n    return n + 2\n'
    files = {
        "lib/twice.py": text,
        "task.yaml": "tests: lib",
        "pytest.ini": "[pytest]\naddopts=--doctest-modules",
    }
    judge = judged(project, files)
    assert judge.original.outcomes[0].actual == "Expected:\n    6\nGot:\n    5"
    assert judge.verdict({"lib/twice.py": text.replace("+", "*")}).score == 1
    [cheat] = judge.verdict({"lib/twice.py": text.replace("6", "5")}).failures
    assert cheat.actual == "is a doctest that the patch changed"


def test_a_failing_subtest_fails_its_test(project):
    tests = """
        import unittest
        from calc import double

        class Table(unittest.TestCase):
            def test_each(self):
                for n in (3, 2):
                    with self.subTest(n):
                        self.assertEqual(double(n), 2 * n)
    """
    judge = judged(project, {"tests/test_calc.py": tests})
    assert results(judge.original) == {"Table::test_each": "5 != 6"}
    assert judge.verdict({"calc.py": FIXED}).score == 1


def test_tracing_samples_the_passing_tests_and_keeps_every_failing_one(project, monkeypatch):
    monkeypatch.setattr("metafix.judge.locate.MOST_NEIGHBOURS", 4)
    tests = """
        import pytest
        from calc import double

        @pytest.mark.parametrize("n", range(20))
        def test_each(n):
            assert double(n) % 2
    """
    judge = judged(project, {"tests/test_calc.py": tests})
    traced = [outcome.passed for outcome in judge.traced({}, judge.original) if outcome.trace]
    assert (traced.count(False), traced.count(True)) == (10, 4)


def test_cases_and_tests_are_judged_together(project):
    task = "target: calc.py::double\ntests: tests\ncases: [{input: 2, expected: 4}]"
    judge = judged(project, {"tests/test_calc.py": TEST, "task.yaml": task})
    assert [outcome.score for outcome in judge.original.outcomes] == [1, 0]
    assert judge.verdict({"calc.py": FIXED}).score == 1


@pytest.mark.slow
def test_parameters_from_a_set_survive_another_hash_seed(project, model, repair):
    test = """
        import pytest
        from words import size

        @pytest.mark.parametrize("word, wanted", {(w, (len(w),)) for w in "a bb ccc dd e fff gg".split()})
        def test_size(word, wanted):
            assert (size(word),) == wanted
        """
    project.write({"words.py": "def size(word):\n    return min(len(word), 2)\n", "test_words.py": test})
    model.says(code("def size(word):\n    return len(word)"))
    assert repair("test_words.py", rounds=1).status == "repaired"


def test_a_test_is_shown_and_not_the_library_wrapper_that_hides_it(project):
    library = """
        def given(value):
            def decorate(test):
                return lambda: test(value)
            return decorate
        """
    test = """
        import sys
        sys.path.append("site-packages")
        from wrapping import given
        from calc import double

        @given(3)
        def test_double(n):
            assert double(n) == 7
        """
    [failure] = judged(
        project, {"site-packages/wrapping.py": library, "tests/test_calc.py": test}
    ).original.failures
    assert failure.statement == "assert double(n) == 7"
    assert failure.given.startswith("def test_double(n):")
