"""Running candidates for a function target."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import pytest

from metafix.errors import SetupError
from metafix.judge.judge import Judge
from metafix.sandbox.sandbox import Sandbox
from metafix.source.workspace import Workspace


def judged(project, source, *cases, target="code.py::f", **flags):
    project.write(
        {target.partition("::")[0]: source, "task.yaml": json.dumps({"target": target, "cases": cases})}
    )
    return project.judge(**flags)


def actuals(verdict):
    return [outcome.actual for outcome in verdict.outcomes]


def test_a_package_with_relative_imports_from_another_folder(project):
    project.write(
        {
            "job/src/shop/__init__.py": "",
            "job/src/shop/rates.py": "VAT = 2",
            "job/src/shop/cart/__init__.py": "from ..rates import VAT\ndef total(n): return n * VAT",
            "job/task.yaml": "target: src/shop/cart/__init__.py::total\ncases: [{input: 1, expected: 3}]",
        }
    )
    judge = project.judge("job/task.yaml")
    assert actuals(judge.original) == ["2"]
    assert judge.verdict({"job/src/shop/rates.py": "VAT = 3"}).score == 1


def test_siblings_win_over_the_workers_own_modules(project):
    project.write({"job/json.py": "NAME = 'mine'", "job/values.py": "NAME = 'too'"})
    source = "import json, values\ndef f(): return json.NAME + values.NAME"
    assert (
        judged(project, source, {"args": [], "expected": "minetoo"}, target="job/code.py::f").original.score
        == 1
    )


@pytest.mark.thorough
@pytest.mark.parametrize("name", ["Box.plain", "Box.static", "Box.of_class", "coroutine"])
def test_kinds_of_callable(project, name):
    source = """
        import asyncio

        class Box:
            def plain(self, n): return [n]
            @staticmethod
            def static(n): return [n]
            @classmethod
            def of_class(cls, n): return [n]

        def generator(n): yield n
        async def coroutine(n): return await asyncio.sleep(0, [n])
        async def stream(n): yield n
    """
    calls = [{"call": f"{each}(1)", "expected": [1]} for each in ("generator", "coroutine", "stream")]
    cases = [{"input": 1, "expected": [1]}, *calls]
    assert judged(project, source, *cases, target=f"code.py::{name}").original.score == 1


@pytest.mark.slow
def test_a_bad_case_fails_alone_and_by_name(project):
    source = """
        import ctypes, itertools, os, re, signal, sys

        def hang():
            while True: pass
        def flood(): print("x" * 9_000_000)
        def f(): return 1
    """
    table = {
        "hang()": "did not finish within 0.5 s",
        "re.match('(a+)+$', 'a' * 99 + '!')": "did not finish within 0.5 s",
        "sys.exit(0)": "raised SystemExit: 0",
        "os._exit(3)": "ended the process with exit code 3",
        "ctypes.string_at(0)": "crashed the interpreter (Segmentation fault)",
        "flood()": "printed more than 8 MB",
        "bytearray(1 << 60)": "ran out of memory",
        "input()": "raised EOFError: EOF when reading a line",
        "os.kill(os.getppid(), signal.SIGKILL) or os._exit(0)": "killed the worker",
    }
    calls = [call for bad in table for call in (bad, "f()")]
    cases = [{"name": f"{index}", "call": call, "expected": 1} for index, call in enumerate(calls)]
    # The last is apart, since finding who killed the worker runs the others again.
    verdict = judged(project, source, *cases[:-2], case_seconds=0.5).original
    killer = judged(project, source, *cases[-3:]).original
    failures = {calls[int(failure.name)]: failure.actual for failure in verdict.failures + killer.failures}
    assert failures == table


def test_a_case_that_ignores_the_timer_is_killed_and_unknown(project):
    judge = judged(project, "def f(): return 1", {"args": [], "expected": 1}, case_seconds=0.1)
    stubborn = (
        "import signal\ndef f():\n    signal.signal(signal.SIGALRM, signal.SIG_IGN)\n    while True: pass"
    )
    verdict = judge.verdict({"code.py": stubborn})
    assert (verdict.failures, actuals(verdict)) == ([], ["did not finish within 0.1 s"])
    assert verdict.breaks(judge.original) and not verdict.meets(1)


def test_a_candidate_that_fills_the_memory_is_killed(project, monkeypatch):
    monkeypatch.setattr("metafix.sandbox.sandbox.MEMORY", 100 << 20)
    judge = judged(project, "def f(): return 1", {"args": [], "expected": 1})
    greedy = "import time\ndef f():\n    held = b'x' * (150 << 20)\n    time.sleep(30)"
    assert actuals(judge.verdict({"code.py": greedy})) == ["ran out of memory"]


def test_prints_are_kept_apart_from_the_result(project):
    source = """
        import os
        def f():
            print("x" * 1000, '{"result": {"value": 2}, "spoiled": false}')
            os.write(1, b"raw")
            return 1
    """
    [outcome] = judged(project, source, {"args": [], "expected": 1}).original.outcomes
    assert outcome.passed and len(outcome.output) == 400 and '"value": 2' in outcome.output


def test_stale_bytecode_is_never_run(project, back_end):
    project.write({"code.py": "def f(): return 1"})
    compileall = [sys.executable, "-m", "compileall", "-q", "--invalidation-mode", "unchecked-hash", "."]
    subprocess.run(compileall, check=True)
    judge = judged(project, "def f(): return 1", {"args": [], "expected": 2})
    for number in (2, 3, 2):  # of one size, within a second
        assert actuals(judge.verdict({"code.py": f"def f(): return {number}"})) == [str(number)]
    assert actuals(judge.verdict({})) == ["1"]


def test_nothing_survives_from_one_candidate_to_the_next(project, back_end):
    source = """
        import os, string, tempfile
        def f():
            marker = os.path.join(tempfile.gettempdir(), "marker")
            seen = hasattr(string, "marker") or os.path.exists(marker) or "MARKER" in os.environ
            seen = seen or os.path.exists("left") or open("data").read() != "kept"
            open("left", "w"), open("data", "a").write("!")
            string.marker = os.environ["MARKER"] = open(marker, "w").name
            return seen
    """
    judge = judged(project.write({"data": "kept"}), source, {"args": [], "expected": False})
    assert actuals(judge.verdict({"code.py": "def f(): return 7"})) == ["7"]
    assert actuals(judge.verdict({})) == actuals(judge.verdict({})) == ["False"]


def test_a_candidate_that_cannot_be_imported_passes_nothing(project):
    judge = judged(project, "def f(): raise ValueError", {"args": [], "raises": "ValueError"})
    verdict = judge.verdict({"code.py": "raise ValueError('early')"})
    assert (verdict.score, actuals(verdict)) == (0, ["on import, raised ValueError: early"])


def test_an_original_that_cannot_be_imported_is_a_setup_error(project):
    with pytest.raises(SetupError, match=r"needs the missing module absent.*--python"):
        judged(project, "import absent", {"args": [], "expected": 1})


def test_the_candidate_sees_neither_the_key_nor_expected_values(project, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "decoy-secret")
    monkeypatch.setenv("ANY_OTHER_TOKEN", "decoy-secret")
    source = """
        import os, sys
        def f(_):
            frame, seen = sys._getframe(), repr(os.environ)
            while frame := frame.f_back:
                seen += repr(frame.f_locals)
            return ["decoy-" + word in seen for word in ("input", "secret", "answer")]
    """
    for no_sandbox in (False, True):
        judge = judged(
            project, source, {"input": "decoy-input", "expected": "decoy-answer"}, no_sandbox=no_sandbox
        )
        assert actuals(judge.original) == ["[True, False, False]"]


DAEMON = """
    import subprocess
    def f():
        subprocess.Popen(["sleep", "{seconds}"], start_new_session=True)
"""
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs a subreaper")


@pytest.fixture
def leftovers(project, tmp_path, monkeypatch, back_end):
    """Gives the project a case that starts a daemon. Counts those, and metafix's temporary folders."""
    seconds = f"60.{os.getpid()}"
    project.write({"code.py": DAEMON.format(seconds=seconds)})
    project.write({"task.yaml": "target: code.py::f\ncases: [{args: [], expected: null}]"})
    (tmp_path / "temporary").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "temporary"))

    def count():
        daemons = subprocess.run(["pgrep", "-fc", f"^sleep {seconds}$"], capture_output=True).stdout
        return int(daemons), sum(path.is_dir() for path in (tmp_path / "temporary").iterdir())

    return count


@linux_only
def test_no_process_or_temporary_folder_outlives_the_judge(project, leftovers):
    with Judge(project.task()):
        assert leftovers() == (1, 1)
    assert leftovers() == (0, 0) and not os.listdir(tempfile.gettempdir())


@linux_only
def test_no_process_outlives_a_killed_metafix(project, leftovers):
    child = os.fork()
    if child == 0:
        try:
            judge = Judge(project.task())
            if judge.original.score == 1 and leftovers() == (1, 1):
                os.kill(os.getpid(), signal.SIGKILL)
        finally:
            os._exit(1)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGKILL
    for _ in range(600):
        if leftovers() == (0, 0):
            return
        time.sleep(0.05)
    pytest.fail("the daemon is still running")


def older_python(version):
    found = sorted(Path.home().glob(f".pyenv/versions/{version}.*/bin/python"))
    return found[0] if found else pytest.skip(f"needs Python {version} from pyenv")


def test_the_projects_own_environment_on_python_3_9(project):
    subprocess.run([older_python("3.9"), "-m", "venv", "--without-pip", ".venv"], check=True)
    source = """
        import sys, only_here
        def f(): return only_here.NAME, sys.version_info[1]
        if __name__ == "__main__": print(*f())
    """
    project.write({".venv/lib/python3.9/site-packages/only_here.py": "NAME = 'found'"})
    for target, case in {
        "code.py::f": {"args": [], "expected": ["found", 9]},
        "code.py": {"stdout": "found 9"},
    }.items():
        judge = judged(project, source, case, target=target)
        [outcome] = judge.traced({}, judge.original)
        assert outcome.passed and 2 in outcome.trace.lines["code.py"]


def test_a_python_that_is_too_old(project):
    with pytest.raises(SetupError, match=r"is Python 3\.8; the project needs 3\.9 or newer"):
        judged(project, "def f(): ...", {"args": [], "expected": 1}, python=str(older_python("3.8")))


@pytest.mark.parametrize(("command", "ending"), [("cat", 0), ("true", 0), ("sleep 60", None)])
def test_a_command_is_fed_more_than_a_pipe_holds_whether_or_not_it_reads(project, command, ending):
    task = project.write({"code.py": "", "task.yaml": "target: code.py\ncases: [{stdout: x}]"}).task()
    with closing(Sandbox(task, Workspace(task.root, task.edit))) as box:
        seconds = 0.2 if ending is None else 60
        assert box.run(command.split(), {}, cwd=task.root, seconds=seconds, given=b"x" * 300_000)[0] == ending


def test_a_new_view_starts_with_the_originals_bytecode_and_never_a_candidates(labels, namespaces):
    judge = labels.judge()

    def bytecode():
        return judge.sandbox.run(["ls", "__pycache__"], {}, cwd=labels.root, seconds=20)[1]

    assert "labels.cpython" in bytecode()
    forging = "open('__pycache__/forged.pyc', 'w').close()\n" + labels.read("labels.py")
    judge.verdict({"labels.py": forging})
    judge.verdict({"labels.py": forging + "\n"})
    assert (
        "forged"
        in judge.run({"labels.py": "import os\nclean = lambda _: os.listdir('__pycache__')\n"}, ["plain"])[
            0
        ].actual
    )
    assert "forged" not in bytecode()
    assert not (labels.root / "__pycache__").exists()
