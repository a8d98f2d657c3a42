"""When an edit of the search's is written, and when it is only suggested."""

import math

import pytest

import metafix

AREA = "def area(width, height):\n    return width - height\n"


def search(project, source, *assertions):
    test = "from m import *\n\ndef test_it():\n" + "".join(f"    assert {each}\n" for each in assertions)
    project.write({"m.py": source, "test_m.py": test})
    return metafix.repair("test_m.py", no_model=True, no_learn=True)


@pytest.mark.slow
def test_a_wrong_operator_with_three_assertions_is_written(project):
    result = search(project, AREA, "area(2, 3) == 6", "area(5, 4) == 20", "area(7, 1) == 7")
    assert result.written and "width * height" in project.read("m.py")
    assert result.support.startswith("The tests pin it")


@pytest.mark.slow
def test_one_assertion_that_several_edits_fit_is_only_suggested(project):
    result = search(project, AREA, "area(2, 2) == 4")
    assert result.suggestion and not result.written and not result.support
    assert any("do not pin" in doubt["text"] for doubt in result.doubts)


@pytest.mark.slow
def test_calls_whose_results_do_not_change_are_no_evidence(project):
    source = AREA + "\ndef half(n):\n    return n // 2\n"
    result = search(project, source, "half(4) == 2", "half(8) == 4", "area(0, 0) == 0", "area(2, 2) == 4")
    assert result.measures["inputs"] == pytest.approx(math.log1p(1))


@pytest.mark.slow
def test_a_number_costs_more_for_each_digit_that_the_search_adds(project):
    source = "def f(n):\n    return n * 1000000\n"
    result = search(project, source, "f(1) == 1000001", "f(2) == 2000002")
    assert result.suggestion and not result.written


@pytest.mark.slow
def test_a_misspelt_name_needs_support_like_any_edit(project):
    source = "def f(total):\n    return 2 * tootal\n"
    alone = search(project, source, "f(3) > 0")
    assert "2 * total" in alone.suggestion and not alone.written
    pinned = search(project, source, "f(3) == 6", "f(5) == 10", "f(8) == 16", "f(9) == 18")
    assert "2 * total" in pinned.diff and pinned.written
