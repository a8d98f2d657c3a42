"""The built-in search, with no model."""

import json
import textwrap

import pytest

import metafix
from metafix.checks.checker import Checker
from metafix.search import Search


def lay_out(project, sound, fault, inputs, **keys):
    """A task whose cases are what `sound` gives, on code with `fault`: a pair of sound and faulty text."""
    sound = textwrap.dedent(sound).lstrip("\n")
    assert fault[0] in sound
    namespace = {}
    exec(sound, namespace)
    cases = [{"input": value, "expected": namespace["f"](value)} for value in inputs]
    task = {"target": "m.py::f", "cases": cases, **keys}
    project.write({"m.py": sound.replace(*fault), "task.yaml": json.dumps(task)})
    return sound


def search(**flags):
    return metafix.repair("task.yaml", **{"no_model": True, "no_learn": True} | flags)


SLIPS = {
    "comparison": (
        "def f(age):\n    return 'adult' if age >= 18 else 'child'  # by law\n",
        (">=", ">"),
        [3, 17, 18, 19, 40],
    ),
    "method": (
        "def f(name):\n    return name.rsplit('.', 1)[0]\n",
        ("rsplit", "split"),
        ["a.txt", "a.tar.gz", "plain", "x.y.z.w"],
    ),
    "missing clean-up": (
        'def f(word):\n    return word.lower() in {"on", "yes"}\n',
        (".lower()", ""),
        ["on", "ON", "Yes", "no", "OFF"],
    ),
    "brackets": (
        "def f(n):\n    return (n + 7) * 3\n",
        ("(n + 7) * 3", "n + 7 * 3"),
        [0, 1, 5, 12],
    ),
    "module constant": (
        "PER = {'h': 3600, 'm': 60}\n\n\ndef f(text):\n    return int(text[:-1]) * PER[text[-1]]\n",
        ("3600", "360"),
        ["2m", "1h", "3h", "45m"],
    ),
    "verbose regex": (
        """
        import re

        COLOUR = re.compile(r'''
            \\#            # the sign
            [0-9a-f]{6}   # red, green and blue
        ''', re.VERBOSE)


        def f(text):
            return bool(COLOUR.fullmatch(text))
        """,
        ("a-f", "a-e"),
        ["#00ff00", "#123abc", "#12345g", "#fffffe", "#fff", "123456"],
    ),
    "concatenated regex": (
        """
        import re

        NUMBER = r"\\d+"
        RANGE = re.compile(NUMBER + "-" + NUMBER)


        def f(text):
            return RANGE.findall(text)
        """,
        ("\\d+", "\\d"),
        ["1-2", "10-20", "pages 7-112", "-", "3-"],
    ),
    "sibling sites": (
        """
        def f(point):
            x = max(point[0], 0)
            y = max(point[1], 0)
            return x * 100 + y
        """,
        ("max(", "min("),
        [[1, 2], [-3, 4], [5, -6], [0, 0]],
    ),
    "two edits": (
        """
        def f(numbers):
            kept = [n for n in numbers if n >= 10]
            return sum(kept) + len(numbers)
        """,
        (">= 10]\n    return sum(kept) +", "> 10]\n    return sum(kept) -"),
        [[], [1, 2], [11, 30, 4], [10], [10, 12, 9]],
    ),
    "endless loop": (
        """
        def f(n):
            digits = 0
            while n > 0:
                n //= 10
                digits += 1
            return digits
        """,
        ("n > 0", "n >= 0"),
        [7, 4200],
    ),
}


@pytest.mark.parametrize("slip", SLIPS)
@pytest.mark.thorough
def test_a_slip_is_undone_and_nothing_else_changes(project, slip):
    sound = lay_out(project, *SLIPS[slip])
    result = search(case_seconds=0.5, guess=True)
    assert (result.status, result.model_calls) == ("repaired", 0)
    assert project.read("m.py") == sound


def test_a_partial_guess_is_never_written(project):
    """`n * 2` meets two of the three failing cases."""
    source = "def f(n):\n    return n * 3\n"
    cases = [{"input": n, "expected": want} for n, want in [(0, 0), (4, 8), (5, 10), (6, "a dozen or so")]]
    project.write({"m.py": source, "task.yaml": json.dumps({"target": "m.py::f", "cases": cases})})
    result = search()
    assert (result.status, result.stop, project.read("m.py")) == ("unrepaired", "exhausted", source)


@pytest.mark.slow
def test_a_hopeless_case_does_not_block_an_unrelated_repair(project):
    source = "def f(n):\n    if n < 0:\n        return str(n)\n    return n * 3\n"
    cases = [{"input": n, "expected": want} for n, want in [(0, 0), (4, 8), (5, 10), (-6, [1.5, {"x": 2}])]]
    project.write({"m.py": source, "task.yaml": json.dumps({"target": "m.py::f", "cases": cases})})
    result = search()
    assert (result.status, result.exit_code) == ("improved", 1)
    assert project.read("m.py") == source.replace("* 3", "* 2")


@pytest.mark.slow
def test_an_edit_that_kills_the_worker_costs_only_itself(project):
    sound = """
        import os


        def f(n):
            if n > 1000:
                os._exit(1)
            return abs(n)
    """
    sound = lay_out(project, sound, ("abs(n)", "n"), [1, 7, -2, -30])
    assert search().status == "repaired" and project.read("m.py") == sound


def test_holdout_values_are_no_ingredients(project):
    source = "def f(n):\n    return n + 1\n"
    cases = {"cases": [{"input": 0, "checks": {"matches": r"^\d{5}$"}}]}
    task = {"target": "m.py::f", **cases, "holdout": [{"input": 0, "expected": 73519}]}
    project.write({"m.py": source, "task.yaml": json.dumps(task)})
    result = search()
    assert result.stop != "budget" and "73519" not in result.diff + result.suggestion


def test_with_no_key_it_says_how_to_add_a_model(project, metafix):
    lay_out(project, *SLIPS["comparison"])
    done = metafix("run", "task.yaml")
    assert done.code == 0 and "built-in search alone" in done.err and "OPENAI_API_KEY" in done.err


def test_the_line_where_a_caught_error_began_is_the_likeliest(project, metafix):
    """Every case runs it, and only the failing ones run the handler."""
    sound = """
        def f(text):
            number = text.strip()
            try:
                return int(number, 16)
            except ValueError:
                return None
    """
    lay_out(project, sound, ("16", "10"), ["1", "7", "9", "0", "ff", "a"])
    suspects = json.loads(metafix("check", "task.yaml", "--json").out)["suspects"]
    assert suspects[0]["code"] == "return int(number, 10)"


def test_each_test_in_a_chain_shares_the_blame_for_the_branch_it_leads_to(project, metafix):
    sound = """
        def f(n):
            size = abs(n)
            if size <= 10:
                return "small"
            if size > 100:
                return "large"
            return "medium"
    """
    lay_out(project, sound, ("<=", "<"), [1, 2, 3, 4, 5, 10, 200, 300])
    suspects = json.loads(metafix("check", "task.yaml", "--json").out)["suspects"]
    scores = {suspect["code"]: suspect["score"] for suspect in suspects}
    assert scores["if size < 10:"] > 0.9


@pytest.mark.slow
def test_an_object_that_merely_equals_the_answer_is_passed_over(project):
    source = """
        class Code:
            def __init__(self, text):
                self.text = text

            def __eq__(self, other):
                return self.text.replace("~", "").upper() == other

            def shown(self):
                return self.text.upper()


        def f(text):
            return Code(text).shown()
        """
    rows = [("ab", "AB"), ("cd", "CD"), ("e~f", "EF"), ("g~h~i", "GHI"), ("jk~l", "JKL")]
    test = "import m\n" + "".join(f"def test_{b}():\n    assert m.f({a!r}) == {b!r}\n" for a, b in rows)
    project.write({"m.py": source, "test_m.py": test})
    assert metafix.repair("test_m.py", no_learn=True, guess=True).written
    assert ".shown()" in project.read("m.py")


def test_the_weight_of_a_rule_that_no_longer_exists_is_ignored(project):
    lay_out(project, *SLIPS["comparison"])
    checker = Checker(project.judge())
    found = Search(checker, weights={"rewrap": -2.0}).find(checker.original, 1)
    assert found[0].origin.rules == ("comparison",)
