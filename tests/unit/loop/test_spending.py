"""What a run spends: whole runs of the suite, tracing, and edits that lead nowhere."""

import logging

import pytest
from scripted import code

import metafix
from metafix.judge.runner import LINES, TRACE_PASSING
from metafix.sandbox.client import Worker
from metafix.search import Rule
from metafix.worker.tracing import BRIEF_CALLS, MOST_STEPS

TESTS = """
    import pytest
    from shop import f

    def test_two():
        assert f(2) == 4

    @pytest.mark.parametrize("n", [0, 0, 0])
    def test_nothing(n):
        assert f(n) == 0

    def test_kind():
        assert callable(f)

    @pytest.mark.parametrize("n", range(3))
    def test_sign(n):
        assert f(n) >= 0
    """
BUSY = """
    def total(count):
        so_far = 0
        for n in range(count):
            so_far += one(n)
            if n == count - 1:
                so_far += 1
        return signed(so_far)

    def one(n):
        return 1

    def signed(n):
        if n < 0:
            return -n
        return n
    """


@pytest.fixture
def whole_runs(monkeypatch):
    """Whether each run of the whole suite had a patch."""
    runs, run = [], Worker.run

    def noting(worker, job, changes):
        reply = run(worker, job, changes)
        if len({each.name for each in reply.results if "::" in each.name}) == 8 and not job.how.trace:
            runs.append(bool(changes))
        return reply

    monkeypatch.setattr(Worker, "run", noting)
    return runs


@pytest.mark.slow
def test_a_right_reply_costs_two_runs_of_the_suite_and_each_stage_is_named(
    project, model, whole_runs, caplog
):
    caplog.set_level(logging.INFO, "metafix.loop.run")
    project.write({"shop.py": "def f(n):\n    return n * 3\n", "test_shop.py": TESTS})
    model.says(code("def f(n):\n    return n + n"))
    assert metafix.repair("test_shop.py", no_search=True, no_learn=True, no_review=True).written
    assert whole_runs == [False, True]
    stages = ["running the tests", "tracing", "writing the prompt", "asking", "testing a patch", "summing up"]
    assert sorted(stages, key=caplog.text.index) == stages


@pytest.mark.slow
def test_a_patch_that_plainly_breaks_a_test_costs_no_other_run_of_the_original(project, whole_runs):
    project.write({"shop.py": "def f(n):\n    return n * 3\n", "test_shop.py": TESTS})
    judge = project.write({"task.yaml": "tests: [test_shop.py]"}).judge()
    verdict = judge.verdict({"shop.py": "def f(n):\n    return n + 2\n"})
    assert len(verdict.broken_since(judge.original)) == 3 and whole_runs == [False, True]


def test_the_search_gives_up_when_nothing_gets_closer_and_names_the_nearest_edit(project, monkeypatch):
    def endless(site):
        if site.source() == "n * 3":
            yield site.becomes("n + 2")
            yield from (site.becomes(f"n * {factor}", 1) for factor in range(4, 2000))

    cases = "[{input: 2, expected: 4}, {input: 0, expected: 0}]"
    project.write(
        {"m.py": "def f(n):\n    return n * 3\n", "task.yaml": f"target: m.py::f\ncases: {cases}\n"}
    )
    monkeypatch.setattr("metafix.search.proposer.RULES", [Rule("given", 0, endless)])
    monkeypatch.setattr("metafix.search.proposer.IDLE_SECONDS", 0.01)
    result = metafix.repair("task.yaml", no_model=True, no_learn=True)
    assert result.stop == "budget" and 0 < result.edits_tried < 500
    assert "an edit at m.py:2 made 1 of 1 failing case pass" in result.reason


@pytest.mark.slow
def test_a_busy_function_counts_as_wholly_run_and_a_brief_trace_ends(project):
    cases = f"[{{input: {MOST_STEPS}, expected: 0}}]"
    project.write({"m.py": BUSY, "task.yaml": f"target: m.py::total\ncases: {cases}\n"})
    judge = project.judge()
    [whole], [brief] = (judge.run({}, judge.suite.names, mode) for mode in (LINES, TRACE_PASSING))
    assert whole.trace.lines == {"m.py": [2, 3, 4, 5, 6, 7, 10, 13, 15]}
    assert whole.trace.steps < 3 * MOST_STEPS
    assert brief.trace.lines == {"m.py": [2, 3, 4, 5, 10]} and brief.trace.steps < 6 * BRIEF_CALLS
