"""What the sandbox allows, tried on decoy files and on listeners that the tests start."""

import socket

import pytest

from metafix.errors import SetupError
from metafix.sandbox import policy

needs_landlock = pytest.mark.skipif(policy.landlock_version() < 3, reason="needs Landlock 3 (Linux 6.2)")
needs_seccomp = pytest.mark.skipif(not policy.has_seccomp(), reason="needs Linux")
TASK = {"code.py": "def f(): return 1", "task.yaml": "target: code.py::f\ncases: [{args: [], expected: 1}]"}


def attempt(judge, statement):
    """What a candidate made of `statement` comes to: "done", or the error's class."""
    text = f"import os, socket, subprocess, tempfile\ndef f():\n    {statement}\n    return 1"
    [outcome] = judge.verdict({"code.py": text}).outcomes
    return "done" if outcome.passed else outcome.actual.removeprefix("raised ").partition(":")[0]


@needs_landlock
def test_only_the_scratch_folder_can_be_written(project, tmp_path):
    judge = project.write(TASK | {"data.txt": "kept"}).judge()
    for statement in (
        "open('new.txt', 'w')",
        "open('data.txt', 'a')",
        "os.truncate('data.txt', 0)",
        "os.remove('data.txt')",
        "os.rename('data.txt', 'moved.txt')",
        f"os.mkdir({str(tmp_path / 'outside')!r})",
    ):
        assert attempt(judge, statement) == "PermissionError", statement
    assert attempt(judge, "subprocess.run('echo > data.txt', shell=True, check=True)") == "CalledProcessError"
    assert project.read("data.txt") == "kept"
    for statement in (
        "assert open('data.txt').read() == 'kept'",
        "open(os.path.join(tempfile.mkdtemp(), 'a'), 'w')",
        "open(os.path.expanduser('~/.settings'), 'w')",
        "open(os.devnull, 'w')",
    ):
        assert attempt(judge, statement) == "done", statement


@needs_landlock
@pytest.mark.parametrize("home", ["home", "project"])
def test_secrets_cannot_be_read(project, tmp_path, monkeypatch, home):
    monkeypatch.setenv("HOME", str(tmp_path / home))
    secrets = [".env", "deep/er/.env.local", ".git/config", "snapshots/metafix/store.db", "other.task.yaml"]
    secrets += [f"../{home}/.ssh/id_decoy", f"../{home}/.config/tool/token", "../elsewhere/notes.txt"]
    project.write(TASK | dict.fromkeys(secrets, "decoy") | {"deep/er/data.txt": "open"})
    (project.root / "link").symlink_to(".env")
    judge = project.judge()
    for path in [*secrets, "task.yaml", "link"]:
        assert attempt(judge, f"open({path!r})") == "PermissionError", path
    assert attempt(judge, "open('deep/er/data.txt'); os.listdir('deep')") == "done"


@needs_landlock
def test_a_store_made_after_the_worker_started_is_hidden_too(project):
    judge = project.write(TASK | {"snapshots/of_another_tool.txt": ""}).judge()
    project.write({"snapshots/metafix/store.db": "decoy"})
    assert attempt(judge, "open('snapshots/metafix/store.db')") == "PermissionError"


@needs_seccomp
@pytest.mark.parametrize(
    ("family", "kind"), [("AF_INET", "SOCK_STREAM"), ("AF_INET", "SOCK_DGRAM"), ("AF_UNIX", "SOCK_STREAM")]
)
def test_no_listener_can_be_reached(project, family, kind):
    with socket.socket(getattr(socket, family), getattr(socket, kind)) as listener:
        listener.bind("listener" if family == "AF_UNIX" else ("127.0.0.1", 0))
        if kind == "SOCK_STREAM":
            listener.listen()
        statement = f"socket.socket(socket.{family}, socket.{kind}).connect({listener.getsockname()!r})"
        assert attempt(project.write(TASK).judge(), statement) == "PermissionError"
        assert attempt(project.judge(no_sandbox=True), statement) == "done"


@needs_landlock
def test_root_has_no_privileges(project):
    judge = project.write(TASK).judge()
    assert attempt(judge, "os.chown(tempfile.mkdtemp(), os.getuid() + 1, -1)") == "PermissionError"


@needs_landlock
@pytest.mark.parametrize(
    ("source", "resource"),
    [
        ("def f(): open('out.txt', 'w')", "case 1 needs out.txt"),
        ("import socket\ndef f(): socket.socket()", "case 1 needs the network"),
        ("open('out.txt', 'w')\ndef f(): ...", "code.py needs out.txt"),
    ],
)
def test_an_original_that_is_blocked_names_the_resource_and_the_flag(project, source, resource):
    with pytest.raises(SetupError, match=f"{resource}, which the sandbox blocks.*--no-sandbox"):
        project.write(TASK | {"code.py": source}).judge()
    assert project.judge(no_sandbox=True).original.outcomes[0].actual == "None"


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
    listed = (policy.unenforced(landlock, seccomp) or "").partition(": ")[2]
    assert [gap.split()[0] for gap in listed.split("; ") if gap] == gaps


def test_a_system_that_cannot_confine_still_judges_with_one_warning(project, monkeypatch):
    monkeypatch.setattr(policy, "landlock_version", lambda: 0)
    monkeypatch.setattr(policy, "has_seccomp", lambda: False)
    judge = project.write(TASK).judge()
    [warning] = judge.warnings
    assert judge.original.score == 1 and "writing outside its scratch folder" in warning
    assert project.judge(no_sandbox=True).warnings == []
