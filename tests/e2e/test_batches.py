"""Several tasks in one command."""

import io
import os
import signal
import sys
import threading
from pathlib import Path
from xml.etree import ElementTree

import pytest
from commandline import git
from scripted import code, completion

from metafix.api import Repairer
from metafix.report import PATCH_MARK

SHARED = """\
STEP = 1


def double(n):
    return n


def negate(n):
    return n
"""
DOUBLE = code("def double(n):\n    return n + n")
NEGATE = code("def negate(n):\n    return -n")
BOTH = SHARED.replace("return n\n", "return n + n\n", 1).removesuffix("return n\n") + "return -n\n"


def task(target, *pairs, goal=""):
    cases = "".join(f"  - {{input: {given}, expected: {expected}}}\n" for given, expected in pairs)
    return f"target: {target}\ngoal: '{goal}'\ncases:\n{cases}"


def doubling(*folders):
    files = {
        "code.py": "def double(n):\n    return n\n",
        "task.yaml": task("code.py::double", (3, 6), (5, 10)),
    }
    return {f"{folder}/{name}": text for folder in folders for name, text in files.items()}


def by_goal(**replies):
    return lambda prompt: next(reply for goal, reply in replies.items() if f"#{goal}" in prompt)


@pytest.fixture
def shared(project, model):
    model.says(by_goal(a=DOUBLE, b=NEGATE))
    return project.write(
        {
            "shared.py": SHARED,
            "a.task.yaml": task("shared.py::double", (3, 6), (5, 10), goal="#a"),
            "b.task.yaml": task("shared.py::negate", (3, -3), (5, -5), goal="#b"),
        }
    )


@pytest.mark.parametrize("jobs", [1, 3])
@pytest.mark.slow
def test_bad_tasks_do_not_stop_the_rest(project, model, metafix, monkeypatch, jobs):
    project.write(doubling("b", "c") | {"a/task.yaml": "target: [unclosed"})
    model.says(DOUBLE)
    run = Repairer.run

    def faulty(self, request, context):
        return 1 / 0 if request.label == "b/task.yaml" else run(self, request, context)

    monkeypatch.setattr(Repairer, "run", faulty)
    done = metafix.run(".", "--json", "--jobs", jobs)

    codes = {name: result["exit_code"] for name, result in done.results.items()}
    assert codes == {"a/task.yaml": 2, "b/task.yaml": 4, "c/task.yaml": 0}
    assert done.code == 4
    assert "ZeroDivisionError" in done.results["b/task.yaml"]["error"]
    assert "n + n" in project.read("c/code.py")
    assert "3 tasks: 1 repaired, 2 in error" in done.err


def test_jobs_run_side_by_side(project, model, metafix):
    project.write(doubling("a", "b"))
    both_are_asking = threading.Barrier(2, timeout=60)

    def reply(prompt):
        both_are_asking.wait()
        return DOUBLE

    model.says(reply)
    done = metafix.run(".", "--jobs", 2)
    assert done.code == 0 and not both_are_asking.broken
    assert "2 tasks: 2 repaired; 2 model calls" in done.out


@pytest.mark.slow
def test_tasks_that_edit_one_file_keep_both_fixes(shared, metafix):
    done = metafix.run(".", "--jobs", 2, "--patch", "fix.patch")
    assert done.code == 0 and shared.read("shared.py") == BOTH
    git("apply", "--reverse", "fix.patch")
    assert shared.read("shared.py") == SHARED


@pytest.mark.slow
def test_a_dry_run_prints_and_saves_one_exact_patch(shared, metafix):
    def encoded(text):
        return (
            ("# coding: latin-1\n" + text.replace("STEP = 1", "STEP = 1  # é"))
            .replace("\n", "\r\n")
            .encode("latin-1")
        )

    shared.write({"shared.py": encoded(SHARED)})
    done = metafix.run(".", "--jobs", 2, "--dry-run", "--patch", "fix.patch")
    assert done.code == 0 and Path("shared.py").read_bytes() == encoded(SHARED)
    git("apply", input=done.stdout)
    assert Path("shared.py").read_bytes() == encoded(BOTH)
    git("apply", "--reverse", "fix.patch")
    assert Path("shared.py").read_bytes() == encoded(SHARED)


@pytest.mark.parametrize("dry_run", [[], ["--dry-run"]])
@pytest.mark.slow
def test_a_patch_that_would_undo_another_tasks_fix_is_withheld(shared, model, metafix, dry_run):
    shared.write({"shared.py": SHARED.replace("return n\n", "return n * STEP\n")})
    model.says(by_goal(a=code("def double(n):\n    return n * STEP * 2"), b=code("STEP = -1")))
    done = metafix.run(".", "--json", "--patch", "fix.patch", *dry_run)

    later = done.results["b.task.yaml"]
    assert (done.code, later["stop"], later["written"]) == (1, "declined", False)
    assert "would break case 1 of a.task.yaml" in later["reason"]
    assert "STEP = -1" not in shared.read("shared.py") + shared.read("fix.patch")
    assert metafix("log", later["run"], "--json").results["b.task.yaml"] == later


@pytest.mark.slow
def test_a_dry_run_does_not_mend_one_fault_twice(shared, model, metafix):
    shared.write({"b.task.yaml": task("shared.py::double", (4, 8), (7, 14), goal="#b")})
    model.says(by_goal(a=DOUBLE, b=code("def double(n):\n    n *= 2\n    return n")))
    done = metafix.run(".", "--json", "--dry-run", "--patch", "fix.patch")
    assert done.code == 0 and "meets this task too" in done.results["b.task.yaml"]["reason"]
    assert shared.read("fix.patch") == PATCH_MARK + done.results["a.task.yaml"]["diff"]


@pytest.mark.slow
def test_a_dry_run_does_not_claim_a_patch_that_clashes(shared, model, metafix):
    shared.write({"b.task.yaml": task("shared.py::double", (-4, 4), (-7, 7), goal="#b")})
    model.says(by_goal(a=DOUBLE, b=code("def double(n):\n    return abs(n)")))
    done = metafix.run(".", "--json", "--dry-run", "--patch", "fix.patch")
    assert done.code == 1 and "clashes" in done.results["b.task.yaml"]["reason"]
    assert shared.read("fix.patch") == PATCH_MARK + done.results["a.task.yaml"]["diff"]


def test_shards_divide_the_tasks_whatever_the_order_and_the_folder(project, metafix, monkeypatch):
    project.write({f"{name}/task.yaml": "" for name in "abcde"})
    shards = [list(metafix("run", ".", "--json", "--shard", f"{n}/3").results) for n in (1, 2, 3)]
    assert shards == [["a/task.yaml", "d/task.yaml"], ["b/task.yaml", "e/task.yaml"], ["c/task.yaml"]]

    monkeypatch.chdir("c")
    monkeypatch.setenv("METAFIX_SHARD", "2/3")
    assert list(metafix("run", *(f"../{name}" for name in "edcba"), "--json").results) == shards[1]


def test_an_empty_shard_succeeds_and_reports(project, metafix):
    project.write(doubling("a"))
    done = metafix("run", ".", "--shard", "2/2", "--junit", "j.xml", "--html", "r.html")
    assert done.code == 0 and "0 tasks" in done.out and "0 tasks" in project.read("r.html")
    assert ElementTree.parse("j.xml").getroot().get("tests") == "0"


@pytest.mark.parametrize(
    "flag",
    ["--shard=0/2", "--shard=3/2", "--shard=half", "--jobs=0", "--total-cost=nan", "--total-seconds=-1"],
)
def test_a_bad_batch_flag_is_named(shared, model, metafix, flag):
    done = metafix.run(".", flag)
    assert done.code == 2 and f"error: {flag.partition('=')[0]} must" in done.err
    assert not model.requests


@pytest.mark.slow
def test_total_cost_is_shared_between_tasks(project, model, metafix):
    project.write(doubling("a", "b"))
    model.says(completion(DOUBLE, usage=(1000, 900)))
    done = metafix.run(".", "--json", "--model", "gpt-6.2-sol", "--total-cost", 0.0115)
    first, second = done.results.values()
    assert (first["status"], second["stop"], len(model.requests)) == ("repaired", "budget", 1)
    assert "--total-cost" in second["reason"] and done.code == 1


def test_total_seconds_leaves_tasks_unstarted(shared, model, metafix, monkeypatch):
    monkeypatch.setenv("METAFIX_TOTAL_SECONDS", "0.000001")
    done = metafix.run(".")
    assert done.code == 1 and not model.requests
    assert "2 tasks: 2 not started" in done.out and "--total-seconds" in done.out


@pytest.mark.parametrize(("jobs", "number", "exit_code"), [(1, signal.SIGINT, 130), (2, signal.SIGTERM, 143)])
@pytest.mark.slow
def test_an_interrupt_keeps_finished_work_and_writes_the_reports(
    shared, model, metafix, jobs, number, exit_code
):
    shared.write({"c.task.yaml": shared.read("b.task.yaml")})
    has_ended, threads = threading.Event(), set(threading.enumerate())

    def reply(prompt):
        if "#a" in prompt:
            return DOUBLE
        signal.pthread_kill(threading.main_thread().ident, number)
        has_ended.wait(60)
        return NEGATE

    model.says(reply)
    done = metafix.run(".", "--json", "--jobs", jobs, "--junit", "j.xml", "--patch", "fix.patch")
    has_ended.set()
    for thread in set(threading.enumerate()) - threads:
        thread.join(60)

    assert done.code == exit_code
    assert [result["exit_code"] for result in done.results.values()] == [0, exit_code, exit_code]
    assert "n + n" in shared.read("shared.py") and "-n" not in shared.read("shared.py")
    assert shared.read("fix.patch") == PATCH_MARK + done.results["a.task.yaml"]["diff"]
    totals = ElementTree.parse("j.xml").find("testsuite").attrib
    assert (totals["tests"], totals["errors"], totals["skipped"]) == ("3", "1", "1")

    model.says(NEGATE)
    run = done.results["b.task.yaml"]["run"]
    refused = metafix.run(".", "--resume", run)
    assert refused.code == 2 and "--resume goes on with one task" in refused.err
    assert metafix.run("--resume", run).code == 0 and shared.read("shared.py") == BOTH


@pytest.mark.slow
def test_approve_asks_about_each_task_in_turn(shared, metafix, monkeypatch):
    assert "needs a terminal" in metafix.run(".", "--approve").err
    answers = type("Terminal", (io.StringIO,), {"isatty": lambda self: True})("n\ny\n")
    monkeypatch.setattr(sys, "stdin", answers)
    done = metafix.run(".", "--approve", "--jobs", 2, "--json", "--patch", "fix.patch")
    assert [result["written"] for result in done.results.values()] == [False, True]
    assert "n + n" not in shared.read("shared.py") + shared.read("fix.patch")
    assert "one at a time" in done.err


def test_a_terminal_gets_the_progress_and_stdout_only_the_results(project, metafix, monkeypatch):
    project.write({"a/task.yaml": "", "b/task.yaml": ""})
    terminal = type("Terminal", (io.StringIO,), {"isatty": lambda self: True})()
    monkeypatch.setattr(sys, "stderr", terminal)
    monkeypatch.setenv("TERM", "xterm")
    assert len(metafix("run", ".", "--json").results) == 2
    assert "1 of 2 tasks" in terminal.getvalue()


def test_a_reader_that_leaves_costs_nothing(project, cli):
    project.write({"a/task.yaml": "", "b/task.yaml": ""})
    reader, writer = os.pipe()
    os.close(reader)
    done = cli("run", ".", "--json", "--junit", "j.xml", capture_output=False, stdout=writer)
    os.close(writer)
    assert done.returncode == 2 and ElementTree.parse("j.xml").getroot().get("tests") == "2"
