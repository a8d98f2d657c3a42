"""A store that a released metafix wrote must open, whole, in this one."""

import json
import shutil
import sqlite3
from contextlib import closing

import pytest
from places import FIXTURES
from samples import CLEAN, REPAIRED

from metafix.store.migrations import MIGRATIONS

STORES = FIXTURES / "stores"


@pytest.fixture(params=range(1, len(MIGRATIONS) + 1))
def printed(request, labels):
    """Puts the store of one format in place, and gives what the release that wrote it printed."""
    folder = labels.root / "snapshots" / "metafix"
    folder.mkdir(parents=True)
    store = shutil.copy(STORES / f"{request.param}.sqlite", folder / "metafix.sqlite")
    with closing(sqlite3.connect(store)) as database:
        assert database.execute("PRAGMA user_version").fetchone() == (request.param,)
    return json.loads((STORES / f"{request.param}.json").read_text())


def includes(now, then):
    """Keys may have been added since."""
    if isinstance(then, dict):
        return all(key in now and includes(now[key], value) for key, value in then.items())
    if isinstance(then, list):
        return len(now) == len(then) and all(map(includes, now, then))
    return now == then


def test_all_that_it_printed_is_still_printed(printed, metafix):
    for command, objects in printed.items():
        assert includes(list(map(json.loads, metafix(*command.split()).out.splitlines())), objects), command


def test_its_versions_can_be_shown_and_restored(printed, metafix, labels):
    run = next(result for result in printed["log --json"] if result["task"] == "task.yaml")
    assert "Trim, lower and join." in metafix("log", run["run"]).out
    assert "Guidance: Trim" in metafix("show", run["run"], run["best_version"]).out
    metafix("rollback", run["run"], run["best_version"])
    assert labels.read("labels.py") == REPAIRED
    metafix("rollback", run["run"])
    assert labels.read("labels.py") == CLEAN


def test_a_new_run_uses_what_it_had_learned(printed, metafix, labels):
    assert metafix("run", "task.yaml", "--json").results["task.yaml"]["warnings"] == []
    assert "learned" in metafix("log", "last").out and labels.read("labels.py") == REPAIRED


def test_a_store_that_cannot_be_written_is_read_and_left_as_it_is(printed, metafix, labels, monkeypatch):
    store = labels.root / "snapshots/metafix/metafix.sqlite"
    before = store.read_bytes()
    monkeypatch.setattr("os.access", lambda path, mode: False)  # root may write whatever the mode says
    assert len(metafix("log", "--json").out.splitlines()) == len(printed["log --json"])
    assert store.read_bytes() == before
