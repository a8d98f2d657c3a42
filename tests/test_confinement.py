"""What the sandbox allows under each back end, tried on decoy files and on listeners that the tests start."""

import os
import socket
import subprocess
import sys

import pytest

from metafix.evidence.assessor import Assessor
from metafix.sandbox import environment, sandbox

TASK = {"code.py": "def f(): return 1", "task.yaml": "target: code.py::f\ncases: [{args: [], expected: 1}]"}


def attempt(judge, statement):
    """What a candidate made of `statement` comes to: "done", or the error's class."""
    text = f"import os, socket, subprocess, tempfile\ndef f():\n    {statement}\n    return 1"
    [outcome] = judge.verdict({"code.py": text}).outcomes
    return "done" if outcome.passed else outcome.error.classes[0]


def files_in(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def test_the_back_end_is_the_best_there_is(project, back_end):
    judge = project.write(TASK).judge()
    assert judge.sandbox.confined and judge.sandbox.has_namespaces == (back_end == "namespaces")


def test_the_project_can_be_written_but_nothing_is_kept(project, tmp_path, back_end):
    judge = project.write(
        TASK | {"data.txt": "kept", "folder/more.txt": "", "../outside.txt": "kept"}
    ).judge()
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
        assert attempt(judge, statement) == "done", statement
    for path in (project.root / "data.txt", tmp_path / "outside.txt", "../outside.txt"):
        attempt(judge, f"open({str(path)!r}, 'w').write('changed')")
    assert files_in(tmp_path) == before


def test_a_library_cannot_be_written(project, tmp_path, monkeypatch, back_end):
    project.write(TASK | {"../libraries/decoy.py": "kept = 1"})
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "libraries"))
    judge = project.judge()
    assert attempt(judge, "import decoy") == "done"
    assert attempt(judge, "import decoy; open(decoy.__file__, 'w')") in ("PermissionError", "OSError")


def test_a_link_that_a_candidate_leaves_does_not_lead_the_next_one_out(project, back_end):
    judge = project.write(TASK).judge()
    link = f"os.remove('code.py'); os.symlink({str(project.root / 'code.py')!r}, 'code.py')"
    assert attempt(judge, link) == attempt(judge, "pass") == "done"
    assert project.read("code.py") == TASK["code.py"]


@pytest.mark.parametrize("home", ["home", "project"])
def test_secrets_cannot_be_read(project, tmp_path, monkeypatch, home, back_end):
    monkeypatch.setenv("HOME", str(tmp_path / home))
    secrets = [".env", "deep/er/.env.local", ".git/config", "snapshots/metafix/store.db", "other.task.yaml"]
    secrets += [f"../{home}/.ssh/id_decoy", f"../{home}/.config/tool/token", "../elsewhere/notes.txt"]
    project.write(TASK | dict.fromkeys(secrets, "decoy") | {"deep/er/data.txt": "open"})
    (project.root / "link").symlink_to(".env")
    judge = project.judge()
    for name in [*secrets, "task.yaml", "link"]:
        for path in (name, os.path.normpath(project.root / name)):
            assert attempt(judge, f"assert open({path!r}).read()") != "done", path
    assert attempt(judge, "assert open('.env').read() == '' and open('deep/er/data.txt').read()") == "done"


def test_a_store_made_after_the_worker_started_is_hidden_too(project, back_end):
    judge = project.write(TASK | {"snapshots/of_another_tool.txt": ""}).judge()
    project.write({"snapshots/metafix/store.db": "decoy"})
    assert attempt(judge, f"open({str(project.root / 'snapshots/metafix/store.db')!r})") != "done"


@pytest.mark.parametrize(
    ("family", "kind"), [("AF_INET", "SOCK_STREAM"), ("AF_INET", "SOCK_DGRAM"), ("AF_UNIX", "SOCK_STREAM")]
)
def test_no_listener_can_be_reached(project, family, kind, back_end):
    with socket.socket(getattr(socket, family), getattr(socket, kind)) as listener:
        listener.bind("listener" if family == "AF_UNIX" else ("127.0.0.1", 0))
        listener.setblocking(False)
        if kind == "SOCK_STREAM":
            listener.listen()
        arrival = listener.accept if kind == "SOCK_STREAM" else lambda: listener.recv(1)
        statement = f"s = socket.socket(socket.{family}, socket.{kind}); "
        statement += f"s.connect({listener.getsockname()!r}); s.send(b'!')"
        attempt(project.write(TASK).judge(), statement)
        with pytest.raises(BlockingIOError):
            arrival()
        assert attempt(project.judge(no_sandbox=True), statement) == "done"
        assert arrival()


def test_the_namespaces_have_a_loopback_shared_memory_and_a_terminal_of_their_own(project, namespaces):
    judge = project.write(TASK).judge()
    for statement in (
        "server = socket.create_server(('127.0.0.1', 0)); socket.create_connection(server.getsockname())",
        "import multiprocessing; multiprocessing.Lock()",
        "open('/tmp/metafix-decoy', 'x')",
        "open('/tmp/metafix-decoy', 'x')",
        "os.openpty()",
    ):
        assert attempt(judge, statement) == "done", statement
    assert not os.path.exists("/tmp/metafix-decoy")


def test_root_has_no_privileges(project, back_end):
    assert attempt(project.write(TASK).judge(), "os.chown(tempfile.mkdtemp(), os.getuid() + 1, -1)") != "done"


@pytest.mark.skipif(os.getuid() != 0, reason="needs root")
def test_root_can_work_in_another_users_folder(project, back_end):
    project.write(TASK | {"data.txt": ""})
    for path in [project.root, *project.root.iterdir()]:
        os.chown(path, 1234, 1234)
        path.chmod(0o750)
    assert attempt(project.judge(), "open('data.txt', 'a'); open('new.txt', 'w')") == "done"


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


@pytest.mark.parametrize(
    ("landlock", "seccomp", "gaps"),
    [
        (6, True, []),
        (4, True, ["signalling"]),
        (1, True, ["truncating", "signalling"]),
        (0, False, ["writing", "reading", "using", "signalling"]),
    ],
)
def test_the_warning_lists_what_is_not_enforced(landlock, seccomp, gaps):
    listed = (sandbox.unenforced(landlock, seccomp) or "").partition(": ")[2]
    assert [gap.split()[0] for gap in listed.split("; ") if gap] == gaps


@pytest.mark.parametrize("emulation", ["pass", "raise OSError(22, 'Invalid argument')"])
def test_a_filter_that_an_emulator_ignores_or_refuses_is_found_out(emulation):
    code = f"from metafix.sandbox import linux\ndef emulated(): {emulation}\n"
    code += "linux.forbid_sockets = emulated\nlinux.probe_seccomp()"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True).returncode == 1


def test_a_system_that_cannot_confine_judges_with_one_warning_and_makes_up_no_input(
    project, monkeypatch, fallback
):
    monkeypatch.setattr(sandbox, "landlock_version", lambda: 0)
    files = {
        "code.py": "def f(n): return n",
        "task.yaml": "target: code.py::f\ncases: [{input: 2, expected: 4}]",
    }
    judge = project.write(files).judge()
    [warning] = judge.warnings
    assert "writing outside its copy" in warning
    candidate = Assessor(judge).assess({"code.py": "def f(n): return 2 * n"})
    assert (candidate.verdict.score, candidate.behaviour.tried) == (1, 0)
    assert project.judge(no_sandbox=True).warnings == []
