import json

import pytest
from places import ROOT

from metafix.errors import SetupError


def judged(project, script, *cases, **files):
    task = {"target": "tool.py", "cases": cases}
    project.write({"tool.py": script, "task.yaml": json.dumps(task), **files})
    return project.judge(case_seconds=1)


def scores(verdict):
    return [outcome.score for outcome in verdict.outcomes]


def test_the_example_task_is_met_by_its_fix(project):
    example = ROOT / "tasks" / "contacts"
    judge = project.write({name: (example / name).read_bytes() for name in ("clean.py", "task.yaml")}).judge()
    assert [failure.name for failure in judge.original.failures] == [
        "a duplicate in the middle",
        "file to file",
    ]
    assert judge.verdict({"clean.py": project.read("clean.py").replace("break", "continue")}).meets(1)
    traces = {outcome.name: outcome.trace for outcome in judge.traced({}, judge.original)}
    assert 22 in traces["file to file"].lines["clean.py"]
    assert 22 not in traces["spacing and case"].lines["clean.py"]
    assert sorted(path.name for path in project.root.iterdir()) == ["clean.py", "pyproject.toml", "task.yaml"]


def test_what_is_compared(project):
    script = """
        import sys
        sys.stdout.write(sys.stdin.read())
        sys.exit(int(sys.argv[1]) if sys.argv[1:] else None)
    """
    table = [
        ({"stdin": "é\n", "stdout": "é\n"}, 1),
        ({"stdin": "a\n", "stdout": "a"}, 1),
        ({"stdin": "a", "stdout": "a\n"}, 1),
        ({"stdin": "a\n\n", "stdout": "a\n"}, 0),
        ({"stdin": "\n", "stdout": ""}, 0),
        ({"stdin": "a\r\nb\r\n", "stdout": "a\nb\n"}, 1),
        ({"stdin": "a\nb\n", "stdout": "a\r\nb\r\n"}, 0),
        ({"stdin": "anything", "argv": ["3"], "exit_code": 3}, 1),
        ({"stdin": "a", "argv": ["3"], "stdout": "a"}, 0),
        ({"stdin": "abc", "checks": {"contains": "b", "max_chars": 2}}, 0.5),
        ({"stdin": "abc", "argv": ["1"], "checks": {"contains": "b"}}, 0),
        ({"output_files": {"out.txt": ""}}, 0),
    ]
    verdict = judged(project, script, *(case for case, _ in table)).original
    assert scores(verdict) == [score for _, score in table]
    assert (verdict.outcomes[8].expected, verdict.outcomes[8].actual) == ("exit code 0", "exit code 3")
    assert verdict.outcomes[9].expected == "stdout that has at most 2 characters"
    assert verdict.outcomes[11].actual == "no file out.txt"


def test_each_case_has_its_own_folder_and_modules(project):
    script = """
        import os, __main__, state
        state.runs += 1
        print(__name__, __main__.state.runs, sorted(os.listdir()))
        open("left.txt", "w").close()
    """
    first = {"files": {"in/a.txt": "a"}, "stdout": "__main__ 1 ['in']"}
    judge = judged(project, script, first, {"stdout": "__main__ 1 []"}, **{"state.py": "runs = 0"})
    assert scores(judge.original) == [1, 1]


def test_a_script_ends_as_it_would_in_python(project):
    script = """
        import atexit, os, sys, threading, time
        how = sys.argv[1]
        if how == "unclosed":
            file = open("out.txt", "w")
            file.write("kept")
        if how == "late":
            atexit.register(print, "atexit")
            threading.Thread(target=lambda: (time.sleep(0.02), print("thread"))).start()
        if how == "abrupt":
            os._exit(5)
        if how == "message":
            sys.exit("bad input")
        if how == "raises":
            raise ValueError("bad input")
    """
    judge = judged(
        project,
        script,
        {"argv": ["unclosed"], "output_files": {"out.txt": "kept"}},
        {"argv": ["late"], "stdout": "thread\natexit\n"},
        {"argv": ["abrupt"], "exit_code": 5},
        {"argv": ["message"], "exit_code": 1, "stdout": ""},
        {"argv": ["raises"], "exit_code": 1},
        {"argv": ["raises"], "exit_code": 0},
    )
    assert scores(judge.original) == [1, 1, 1, 1, 1, 0]
    [failure] = judge.original.failures
    assert (failure.actual, failure.frames) == (
        "raised ValueError: bad input",
        (("tool.py", 14, "<module>"),),
    )


@pytest.mark.slow
def test_a_bad_case_fails_alone(project):
    script = """
        import ctypes, sys
        while sys.argv[1] == "hang":
            pass
        if sys.argv[1] == "crash":
            ctypes.string_at(0)
        if sys.argv[1] == "flood":
            print("x" * 9_000_000)
    """
    cases = [{"argv": [how], "exit_code": 1} for how in ("hang", "crash", "flood")]
    judge = judged(project, script, *cases, {"argv": ["fine"], "exit_code": 0})
    assert [(outcome.score, outcome.actual) for outcome in judge.original.outcomes] == [
        (0, "did not finish within 1 s"),
        (0, "crashed the interpreter (Segmentation fault)"),
        (0, "printed more than 8 MB"),
        (1, "exit code 0"),
    ]


def test_expected_values_never_reach_the_script(project):
    script = """
        import sys
        frame, seen = sys._getframe(), ""
        while frame := frame.f_back:
            seen += repr(frame.f_locals)
        print("given-" + "input" in seen, "wanted-" + "output" in seen)
    """
    case = {"argv": ["given-input"], "stdout": "wanted-output", "output_files": {"a": "wanted-output"}}
    assert judged(project, script, case).original.outcomes[0].actual.startswith("stdout 'True False")


def test_a_script_in_a_package_sees_the_candidates_sibling(project):
    project.write(
        {
            "app/__init__.py": "",
            "app/words.py": "WORD = 'helo'",
            "app/__main__.py": "from .words import WORD\nprint(WORD)",
            "task.yaml": "target: app/__main__.py\ncases: [{stdout: hello}]",
        }
    )
    judge = project.judge()
    assert (judge.original.score, judge.verdict({"app/words.py": "WORD = 'hello'"}).score) == (0, 1)


def test_a_missing_library_is_a_setup_error_even_where_failure_is_expected(project):
    with pytest.raises(SetupError, match=r"needs the missing module absent.*--python"):
        judged(project, "import absent", {"exit_code": 1})
