"""Where a result differs from what was wanted, and how much."""

import dataclasses
import json
import random
from itertools import pairwise
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from metafix.judge.differences import LONGEST_DIFFERENCE, Comparison, Equality
from metafix.worker.grading import matches
from metafix.worker.values import brief, encode

ROWS = [{"id": n, "name": f"shop {n}", "amount": n * 1.5} for n in range(200)]
TEXT = "".join(f"entry {n} of the report\n" for n in range(300))


@dataclasses.dataclass
class Order:
    lines: list
    seen: int = dataclasses.field(default=0, compare=False)


def compared(ours, theirs, equality="python"):
    return Comparison(encode(ours), encode(theirs), Equality(equality))


def wrong_at(*places):
    return [row | {"amount": -1} if row["id"] in places else row for row in ROWS]


def frame(**columns):
    """As the worker encodes one, so that no library is needed."""
    pairs = [[name, encode(cells) | {"dtype": type(cells[0]).__name__}] for name, cells in columns.items()]
    shape = [len(pairs[0][1]["items"]), len(pairs)]
    return {"type": "DataFrame", "table": "frame", "shape": shape, "pairs": pairs}


def test_a_lost_record_does_not_make_the_later_ones_differ():
    assert compared(wrong_at(150)[1:], ROWS).difference.splitlines() == [
        "2 of 200 items differ (actual has 199, expected has 200)",
        "[0]: only in expected: {'id': 0, 'name': 'shop 0', 'amount': 0.0}",
        "[149]['amount'] (id=150): actual -1, expected 225.0",
    ]


def test_a_column_that_is_wrong_throughout_does_not_hide_a_lost_record():
    difference = compared(wrong_at(*range(200))[:-1], ROWS).difference
    assert "['amount'] 199" in difference and "[199]: only in expected" in difference


@pytest.mark.parametrize(
    ("ours", "theirs", "said"),
    [
        (TEXT.replace("entry 250", "entry  250"), TEXT, "line 251: only spacing differs"),
        (TEXT.replace("\n", "\r\n").encode(), TEXT.encode(), "line 1: only the line ending differs"),
        (json.dumps(wrong_at(150)), json.dumps(ROWS), '"amount": -1}'),
        ("cafe\u0301", "caf\u00e9", "U+0065 against U+00E9"),
        ({"a": {"b": ROWS, "n": 1}}, {"a": {"b": ROWS, "n": 2}}, "['a']['n']: actual 1, expected 2"),
        (Order(wrong_at(7)), Order(ROWS), "lines[7]['amount'] (id=7)"),
        (ROWS[1:] + ROWS[:1], ROWS, "[199]: in actual, but at [0] in expected"),
        (set(range(99)), set(range(100)), "only in expected: 99"),
        (tuple(ROWS), ROWS, "type: actual tuple, expected list"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_the_place_is_named(ours, theirs, said):
    assert said in compared(ours, theirs).difference


def test_what_the_comparison_overlooks_is_no_difference():
    ours, theirs = [Order(ROWS, 1), 5, 1.0000001, 7], [Order(ROWS, 2), mock.ANY, pytest.approx(1), 8]
    assert compared(ours, theirs).difference == "1 of 4 items differs\n[3]: actual 7, expected 8"


def test_a_lost_item_is_found_where_values_repeat():
    digits = random.Random(0).choices(range(10), k=3000)
    assert compared(digits[:5] + digits[6:-1], digits).difference.startswith("2 of 3,000 items differ")


def test_short_values_speak_for_themselves():
    comparison = compared([1, 2], [1, 3])
    assert (comparison.difference, comparison.distance) == ("", 0.5)


def test_each_mended_row_brings_a_result_nearer():
    steps = [None, ROWS[:50], wrong_at(*range(200)), wrong_at(*range(199)), wrong_at(3, 4), wrong_at(3)]
    distances = [compared(step, ROWS).distance for step in steps]
    assert distances[0] == 1 and all(far > near > 0 for far, near in pairwise(distances))


JSON = st.recursive(
    st.sampled_from([None, True, 0, 1, 1.0, 2.5, "", "a", "a b\n", "a\nb", "x" * 300]),
    lambda inner: st.lists(inner, max_size=6) | st.dictionaries(st.sampled_from("abc"), inner),
    max_leaves=15,
)


@settings(max_examples=60, deadline=None, database=None, derandomize=True)
@given(JSON, JSON, st.sampled_from(["plain", "strict", "python"]))
def test_a_difference_is_found_exactly_when_the_case_fails(ours, theirs, equality):
    comparison = compared(ours, theirs, equality)
    by_judge = matches(comparison.ours, comparison.theirs, equality == "strict", 0)
    is_equal = ours == theirs if equality == "python" else by_judge
    assert comparison.distance is None if is_equal else 0 < comparison.distance <= 1
    assert len(comparison.difference) <= LONGEST_DIFFERENCE


@pytest.mark.parametrize(
    ("expected", "is_met"),
    [
        ([{"id": 1, "amount": 2.5}, {"amount": None, "id": 2}], True),
        ([{"id": 1, "amount": 2.5}, {"id": 2}], True),
        ([[1, 2.5], [2, None]], True),
        ({"id": [1, 2], "amount": [2.5, None]}, True),
        ([{"id": 1}, {"id": 2}], False),
        ([{"id": 2}, {"id": 1, "amount": 2.5}], False),
        ([], False),
    ],
)
def test_records_compare_with_a_frame(expected, is_met):
    orders = frame(id=[1, 2], amount=[2.5, float("nan")])
    assert matches(orders, encode(expected), False, 0) == is_met
    assert (Comparison(orders, encode(expected), Equality("plain")).distance is None) == is_met


def test_frames_differ_in_dtypes_columns_and_cells():
    ours, theirs = frame(id=[1.0, 2.0], sum=[5, 6]), frame(id=[1, 2], sum=[5, 7], tax=[0, 0])
    assert Comparison(ours, theirs, Equality("python")).difference.splitlines()[1:] == [
        "dtype of id: actual float, expected int",
        "column tax: only in expected: [0, 0]",
        "row 1, sum (id=2.0): actual 6, expected 7",
    ]


def test_a_brief_text_is_bounded_and_harmless():
    class Account:
        def __init__(self):
            self.owner, self._pin = "Ada", 1234

    class Broken:
        def __repr__(self):
            raise ValueError

    numbers, ring = iter([1, 2]), []
    ring.append(ring)
    assert brief(ROWS, 70) == "[{'id': 0, 'name': 'shop 0', 'amount': 0.0}, {'id': 1,... (length 200)"
    assert [brief(value, 40) for value in (Account(), Broken())] == ["Account(owner='Ada')", "<Broken>"]
    assert all(len(brief(value, limit)) <= limit for value in (TEXT, ring, numbers) for limit in (2, 30))
    assert list(numbers) == [1, 2]


@pytest.mark.slow
def test_assertions_are_read(project):
    tests = """
        import unittest
        from counting import numbers

        def test_operator():
            assert numbers() == list(range(100))

        class TestOld(unittest.TestCase):
            def test_equal(self): self.assertEqual(numbers(), list(range(100)))
            def test_count(self): self.assertCountEqual(numbers()[::-1], range(100))

        def test_too_large():
            assert "a line\\n" * 300_000 == str(numbers())

        def test_crash():
            assert numbers()[100] == 1
    """
    source = "def numbers():\n    return list(range(99))\n"
    project.write({"counting.py": source, "test_it.py": tests, "task.yaml": "tests: [test_it.py]\n"})
    outcomes = project.judge().original.outcomes
    assert [outcome.distance for outcome in outcomes] == [0.01] * 3 + [None] * 2
    assert all(outcome.difference.endswith("only in right: 99") for outcome in outcomes[:3])


def test_a_script_is_compared_on_all_its_outputs(project):
    case = {"stdout": TEXT, "output_files": {"out.txt": "total\n"}}
    script = "for n in range(299):\n    print(f'entry {n} of the report')\n"
    project.write({"report.py": script, "task.yaml": json.dumps({"target": "report.py", "cases": [case]})})
    [outcome] = project.judge().original.outcomes
    assert outcome.difference.splitlines() == [
        "stdout: 1 of 300 lines differs (actual has 299, expected has 300)",
        "stdout line 300: only in expected: 'entry 299 of the report\\n'",
        "file out.txt: only in expected: 'total\\n'",
    ]


@pytest.mark.slow
def test_every_view_shows_the_difference(project, metafix):
    # No small edit gives this, so the run ends with the failure still there.
    task = {"target": "counting.py::numbers", "cases": [{"input": 99, "expected": [*range(99), 1234]}]}
    source = "def numbers(n):\n    return list(range(n))\n"
    project.write({"counting.py": source, "task.yaml": json.dumps(task)})
    said = "[99]: only in expected: 1234"
    checked = metafix("check", "task.yaml", "--json")
    files = ("--junit", "junit.xml", "--markdown", "summary.md", "--html", "run.html")
    ran = metafix("run", "task.yaml", "--no-model", "--search-seconds", 0.001, "--json", *files)
    for done in (checked, ran):
        assert said in done.results["task.yaml"]["failures"][0]["difference"]
    for text in (metafix("check", "task.yaml").out, metafix("show").out, *map(project.read, files[1::2])):
        assert said in text


@pytest.mark.parametrize(
    ("library", "assertion", "said"),
    [
        ("numpy", "testing.assert_allclose(numpy.array([1e-9, 1]) + 1, [1, 3])", "[1]: left 2.0, right 3"),
        ("pandas", "testing.assert_frame_equal(*map(pandas.DataFrame, SIDES))", "row 1, n: left 2, right 3"),
        ("polars", "testing.assert_frame_equal(*map(polars.DataFrame, SIDES))", "row 1, n: left 2, right 3"),
    ],
)
@pytest.mark.slow
def test_the_helpers_of_libraries_are_read(library, assertion, said, project):
    pytest.importorskip(library)
    tests = f"""
        import {library}.testing, sides
        SIDES = sides.SIDES
        def test_it(): {library}.{assertion}
    """
    source = "SIDES = {'n': [1, 2]}, {'n': [1, 3]}\n"
    project.write({"sides.py": source, "test_it.py": tests, "task.yaml": "tests: [test_it.py]\n"})
    assert project.judge().original.outcomes[0].difference.endswith(said)
