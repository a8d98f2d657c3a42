"""Which runs are recalled and which are made again, and the reducer that the judge's callers share."""

from dataclasses import replace

import pytest

from metafix.ddmin import ddmin
from metafix.judge.runner import LAST, NORMAL, REPEAT
from metafix.judge.suites.calls import CallSuite

PATCH = {"m.py": "def f(): return 2"}


@pytest.fixture
def judge(project):
    task = "target: m.py::f\ncases: [{name: it, args: [], expected: 2}]"
    return project.write({"m.py": "def f(): return 1", "task.yaml": task}).judge()


@pytest.fixture
def runs(judge, monkeypatch):
    made, run = [], CallSuite.run
    monkeypatch.setattr(CallSuite, "run", lambda *given: made.append(given) or run(*given))
    return made


def test_a_run_is_recalled_until_the_patch_is_trusted(judge, runs):
    assert judge.verdict(PATCH).score == judge.run(PATCH, ["it"])[0].score == len(runs) == 1
    judge.sandbox.trust(PATCH)
    judge.run(PATCH, ["it"])
    assert len(runs) == 2


def test_repeats_experiments_and_the_last_judgement_are_never_recalled(judge, runs):
    modes = [NORMAL, *[REPEAT, LAST, replace(NORMAL, is_experiment=True)] * 2]
    assert all(judge.run(PATCH, ["it"], mode)[0].passed for mode in modes)
    assert len(runs) == len(modes)


def test_a_run_that_was_cut_short_is_not_recalled(judge):
    assert judge.run(PATCH, ["it"], seconds=0)[0].is_unknown
    assert judge.run(PATCH, ["it"])[0].passed


@pytest.mark.parametrize("needed", [[0], [12], [3, 9], [1, 2, 11], list(range(13))])
def test_ddmin_keeps_only_what_is_needed(needed):
    assert ddmin(range(13), lambda some: set(needed) <= set(some)) == needed


def test_ddmin_stops_at_its_limit():
    assert ddmin(range(8), lambda some: 7 in some, most_trials=1) == [4, 5, 6, 7]
