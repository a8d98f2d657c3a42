"""Screening edits inside one pytest session, and the budget that it is counted against."""

from itertools import islice

import pytest

import metafix
from metafix.api import Repairer
from metafix.checks.checker import Checker
from metafix.judge.judge import Judge
from metafix.search import Rewrite, Rule, Search
from metafix.search.queue import EditQueue
from metafix.search.screening import Screen
from metafix.worker.screen import SPARE_STEPS

SHOP = """
    import functools

    RATES = {"near": 2, "far": 30}
    _seen = {}


    def rate(zone):
        return RATES[zone]


    def doubled(function):
        def wrapper(n):
            return function(n) * 3

        return wrapper


    @doubled
    def twice(n):
        return n


    class Base:
        def fee(self):
            return 1


    class Parcel(Base):
        __extra = 4

        def fee(self, tip=5):
            return super().fee() + self.__extra + tip


    @functools.lru_cache
    def cached(n):
        return remembered(n)


    def remembered(n):
        if n not in _seen:
            _seen[n] = n + 7
        return _seen[n]


    def drained(items):
        return items.pop() + 11


    def countdown(n):
        while n > 1:
            n -= 1
        return n


    def saved(path):
        path.write_text("13")
"""
TESTS = """
    import unittest

    import pytest

    import shop
    from shop import RATES, Parcel, twice


    def test_table():
        assert shop.rate("far") == RATES["far"] == 3


    def test_closure():
        assert twice(4) == 8


    class Fees(unittest.TestCase):
        def test_default(self):
            self.assertEqual(Parcel().fee(), 11)


    def test_caches():
        assert shop.cached(1) == 9


    @pytest.mark.parametrize("items", [[1]])
    def test_argument(items):
        assert shop.drained(items) == 13


    def test_loop():
        assert shop.countdown(3) == 0


    def test_fixture(tmp_path):
        shop.saved(tmp_path / "n")
        assert (tmp_path / "n").read_text() == "14"
"""


def new_texts(edit):
    return [each.text for splices in edit.splices.values() for each in splices]


def screened(judge, replacements):
    """Screens edits given as pairs of old and new text. Gives the round, and the new texts that helped."""

    def propose(site):
        start, end = site.document.line_span(site.scope.node)
        for old, new in replacements:
            if (at := site.document.text.find(old, start, end)) >= 0:
                yield Rewrite(at, at + len(old), new)

    traced = judge.traced({}, judge.original)
    queue = EditQueue(judge, {}, traced, [Rule("given", 0, propose)])
    steps = (queue.step() for _ in iter(lambda: queue.next_cost < 99, False))
    edits = [edit for edit in islice(steps, 5000) if edit and len(new_texts(edit)) == 1]
    edits.sort(key=lambda edit: [new for _, new in replacements].index(new_texts(edit)[0]))
    round = Screen(judge, {}, traced, queue).round(edits)(judge.worker)
    return round, {new_texts(helped.edit)[0] for helped in round.helped}


@pytest.fixture
def judge_of(project):
    def make(files):
        project.write(files)
        repairer = Repairer({})
        return project._cleanup.enter_context(Judge(repairer.load(*repairer.requests(["test_shop.py"]))))

    return make


def test_one_session_shows_each_edit_what_a_fresh_one_would(judge_of):
    wrong_then_right = [
        ("30", "31", "3"),
        ("* 3", "* 4", "* 2"),
        ("tip=5", "tip=4", "tip=6"),
        ("+ 7", "+ 6", "+ 8"),
        ("+ 11", "+ 10", "+ 12"),
        ("n > 1", "True", "n > 0"),
        ('"13"', '"12"', '"14"'),
    ]
    judge = judge_of({"shop.py": SHOP, "test_shop.py": TESTS})
    round, helpful = screened(judge, [(old, new) for old, *news in wrong_then_right for new in news])
    assert helpful == {right for *_, right in wrong_then_right}
    assert not round.put_off
    # The endless loop was among them.
    assert round.work < judge.suite.start_steps + 20 * SPARE_STEPS


@pytest.mark.slow
def test_an_edit_that_only_another_process_runs_gets_a_fork_of_its_own(judge_of):
    tests = """
        import subprocess, sys

        def test_child():
            said = subprocess.check_output([sys.executable, "-c", "import shop; print(shop.f())"])
            assert int(said) == 2
    """
    judge = judge_of({"shop.py": "def f():\n    return 1\n", "test_shop.py": tests})
    round, helpful = screened(judge, [("1", "2")])
    assert len(round.put_off) == 1 and list(round.limits.values()) == [None] and not helpful


def test_the_same_budget_tries_the_same_edits(project):
    source = (
        "def f(text):\n    n = len(text)\n    while n > 3:\n        n -= 2\n    return n + text.count('a')\n"
    )
    project.write({"m.py": source, "task.yaml": "target: m.py::f\ncases: [{input: banana, expected: [x]}]\n"})
    checker = Checker(project.judge())
    searches = [Search(checker), Search(checker)]
    for search in searches:
        search._clock_seconds = 1e6
        search.find(checker.original, 0.1)
    assert searches[0].ran_out and searches[0].tried == searches[1].tried


@pytest.mark.slow
def test_what_a_sample_of_a_long_suite_lets_through_is_not_written(project, monkeypatch):
    monkeypatch.setattr("metafix.judge.judge.LONG_SUITE", 1)
    monkeypatch.setattr("metafix.judge.locate._affordable", lambda *_: [])
    tests = (
        "from shop import f\n\ndef test_a():\n    assert f(2) == 4\n\ndef test_b():\n    assert f(0) == 0\n"
    )
    project.write({"shop.py": "def f(n):\n    return n * 3\n", "test_shop.py": tests})
    monkeypatch.setattr("metafix.search.proposer.RULES", [Rule("given", 0, two_ways)])
    result = metafix.repair("test_shop.py", no_model=True, no_learn=True, guess=True)
    assert result.diff.endswith("+    return n * 2\n")


def two_ways(site):
    if site.source() == "n * 3":
        yield from (site.becomes("n + 2"), site.becomes("n * 2", 3))
