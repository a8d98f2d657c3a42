"""Whatever goes wrong around a run, the source and the store stay whole."""

import ast
import ctypes
import json
import os
import random
import resource
import sqlite3
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path

import kills
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from samples import CLEAN, FILES, REPAIRED, RIGHT

from metafix.background import in_background
from metafix.errors import SetupError
from metafix.records import Result, Started, Version
from metafix.source.diff import Merged, three_way
from metafix.source.files import write_atomically
from metafix.store import Store, database
from metafix.store.rollback import restore

STORE = "snapshots/metafix/metafix.sqlite"
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs /proc and capabilities")


@linux_only
@pytest.mark.parametrize("last_seen", ["run ", "version 1,", "version 2,"])
@pytest.mark.slow
def test_kill_9_loses_nothing(project, model, last_seen):
    model.says(kills.reply)
    process, shown = kills.start(project.root), ""
    while last_seen not in shown:
        shown += next(process.stderr)
    assert kills.survivors(project.root)
    time.sleep(random.Random(last_seen).uniform(0, 0.05))
    kills.kill_and_check(process, project.root, shown)


def files_of_at_most(size):
    """Writes past the limit fail as they do on a full disk."""
    return {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))}


@pytest.mark.parametrize(("command", "size"), [("run", 0), ("run", 20_000), ("check", 0)])
@pytest.mark.thorough
def test_a_full_disk_is_a_clear_error_before_any_call(labels, model, cli, command, size):
    done = cli(command, "task.yaml", **files_of_at_most(size))
    assert (done.returncode, model.requests, labels.read("labels.py")) == (2, [], CLEAN)
    assert "Traceback" not in done.stderr


def test_a_disk_too_full_for_the_source_keeps_the_source_and_the_patch(labels, model, metafix, monkeypatch):
    def fail(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("os.fsync", fail)
    model.says(RIGHT)
    done = metafix.run("task.yaml")
    assert (done.code, labels.read("labels.py")) == (1, CLEAN)
    assert "nothing was written" in done.err and not list(labels.root.glob(".labels*"))
    assert "+    return text.strip()" in metafix("diff").out


def obey_permissions():
    """Even as root: the process starts without CAP_DAC_OVERRIDE."""
    drop_from_bounding_set, dac_override = 24, 1
    ctypes.CDLL(None).prctl(drop_from_bounding_set, dac_override, 0, 0, 0)


@linux_only
@pytest.mark.thorough
def test_a_read_only_tree_can_be_checked_and_repaired_into_a_patch(labels, model, cli, tmp_path):
    model.says(RIGHT)
    for path in [*labels.root.iterdir(), labels.root]:
        path.chmod(0o555)
    assert cli("check", "task.yaml", preexec_fn=obey_permissions).returncode == 1
    refused = cli("run", "task.yaml", preexec_fn=obey_permissions)
    assert (refused.returncode, model.requests) == (2, []) and "--snapshots" in refused.stderr
    elsewhere = ["--snapshots", tmp_path / "store", "--patch", tmp_path / "fix.patch"]
    done = cli("run", "task.yaml", "--no-search", *elsewhere, preexec_fn=obey_permissions)
    assert (done.returncode, labels.read("labels.py")) == (1, CLEAN) and "is read-only" in done.stderr
    assert "+    return text.strip()" in (tmp_path / "fix.patch").read_text()


@pytest.mark.thorough
def test_eight_runs_at_once_share_one_new_store(project, cli):
    for number in range(8):
        source = f"def step(value):\n    return value - {number + 1}\n"
        cases = [{"input": value, "expected": value + number + 1} for value in (1, 20, 300)]
        task = json.dumps({"target": "m.py::step", "cases": cases})
        project.write({f"t{number}/m.py": source, f"t{number}/task.yaml": task})
    with ThreadPoolExecutor(8) as pool:
        runs = list(pool.map(lambda n: cli("run", f"t{n}", "--json", "--search-seconds", 100), range(8)))
    results = [json.loads(run.stdout) for run in runs]
    assert [(result["status"], result["warnings"]) for result in results] == [("repaired", [])] * 8
    assert sorted(cli("log", "--json").stdout.splitlines()) == sorted(run.stdout.strip() for run in runs)


def execute(path, statement):
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        connection.executescript(statement)


DAMAGE = {
    "text": (lambda path: path.write_text("not a database " * 100), "is damaged"),
    "cut short": (lambda path: os.truncate(path, 6000), "is damaged"),
    "no table": (lambda path: execute(path, "DROP TABLE runs"), "is damaged"),
    "another program's": (lambda path: execute(path, "PRAGMA application_id = 7"), "another program's"),
    "newer": (lambda path: execute(path, "PRAGMA user_version = 99"), "from a newer metafix"),
}


@pytest.mark.parametrize("kind", DAMAGE)
@pytest.mark.thorough
def test_a_damaged_or_newer_store_is_named_and_never_overwritten(labels, model, repair, cli, kind):
    model.says(RIGHT)
    repair(dry_run=True)
    damage, message = DAMAGE[kind]
    damage(store := labels.root / STORE)
    before = store.read_bytes()
    result, logged = repair(), cli("log")
    assert (
        (result.exit_code, logged.returncode) == (2, 2)
        and message in result.error
        and message in logged.stderr
    )
    assert (store.read_bytes(), labels.read("labels.py"), len(model.requests)) == (before, CLEAN, 1)


def test_a_damaged_snapshot_is_never_put_on_disk(labels, model, repair, cli):
    model.says(RIGHT)
    repair()
    execute(labels.root / STORE, "UPDATE blobs SET data = substr(data, 1, 20)")
    done = cli("rollback")
    assert (done.returncode, labels.read("labels.py")) == (2, REPAIRED) and "is damaged" in done.stderr


@settings(
    derandomize=True, deadline=None, database=None, max_examples=40, suppress_health_check=list(HealthCheck)
)
@given(st.lists(st.binary(), min_size=3, max_size=3, unique=True))
@pytest.mark.slow
def test_rollback_restores_bytes(project, contents):
    original, patched, by_hand = contents
    path, run = project.root / "m.py", os.urandom(4).hex()
    with Store(project.root / "store", project.root) as store:
        store.record(run, Started(run, "task.yaml", [], [], {}, 0))
        store.record(run, Version(0, 0, None, "original", ""))
        store.record(run, Version(1, 1, 0, "patch", "", before={"m.py": original}, after={"m.py": patched}))
        store.record(run, Result(run, "task.yaml", "repaired", "solved", best_version=1))

        def restored(number):
            history = store.history(run)
            done = restore(store, project.root, history, history.version(number), mark=True)
            return done.saved, path.read_bytes()

        path.write_bytes(original)
        assert [restored(1)[1], restored(0)[1]] == [patched, original]
        path.write_bytes(by_hand)
        saved, _ = restored(1)
        assert not saved or restored(saved)[1] == by_hand


@pytest.mark.parametrize(
    ("edited", "merged"),
    [
        (b"caf\xe9\r\nnew\r\nz\r\n", b"caf\xe9\r\nold\r\nz\r\n"),
        (b"a\nnew\nz\nmore", b"a\nold\nz\nmore"),
        (b"new\r\nmine\nz\r\n", b"old\r\nmine\nz\r\n"),
    ],
)
def test_undoing_a_patch_keeps_the_bytes_of_edits_beside_it(edited, merged):
    assert three_way(b"a\r\nnew\r\nz\r\n", edited, b"a\r\nold\r\nz\r\n") == Merged(merged)


def test_files_are_written_together_or_not_at_all(project):
    project.write(FILES)
    with pytest.raises(OSError):
        write_atomically({project.root / "labels.py": b"new", project.root / "gone" / "m.py": b"new"})
    assert project.read("labels.py") == CLEAN and not list(project.root.glob(".labels*"))


def test_a_failed_rename_takes_back_the_files_before_it(project, monkeypatch):
    project.write({"a.py": "old", "linked.py": "old", "z.py": "old"})
    os.link("linked.py", "link.py")
    before, rename = {path: path.read_bytes() for path in project.root.iterdir()}, Path.replace
    monkeypatch.setattr(
        Path, "replace", lambda old, new: rename(old, new / "x" if new.name == "z.py" else new)
    )
    with pytest.raises(OSError):
        write_atomically({project.root / name: b"new" for name in ("a.py", "linked.py", "new.py", "z.py")})
    assert {path: path.read_bytes() for path in project.root.iterdir()} == before


def test_sqlite_without_fts5_is_not_called_damage(project, monkeypatch):
    # SQLite names the module that it lacks, so any name that begins alike gives the same error.
    monkeypatch.setattr(database, "MIGRATIONS", [["CREATE VIRTUAL TABLE lessons USING fts5_absent (terms)"]])
    with pytest.raises(SetupError, match=r"needs SQLite's FTS5 .* another Python"):
        Store(project.root / "store")


def test_two_threads_may_parse_at_once():
    class Cycle:
        def __init__(self):
            self.itself = self

        def __del__(self):  # which lets another thread run in the middle of a parse
            time.sleep(0.001)

    def parse_at(depth):
        if depth:
            return parse_at(depth - 1)
        return [Cycle() is None or len(ast.parse("x = [1, 2]\n" * 300).body) for _ in range(30)]

    parses = [in_background(partial(parse_at, depth)) for depth in (0, 9, 20)]
    assert [each.result() for each in parses] == [[300] * 30] * 3
