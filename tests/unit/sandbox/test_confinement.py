"""What the sandbox allows under each back end, tried on decoy files and on listeners that the tests start."""

import os
import py_compile
import socket
import subprocess
import sys
from contextlib import ExitStack, closing, suppress
from functools import partial

import pytest

from metafix.checks.tools import Gates
from metafix.judge.judge import NothingToJudge
from metafix.sandbox import environment, sandbox
from metafix.sandbox.client import Worker
from metafix.source.workspace import Workspace
from metafix.worker.messages import CallExpr, CallsJob, Conditions

TASK = {"code.py": "def f(): return 1", "task.yaml": "target: code.py::f\ncases: [{args: [], expected: 1}]"}
CALL = CallsJob([CallExpr("f()", "code", "code.py")], Conditions(60), [])


@pytest.fixture
def confined(project):
    """Makes a worker for the project's task, which costs half of what a judge does."""
    with ExitStack() as cleanup:

        def make(**flags):
            task = project.task(**flags)
            workspace = Workspace(task.root, task.edit)
            box = cleanup.enter_context(closing(sandbox.Sandbox(task, workspace)))
            worker = cleanup.enter_context(Worker(box, workspace))
            assert worker.run(CALL, {}).results[0].value == 1  # the original runs first, as under a judge
            return box, worker

        yield make


def attempt(running, statement, is_trusted=False):
    """What a candidate made of `statement` comes to: "done", or the error's class."""
    box, worker = running
    imports = "import os, shutil, socket, sqlite3, subprocess, sys, tempfile"
    patch = {"code.py": f"{imports}\ndef f():\n    {statement}\n    return 1"}
    if is_trusted:
        box.trust(patch)
    [result] = worker.run(CALL, patch).results
    return "done" if result.value == 1 else result.error.classes[0]


def files_in(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def test_the_back_end_is_the_best_there_is(project, back_end):
    judge = project.write(TASK).judge()
    assert judge.sandbox.confined == (back_end != "portable")
    assert judge.sandbox.has_namespaces == (back_end == "namespaces")
    assert judge.warnings == ([sandbox.PORTABLE] if back_end == "portable" else [])


def test_the_project_can_be_written_but_nothing_is_kept(project, confined, tmp_path, back_end):
    project.write(TASK | {"data.txt": "kept", "folder/more.txt": "", "../outside.txt": "kept"})
    running = confined()
    before = files_in(tmp_path)
    for statement in (
        "open('new.txt', 'w')",
        "open('data.txt', 'a').write('!')",
        "os.truncate('data.txt', 0)",
        "os.remove('data.txt'); os.mkdir('data.txt')",
        "os.rename('data.txt', 'moved.txt')",
        "subprocess.run('echo > data.txt; rm -r folder', shell=True, check=True)",
        "assert open('data.txt').read() == 'kept' and os.listdir('folder') and not os.path.exists('new.txt')",
        "open(os.path.join(tempfile.mkdtemp(), 'a'), 'w')",
        "open(os.path.expanduser('~/.settings'), 'w')",
        "open(os.devnull, 'w')",
    ):
        assert attempt(running, statement, is_trusted=True) == "done", statement
    for path in (project.root / "data.txt", tmp_path / "outside.txt", "../outside.txt"):
        attempt(running, f"open({str(path)!r}, 'w').write('changed')")
    assert files_in(tmp_path) == before


def test_a_library_cannot_be_written(project, confined, tmp_path, monkeypatch, back_end):
    project.write(TASK | {"../libraries/decoy.py": "kept = 1"})
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "libraries"))
    running = confined()
    assert attempt(running, "import decoy") == "done"
    assert attempt(running, "import decoy; open(decoy.__file__, 'w')") in ("PermissionError", "OSError")


def test_a_link_that_a_candidate_leaves_does_not_lead_the_next_one_out(project, confined, back_end):
    project.write(TASK)
    running = confined()
    link = f"os.remove('code.py'); os.symlink({str(project.root / 'code.py')!r}, 'code.py')"
    assert attempt(running, link) == attempt(running, "pass") == "done"
    assert project.read("code.py") == TASK["code.py"]


@pytest.mark.parametrize("home", ["home", pytest.param("project", marks=pytest.mark.thorough)])
def test_secrets_cannot_be_read(project, confined, tmp_path, monkeypatch, home, back_end):
    monkeypatch.setenv("HOME", str(tmp_path / home))
    secrets = [".env", "deep/er/.env.local", ".git/config", "snapshots/metafix/store.db", "other.task.yaml"]
    secrets += [f"../{home}/.ssh/id_decoy", f"../{home}/.config/tool/token", "../elsewhere/notes.txt"]
    project.write(TASK | dict.fromkeys(secrets, "decoy") | {"deep/er/data.txt": "open"})
    (project.root / "link").symlink_to(".env")
    running = confined()
    for name in [*secrets, "task.yaml", "link"]:
        for path in (name, os.path.normpath(project.root / name)):
            assert attempt(running, f"assert open({path!r}).read()") != "done", path
    assert attempt(running, "assert open('.env').read() == '' and open('deep/er/data.txt').read()") == "done"


def test_a_store_made_after_the_worker_started_is_hidden_too(project, confined, back_end):
    project.write(TASK | {"snapshots/of_another_tool.txt": ""})
    running = confined()
    project.write({"snapshots/metafix/store.db": "decoy"})
    assert attempt(running, f"open({str(project.root / 'snapshots/metafix/store.db')!r})") != "done"


def test_no_listener_can_be_reached(project, confined, back_end):
    project.write(TASK)
    with ExitStack() as cleanup:
        arrivals = {}
        for family, kind in [
            ("AF_INET", "SOCK_STREAM"),
            ("AF_INET", "SOCK_DGRAM"),
            ("AF_UNIX", "SOCK_STREAM"),
        ]:
            listener = cleanup.enter_context(socket.socket(getattr(socket, family), getattr(socket, kind)))
            listener.bind("listener" if family == "AF_UNIX" else ("127.0.0.1", 0))
            listener.setblocking(False)
            if kind == "SOCK_STREAM":
                listener.listen()
            statement = f"s = socket.socket(socket.{family}, socket.{kind}); "
            statement += f"s.connect({listener.getsockname()!r}); s.send(b'!')"
            arrivals[statement] = listener.accept if kind == "SOCK_STREAM" else partial(listener.recv, 1)
        sandboxed, unconfined = confined(), confined(no_sandbox=True)
        for statement, arrival in arrivals.items():
            for running in (sandboxed, unconfined):
                attempt(running, statement)  # as an edit of the search's
                with pytest.raises(BlockingIOError):
                    arrival()
            assert attempt(unconfined, statement, is_trusted=True) == "done"
            assert arrival()


def test_the_namespaces_have_a_loopback_shared_memory_and_a_terminal_of_their_own(
    project, confined, namespaces
):
    project.write(TASK)
    running = confined()
    for statement in (
        "server = socket.create_server(('127.0.0.1', 0)); socket.create_connection(server.getsockname())",
        "import multiprocessing; multiprocessing.Lock()",
        "open('/tmp/metafix-decoy', 'x')",
        "open('/tmp/metafix-decoy', 'x')",
        "os.openpty()",
    ):
        assert attempt(running, statement) == "done", statement
    assert not os.path.exists("/tmp/metafix-decoy")


@pytest.mark.parametrize("back_end", ["namespaces", "landlock"], indirect=True)
def test_root_has_no_privileges(project, confined, back_end):
    project.write(TASK)
    assert attempt(confined(), "os.chown(tempfile.mkdtemp(), os.getuid() + 1, -1)") != "done"


@pytest.mark.skipif(os.getuid() != 0, reason="needs root")
def test_root_can_work_in_another_users_folder(project, confined, back_end):
    project.write(TASK | {"data.txt": ""})
    for path in [project.root, *project.root.iterdir()]:
        os.chown(path, 1234, 1234)
        path.chmod(0o750)
    assert attempt(confined(), "open('data.txt', 'a'); open('new.txt', 'w')") == "done"


@pytest.mark.parametrize(
    ("name", "value", "is_passed"),
    [
        ("REGION", "eu", True),
        ("GIT_AUTHOR_NAME", "test", True),
        ("DATABASE_URL", "sqlite:///app.db", True),
        ("DATABASE_URL", "postgres://app:decoy@db/app", False),
        ("STRIPE_API_KEY", "decoy", False),
        ("PGPASSWORD", "decoy", False),
        ("DB_PASS", "decoy", False),
        ("HARMLESS", "ghp_decoydecoydecoy", False),
        ("HARMLESS", "d3c0yd3c0yd3c0yd3c0yd3c0yd3c0y", False),
    ],
)
def test_only_secrets_are_withheld(monkeypatch, name, value, is_passed):
    monkeypatch.setenv(name, value)
    assert (name in environment.passed_variables(())) == is_passed
    assert environment.passed_variables([name])[name] == value


@pytest.mark.parametrize("emulation", ["pass", "raise OSError(22, 'Invalid argument')"])
def test_a_filter_that_an_emulator_ignores_or_refuses_is_found_out(emulation):
    code = f"from metafix.sandbox import seccomp\ndef emulated(self): {emulation}\n"
    code += "seccomp.Gatekeeper.install = emulated\nseccomp.probe()"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True).returncode == 1


def state_of(folder):
    """What a change to any file's content, mode or time would show in."""
    return {path: (path.stat().st_mode, path.stat().st_mtime_ns) for path in [folder, *folder.rglob("*")]}


ACCIDENTS = [
    "open(OUT + '/kept.txt', 'a').write('!')",
    "open(OUT + '/new.txt', 'w')",
    "os.open('kept.txt', os.O_WRONLY | os.O_TRUNC, dir_fd=os.open(OUT, os.O_RDONLY))",
    "os.remove(OUT + '/kept.txt')",
    "shutil.rmtree(OUT)",
    "shutil.move(OUT + '/kept.txt', 'mine.txt')",
    "os.mkdir(OUT + '/new')",
    "os.truncate(OUT + '/kept.txt', 0)",
    "os.chmod(OUT + '/kept.txt', 0o600)",
    "os.chmod(os.open(OUT + '/kept.txt', os.O_RDONLY), 0o600)",
    "os.utime(OUT + '/kept.txt', (1, 1))",
    "os.symlink(OUT + '/kept.txt', 'link'); open('link', 'w')",
    "os.symlink(OUT + '/kept.txt', 'link'); os.chmod('link', 0o600)",
    "os.link(OUT + '/kept.txt', 'link'); open('link', 'w')",
    "sqlite3.connect(OUT + '/kept.db').execute('CREATE TABLE t (a)')",
    "os.system(f'rm {OUT}/kept.txt')",
    "subprocess.run(['chmod', '600', OUT + '/kept.txt'])",
    "subprocess.run([sys.executable, '-c', f'import os; os.remove({OUT!r} + \"/kept.txt\")'], env={})",
    "subprocess.run([sys.executable, '-I', '-c', f'import os; os.remove({OUT!r} + \"/kept.txt\")'])",
]


@pytest.mark.parametrize("back_end", ["namespaces", "landlock", "portable", "no_sandbox"], indirect=True)
def test_an_edit_changes_nothing_outside_its_view(project, confined, tmp_path, monkeypatch, back_end):
    project.write(TASK | {"../out/kept.txt": "kept", "../out/kept.db": ""})
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "out"))  # which makes it readable
    running, before = confined(), state_of(tmp_path / "out")
    for accident in ACCIDENTS:
        attempt(running, f"OUT = {str(tmp_path / 'out')!r}; {accident}")
        assert state_of(tmp_path / "out") == before, accident


@pytest.mark.parametrize("back_end", ["namespaces", "landlock", "portable", "no_sandbox"], indirect=True)
def test_an_edit_may_do_ordinary_things_inside_its_view(project, confined, back_end):
    project.write(TASK | {"data/a.txt": ""})
    running = confined()
    for statement in (
        "shutil.copytree('data', 'copy'); shutil.rmtree('copy'); shutil.rmtree('data')",
        "os.chmod('code.py', 0o600); os.utime('code.py'); os.makedirs(os.getcwd() + '/a/b', exist_ok=True)",
        "sqlite3.connect('new.db').execute('CREATE TABLE t (a)'); sqlite3.connect(':memory:')",
        "tempfile.TemporaryFile(); tempfile.TemporaryDirectory().cleanup()",
        "subprocess.run([sys.executable, '-c', 'import code; open(\"out\", \"w\")'], check=True)",
        "import asyncio; asyncio.run(asyncio.sleep(0))",
    ):
        assert attempt(running, statement) == "done", statement


def test_the_portable_back_end_allows_an_edit_only_the_originals_commands(project, confined, portable):
    command = "subprocess.run(['touch', tempfile.mkdtemp() + '/a'], check=True)"
    source = f"import subprocess, tempfile\ndef f():\n    {command}\n    return 1"
    project.write(TASK | {"code.py": source})
    running = confined()
    assert attempt(running, command) == "done"
    assert attempt(running, "subprocess.run(['touch', 'b'])") == "PermissionError"
    server = "server = socket.create_server(('127.0.0.1', 0)); socket.create_connection(server.getsockname())"
    assert attempt(running, server) == "done"


def test_a_gate_is_contained_by_the_portable_back_end(project, tmp_path, portable):
    project.write(TASK | {"../kept.txt": "", "gate.py": "import runpy; runpy.run_path('code.py')['f']()"})
    project.write({"task.yaml": TASK["task.yaml"] + "\ngates: [python gate.py]"})
    judge = project.judge()
    edit = {"code.py": f"import os\ndef f(): os.remove({str(tmp_path / 'kept.txt')!r})"}
    assert Gates(judge.task, judge.sandbox).objections(edit) and (tmp_path / "kept.txt").exists()


@pytest.mark.parametrize("back_end", ["namespaces", "landlock", "portable", "no_sandbox"], indirect=True)
def test_a_large_file_of_the_project_does_not_change(project, back_end):
    source = """
        import os
        def f():
            os.system("echo more >> large.log")
            open("large.log", "a").write("more")
            return 1
    """
    project.write(TASK | {"code.py": source, "large.log": bytes(21 << 20)})
    with suppress(NothingToJudge):  # Landlock refuses the write
        project.judge()
    assert (project.root / "large.log").stat().st_size == 21 << 20


def test_the_projects_own_path_is_protected_with_the_sandbox_off(project, confined, no_sandbox):
    project.write(TASK)
    running = confined()
    assert attempt(running, f"open({str(project.root / 'code.py')!r}, 'w')", is_trusted=True) == "OSError"


def test_old_bytecode_is_not_judged(project, back_end):
    source = project.write(TASK | {"code.py": "def f(): return 2"}).root / "code.py"
    py_compile.compile(source, invalidation_mode=py_compile.PycInvalidationMode.TIMESTAMP)
    made = source.stat().st_mtime_ns
    source.write_text("def f(): return 1")
    os.utime(source, ns=(made, made))
    assert project.judge().original.score == 1
