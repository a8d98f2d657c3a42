"""Faults are planted in working code, attempted, and graded against it."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from commandline import git
from released import assert_released_keys
from scripted import code

from metafix import lab
from metafix.api import Repairer
from metafix.errors import SetupError
from metafix.lab.faults import mistakes
from metafix.lab.practice import stored_exercises
from metafix.learn.versions import interval
from metafix.sandbox.client import Worker
from metafix.source.document import Document
from metafix.store import Store

PRICES = """
    def discounted(price, count):
        if count >= 10:
            return price - 5
        return price


    def label(name):
        return name.strip().title()


    def unused(count):
        return count + 1
"""
TESTS = """
    from prices import discounted, label

    def test_discount():
        assert [discounted(20, n) for n in (9, 10, 11)] == [20, 15, 15]

    def test_label():
        assert [label(" tea pot "), label("cup "), label(" a b")] == ["Tea Pot", "Cup", "A B"]
"""
DOUBLE = {
    "m.py": "def double(x):\n    return x + x\n",
    "task.yaml": "target: m.py::double\ncases: [{input: 3, expected: 6}, {input: 0, expected: 0}]",
}


@pytest.fixture
def practice(metafix):
    def run(*flags):
        done = metafix("practice", "--json", *flags)
        assert done.code == 0, done.err
        *faults, last = map(json.loads, done.out.splitlines())
        assert_released_keys("practice_end", last)
        for attempted in (each for each in faults if each["outcome"] != "uncaught"):
            assert_released_keys("practice", attempted)
        return faults, last["summary"]

    return run


@pytest.fixture
def prices(project):
    return project.write({"prices.py": PRICES, "test_prices.py": TESTS})


def working_tree(project):
    files = (path for path in project.root.rglob("*") if path.is_file() and "snapshots" not in path.parts)
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in files}


@pytest.mark.slow
def test_it_reports_on_a_suite_and_leaves_no_trace(prices, metafix):
    before = working_tree(prices)
    done = metafix("practice", "--count", 1)
    assert done.code == 0 and "on 1 fault that the tests catch" in done.out
    assert re.search(r"repaired +1 +100% \(21 to 100%\)", done.out)
    assert working_tree(prices) == before
    assert not metafix("log", "--json").out


@pytest.mark.thorough
def test_faults_that_no_test_catches_are_listed(prices, practice):
    faults, summary = practice("--plant-only", "--count", 50)
    assert {each["fault"]["function"] for each in faults} == {"unused"}
    assert summary["uncaught"] == len(faults) and summary["not_attempted"] >= 8


@pytest.mark.parametrize(
    ("body", "outcome", "is_exact"),
    [
        ("x * x - x", "wrong", False),
        ("x + x", "repaired", True),
        ("2 * x", "repaired", False),
        ("x", "missed", False),
    ],
)
@pytest.mark.slow
def test_a_patch_is_graded_against_the_original(project, model, practice, body, outcome, is_exact):
    project.write(DOUBLE)
    model.says(code(f"def double(x):\n    return {body}"))
    [fault], summary = practice("--count", 1, "--no-search", "--guess", "--calls", 1)
    assert (fault["outcome"], fault["is_exact"]) == (outcome, is_exact)
    assert ("where the original" in fault["flaw"]) == (outcome == "wrong")
    assert summary["outcomes"][outcome] == summary["model_calls"] == 1


@pytest.mark.slow
def test_a_patch_that_no_input_can_test_is_not_called_repaired(project, model, practice):
    source = "LOG = []\n\ndef note(x):\n    LOG.append(x)\n    return None\n"
    task = "target: m.py::note\ncases: [{call: 'note(1) or LOG[-1:] != []', expected: true}]"
    project.write({"m.py": source, "task.yaml": task})
    model.says(code("def note(x):\n    LOG.append(None)\n    return None"))
    assert practice("--count", 1, "--no-search", "--guess", "--calls", 1)[0][0]["outcome"] == "unconfirmed"


@pytest.mark.thorough
def test_it_goes_on_where_it_stopped_until_the_code_changes(project, model, practice):
    project.write(DOUBLE)
    flags = "--count", 1, "--no-search", "--calls", 1
    assert practice(*flags) == practice(*flags) and len(model.requests) == 1
    project.write({"m.py": DOUBLE["m.py"] + "\nLIMIT = None\n"})
    practice(*flags)
    assert len(model.requests) == 2


@pytest.mark.thorough
def test_shards_share_the_same_faults_and_a_seed_chooses_others(prices, model, practice):
    def attempted(store, *flags):
        faults, _ = practice(
            "--count", 4, "--no-search", "--calls", 1, "--snapshots", prices.root.parent / store, *flags
        )
        return sorted(each["fault"]["name"] for each in faults if each["outcome"] != "uncaught")

    whole = attempted("a")
    assert sorted(attempted("b", "--shard", "1/2") + attempted("c", "--shard", "2/2")) == whole
    assert attempted("a", "--seed", 1) != whole


@pytest.mark.slow
def test_a_commit_is_undone_and_the_history_does_not_give_it_away(project, model, practice):
    project.write(DOUBLE | {"m.py": "def double(x):\n    return 0\n"})
    git("init")
    for text in ("def double(x):\n    return 0\n", DOUBLE["m.py"]):
        project.write({"m.py": text})
        git("add", ".")
        git("commit", "-m", "Work")
    faults, _ = practice("--no-search", "--calls", 1)
    [undone] = [each["fault"] for each in faults if each["fault"]["kind"] == "undone commit"]
    assert undone["change"] == "-    return x + x\n+    return 0"
    assert not any("x + x" in prompt for prompt in model.prompts)
    assert len({each["fault"]["split"] for each in faults}) == 1


def test_source_paths_say_where_to_plant(project, practice):
    project.write(DOUBLE | {"other.py": "def half(x):\n    return x // 2\n"})
    project.write({"task.yaml": DOUBLE["task.yaml"] + "\nedit: [m.py, other.py]"})
    faults, summary = practice("other.py", "--plant-only")
    assert {each["fault"]["path"] for each in faults} == {"other.py"} and not summary["not_attempted"]


@pytest.mark.slow
def test_results_do_not_outlive_a_change_to_metafix(project, tmp_path):
    """The state is the key of every stored attempt."""
    project.write(DOUBLE)
    package = shutil.copytree(Path(lab.__file__).parents[1], tmp_path / "site-packages/metafix")
    script = "from metafix import api, lab; r = api.Repairer({})\n"
    script += "print(lab.state_of(r.load(*r.requests([]))))"

    def state():
        environment = os.environ | {"PYTHONPATH": str(package.parent)}
        return subprocess.check_output([sys.executable, "-c", script], env=environment)

    before = state()
    assert before.strip().decode() == lab.state_of(project.task())
    (package / "ask/prompts/system.md").write_text("Be brief.")
    assert state() != before


@pytest.mark.slow
def test_stored_options_of_pytest_run_only_in_the_checkout_that_gave_them(prices, practice, metafix):
    flags = "--plant-only", "--count", 1, "-k", "discount"
    practice(*flags)
    [exercise] = stored_exercises(Repairer({}))
    assert exercise.task.pytest_args == ("-k", "discount")
    store = prices.root / "snapshots"
    shutil.copytree(store.rename(prices.root.parent / "elsewhere"), store)
    for command in ("evolve", "train"):
        done = metafix(command)
        assert done.code == 2 and "not known to come from this checkout" in done.err
    practice(*flags)
    assert len(stored_exercises(Repairer({}))) == 1


@pytest.mark.parametrize(
    ("paths", "is_loaded"),
    [
        (["pytest"], True),
        (["pytest", "test_prices.py::test_label"], True),
        (["pytest", "-p", "planted"], False),
        (["pytest", "--basetemp=decoy"], False),
        (["pytest", "@arguments.txt"], False),
        (["pytest", "../test_outside.py"], False),
        (["../task.yaml"], False),
    ],
)
def test_a_fault_without_this_stores_seal_may_only_name_the_projects_files(prices, paths, is_loaded):
    prices.write({"../test_outside.py": "", "../task.yaml": "tests: project/test_prices.py"})
    fault = next(mistakes(Document("prices.py", prices.read("prices.py"))))
    record = json.dumps(vars(fault) | {"paths": paths, "seal": "forged"})
    with Store(prices.root / "snapshots/metafix") as store:
        store.database.rows("INSERT INTO faults VALUES ('name', 'state', 1, ?)", record)
    if is_loaded:
        assert len(stored_exercises(Repairer({}))) == 1
    else:
        with pytest.raises(SetupError, match="not known to come from this checkout"):
            stored_exercises(Repairer({}))


def test_code_that_fails_already_is_refused(labels, metafix):
    done = metafix("practice")
    assert done.code == 2 and "needs working code" in done.err


@pytest.mark.slow
def test_a_search_that_runs_out_of_work_is_a_miss(project, practice, monkeypatch):
    monkeypatch.setattr("metafix.search.proposer.WORK_PER_SECOND", 0)
    project.write(DOUBLE)
    assert practice("--count", 1)[1]["outcomes"]["missed"] == 1


def test_every_kind_of_fault_is_planted():
    source = "def f(a, b):\n    if a < 1:\n        log(a)\n        b = b.strip()\n    return b\n"
    planted = {(each.kind, each.faulty) for each in mistakes(Document("m.py", source))}
    assert planted >= {
        ("slip", source.replace("<", "<=")),
        ("slip", source.replace("return b", "return a")),
        ("dropped call", source.replace("        log(a)\n", "")),
        ("dropped call", source.replace("b.strip()", "b")),
        ("dropped branch", "def f(a, b):\n    return b\n"),
    }


@pytest.mark.thorough
def test_parameters_whose_order_differs_by_process_are_found_by_every_worker(project):
    tests = """
        import pytest, m

        @pytest.mark.parametrize("n", [1], ids=[str(id(None))])
        def test_it(n):
            assert m.ONE == n
    """
    project.write({"m.py": "ONE = 1\n", "test_m.py": tests, "task.yaml": "tests: test_m.py"})
    judge = project.judge()
    names = [outcome.name for outcome in judge.original.outcomes]
    judge.run({}, names)
    with Worker(judge.sandbox, judge.workspace) as other:
        assert judge.run({"m.py": "ONE = 2 - 1\n"}, names, worker=other)[0].passed


def test_the_interval_is_wilsons():
    assert interval(8, 10) == pytest.approx((0.490, 0.943), abs=0.001)
