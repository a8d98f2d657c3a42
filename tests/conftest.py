import gc
import os
import signal
import subprocess
import sys
import textwrap
from contextlib import ExitStack
from functools import cache
from pathlib import Path

import pytest
import samples
from commandline import CommandLine
from scripted import ScriptedModel

from metafix import repair as library_repair
from metafix.judge.judge import Judge
from metafix.sandbox import environment, linux, sandbox
from metafix.store import Store
from metafix.task import load_task
from metafix.task.schema import read_project_settings, resolve_options

gc.set_threshold(50_000)  # as the command does: the default spends much of a run scanning modules
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
# Or each test that moves the home folder would have the secret scanner compile its rules again.
os.environ.setdefault("KF_RULE_CACHE_DIR", str(Path(sys.prefix, "kingfisher")))


def pytest_addoption(parser):
    parser.addoption("--thorough", action="store_true", help="also run the tests marked thorough or slow")


def pytest_collection_modifyitems(config, items):
    """Without --thorough, leave out the slow tests, and all but a first variant of the thorough ones."""
    seen, left_out = set(), []
    for item in () if config.getoption("thorough") else items:
        is_first_variant = hasattr(item, "callspec") and item.function not in seen
        if item.get_closest_marker("slow") or (item.get_closest_marker("thorough") and not is_first_variant):
            left_out.append(item)
        seen.add(item.function)
    items[:] = [item for item in items if item not in left_out]
    config.hook.pytest_deselected(items=left_out)


@pytest.fixture(autouse=True)
def known_back_end(request, monkeypatch):
    """Spares each run the process that finds out, unless the test is about back ends."""
    if "back_end" not in request.fixturenames:
        monkeypatch.setattr(sandbox.Sandbox, "_can_start", lambda self: allows_namespaces())


@pytest.fixture(autouse=True)
def clean_environment(monkeypatch):
    """No test may find a real endpoint, key or setting of whoever runs it."""
    for name in list(os.environ):
        if name.startswith(
            ("OPENAI_", "AZURE_OPENAI_", "METAFIX_", "GITHUB_", "VIRTUAL_ENV", "CONDA_PREFIX")
        ):
            monkeypatch.delenv(name)
    for name in environment.withheld_variables((), ()):
        monkeypatch.delenv(name)
    # A project's pytest loads only the plugins that it names; metafix's own would double its start-up.
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")


class Project:
    """A user's project in a temporary folder, which is also the working directory."""

    def __init__(self, root, cleanup):
        self.root, self._cleanup = root, cleanup

    def write(self, files):
        for name, content in files.items():
            path = self.root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(
                content if isinstance(content, bytes) else textwrap.dedent(content).lstrip("\n").encode()
            )
        return self

    def read(self, name):
        return (self.root / name).read_text(encoding="utf-8")

    def task(self, name="task.yaml", **flags):
        settings = read_project_settings(self.root)
        return load_task(Path(name), self.root, settings, resolve_options(settings, flags))

    def judge(self, name="task.yaml", **flags):
        return self._cleanup.enter_context(Judge(self.task(name, **flags)))


@pytest.fixture
def project(tmp_path, monkeypatch):
    root = tmp_path.resolve() / "project"
    root.mkdir()
    (root / "pyproject.toml").touch()
    monkeypatch.chdir(root)
    with ExitStack() as cleanup:
        yield Project(root, cleanup)


@pytest.fixture
def landlock(monkeypatch, known_back_end):
    """As where namespaces are refused."""
    if linux.landlock_version() < 3 or not sandbox.has_seccomp():
        pytest.skip("needs Landlock 3 (Linux 6.2)")
    monkeypatch.setattr(sandbox.Sandbox, "_can_start", lambda self: False)


@pytest.fixture
def portable(monkeypatch, known_back_end):
    """As on macOS, with neither namespaces nor Landlock."""
    monkeypatch.setattr(sandbox.Sandbox, "_can_start", lambda self: False)
    monkeypatch.setattr(linux, "landlock_version", lambda: 0)
    monkeypatch.setattr(sandbox, "has_seccomp", lambda: False)


@pytest.fixture
def no_sandbox(monkeypatch):
    monkeypatch.setenv("METAFIX_NO_SANDBOX", "1")


@pytest.fixture
def namespaces():
    if not allows_namespaces():
        pytest.skip("needs user namespaces")


@cache
def allows_namespaces():
    command = "unshare --user --map-root-user --mount --net mount -t tmpfs tmpfs /tmp"
    return subprocess.run(command, shell=True, capture_output=True).returncode == 0


@pytest.fixture(params=["namespaces", "landlock", "portable"])
def back_end(request):
    request.getfixturevalue(request.param)
    return request.param


@pytest.fixture
def model(monkeypatch):
    """A scripted endpoint on loopback, which the environment points at."""
    with ScriptedModel() as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        monkeypatch.setenv("METAFIX_MODEL", "scripted")
        monkeypatch.setenv("METAFIX_REVIEW", "0")  # or every script would need a verdict too
        yield server


@pytest.fixture
def cli(project):
    """Runs the real command in the project, in a process of its own."""

    def run(*arguments, **options):
        command = [sys.executable, "-m", "metafix", *map(str, arguments)]
        defaults = {"capture_output": True, "text": True, "stdin": subprocess.DEVNULL, "timeout": 120}
        return subprocess.run(command, **defaults | options)

    return run


@pytest.fixture
def metafix(project, monkeypatch, capsysbinary):
    return CommandLine(monkeypatch, capsysbinary)


@pytest.fixture
def git_apply(project):
    return lambda patch: subprocess.run(["git", "apply"], input=patch, cwd=project.root, check=True)


@pytest.fixture
def labels(project):
    return project.write(samples.FILES)


@pytest.fixture
def repair(model):
    """The library call, with the model as the only proposer."""
    return lambda task="task.yaml", **flags: library_repair(
        task, **{"no_search": True, "no_learn": True, "seed": 0} | flags
    )


@pytest.fixture
def last_run(project):
    def read():
        with Store(project.root / "snapshots" / "metafix") as store:
            return store.history(store.find("last"))

    return read
