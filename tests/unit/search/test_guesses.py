"""Patches that the project's history, or an error, spells out."""

import json
import subprocess
import textwrap

import pytest
from commandline import git

import metafix
from metafix.judge.blame import Cause
from metafix.judge.verdict import Outcome
from metafix.search.errors import from_errors, syntax_fixes
from metafix.search.history import Carrier, is_slip
from metafix.source.diff import file_hunks
from metafix.source.history import Change
from metafix.source.workspace import Workspace
from metafix.worker.messages import Frame, MissingName, RaisedError

MONEY = "def parse(text):\n    return int(text.strip())\n"
RENAMED = MONEY.replace("parse", "read")
CLASS = (
    "class Row:\n    def __init__(self):\n        self.total = 0\n\n    def dump(self):\n        return [1]\n"
)
FEE = "def fee(weight, zone):\n    return weight * zone\n"

# The files that a change made, before and after; then another file, as it is and as it should be.
CARRIED = {
    "renamed function": (
        {"p/money.py": (MONEY, RENAMED)},
        "from .money import parse\n\n__all__ = ['parse']\nx = parse('1')\ndef f(parse):\n    return parse\n",
        "from .money import read\n\n__all__ = ['read']\nx = read('1')\ndef f(parse):\n    return parse\n",
    ),
    "through its module": (
        {"p/money.py": (MONEY, RENAMED)},
        "import ast\nfrom p import money\n\nx = money.parse(ast.parse(''))\n",
        "import ast\nfrom p import money\n\nx = money.read(ast.parse(''))\n",
    ),
    "moved function": (
        {"p/money.py": (MONEY + "A = 1\n", "A = 1\n"), "p/text.py": ("", MONEY)},
        "from p.money import A, parse as number\n",
        "from p.money import A\nfrom p.text import parse as number\n",
    ),
    "moved, and used through its module": (
        {"p/money.py": (MONEY + "A = 1\n", "A = 1\n"), "p/text.py": ("", MONEY)},
        "from . import money\n\nx = money.parse('1')\n",
        "from . import text\n\nx = text.parse('1')\n",
    ),
    "method and field": (
        {"p/money.py": (CLASS, CLASS.replace("dump", "rows").replace("total", "amount"))},
        "import json\n\n\ndef f(row):\n    json.dump(row.dump(), row.total)\n",
        "import json\n\n\ndef f(row):\n    json.dump(row.rows(), row.amount)\n",
    ),
    "reordered parameters": (
        {"p/money.py": (FEE, FEE.replace("weight, zone", "zone, weight"))},
        "x = fee(1, 2)\ny = fee(weight=1, zone=2)\n",
        "x = fee(2, 1)\ny = fee(weight=1, zone=2)\n",
    ),
    "renamed and keyword-only parameters": (
        {"p/money.py": (FEE, FEE.replace("zone", "area").replace(", ", ", *, "))},
        "x = fee(1, 2)\ny = fee(1, zone=2)\n",
        "x = fee(1, area=2)\ny = fee(1, area=2)\n",
    ),
    "dropped parameter": (
        {"p/money.py": (FEE, "def fee(weight):\n    return weight\n")},
        "x = fee(1, 2)\n",
        "x = fee(1)\n",
    ),
    "new parameter": (
        {"p/money.py": (FEE, "def fee(weight, zone, unit):\n    return weight * zone * {'kg': 1}[unit]\n")},
        "def f(unit):\n    return fee(1, 2, )\n\n\nx = fee(1, 2)\n",
        'def f(unit):\n    return fee(1, 2, unit, )\n\n\nx = fee(1, 2, "kg")\n',
    ),
    "renamed key": (
        {"p/money.py": ("ROW = {'amt': 1}\n", "ROW = {'amount': 1}\n")},
        "x = ROW['amt']\n",
        "x = ROW['amount']\n",
    ),
}


def carried(change, texts):
    texts = {"p/__init__.py": "", **{path: after for path, (_, after) in change.files.items()}, **texts}
    return next(Carrier(change).guesses(texts)).applied_to(texts)


@pytest.mark.parametrize("name", CARRIED)
def test_a_change_is_carried_to_its_uses(name):
    files, left, finished = CARRIED[name]
    assert carried(Change("", "", files), {"p/use.py": left})["p/use.py"] == finished


def test_a_new_name_is_followed_through_the_modules_that_pass_it_on():
    texts = {"p/__init__.py": "from .money import parse\n", "app.py": "import p\n\np.parse('1')\n"}
    assert "p.read(" in carried(Change("", "", {"p/money.py": (MONEY, RENAMED)}), texts)["app.py"]


def test_a_moved_module_is_imported_from_its_new_place():
    change = Change("", "", {"p/io/cash.py": (MONEY, MONEY)}, {"p/io/cash.py": "p/money.py"})
    left = "import p.money\nfrom . import money\nfrom .money import parse\n\nx = money.parse, p.money.parse\n"
    finished = "import p.io.cash\nfrom .io import cash\nfrom .io.cash import parse\n"
    finished += "\nx = cash.parse, p.io.cash.parse\n"
    assert carried(change, {"p/use.py": left})["p/use.py"] == finished


BODY = """\
RATE = 20


def fee(weight):
    if weight >= 10:
        return 'heavy'
    return weight * RATE
"""


@pytest.mark.parametrize(
    "old, new, subject, is_evident",
    [
        (">=", ">", "Update the sources", True),
        (">=", ">", "", True),
        (">=", ">", "Charge the fee at ten kilos too", False),
        (">= 10:", "> 10:  # by law", "", False),
        ("10", "25", "", False),
        ("20", "21", "", False),
        (">= 10", ">= 11", "Tidy up", True),
        (">= 10", ">= 11", "Tidy up, and start at 11", False),
        ("heavy", "large", "", False),
    ],
)
def test_only_a_small_change_that_nothing_speaks_of_is_a_slip(project, old, new, subject, is_evident):
    after = BODY.replace(old, new)
    workspace = Workspace(project.write({"m.py": after}).root, [project.root / "m.py"])
    cause = Cause(Change("abc", subject, {"m.py": (BODY, after)}), tuple(file_hunks("m.py", after, BODY)))
    assert is_slip(workspace, cause) == is_evident


def commit(project, subject, files):
    project.write(files)
    user = ["-c", "user.name=t", "-c", "user.email=t@invalid", "-c", "commit.gpgsign=false"]
    for command in (["init"], ["add", "-A"], ["commit", "-m", subject]):
        subprocess.run(["git", *user, *command], cwd=project.root, check=True, capture_output=True)


def task(*cases, target="m.py::f", **keys):
    return json.dumps({"target": target, "cases": [{"input": a, "expected": b} for a, b in cases], **keys})


def repaired(last_run):
    result = metafix.repair("task.yaml", no_model=True, no_learn=True)
    return result, list(last_run().version(1).origin.rules)


def test_a_renamed_method_is_followed_in_its_own_class_body(project, last_run):
    source = "class A:\n    def parse(self, n):\n        return n\n\n    alias = parse\n\n\nf = A().alias\n"
    commit(project, "Start", {"m.py": source, "task.yaml": task((7, 7))})
    commit(project, "Rename parse", {"m.py": source.replace("def parse", "def read")})
    assert repaired(last_run)[0].written
    assert project.read("m.py") == source.replace("parse", "read")


@pytest.mark.thorough
def test_a_rename_is_finished_at_untested_uses_too_and_its_commit_is_named(project, last_run, metafix):
    uses = "import money\n\n\ndef f(text):\n    return money.parse(text)\n"
    uses += "\n\ndef g():\n    return money.parse('0')\n"
    commit(project, "Start", {"money.py": MONEY, "m.py": uses, "task.yaml": task(("7", 7), edit=["*.py"])})
    commit(project, "Rename parse", {"money.py": RENAMED})
    commit(project, "Say more", {"m.py": uses + "# more\n"})
    shown = metafix("run", "task.yaml", "--no-model", "--no-learn")
    assert project.read("m.py") == uses.replace("parse", "read") + "# more\n"
    assert (
        last_run().result.cause.endswith('"Rename parse", at money.py:1')
        and "broken by" in shown.out + shown.err
    )


@pytest.mark.parametrize("old, new, rule", [("20", "21", "undo"), (">=", ">", "undo_slip")])
def test_the_one_hunk_to_blame_is_undone_under_the_name_of_its_kind(project, last_run, old, new, rule):
    cases = task((10, "heavy"), (11, "heavy"), (2, 40), (9, 180), target="m.py::fee")
    commit(project, "Start", {"m.py": BODY + "\n\nA = 1\n", "task.yaml": cases})
    project.write({"m.py": BODY.replace(old, new) + "\n\nA = 2\n"})
    result, rules = repaired(last_run)
    assert result.cause.startswith("the uncommitted changes, at m.py:") and rules == [rule]
    assert last_run().version(1).after["m.py"].decode() == BODY + "\n\nA = 2\n"


@pytest.mark.slow
def test_one_error_after_another_is_mended(project, last_run):
    sound = """
        import csv
        import math
        from collections.abc import Mapping


        def f(text):
            [row] = csv.DictReader(text.splitlines(), delimiter=";")
            if isinstance(row, Mapping):
                return math.floor(float(row["Unit price"]))
    """
    faulty = sound = textwrap.dedent(sound).lstrip()
    for pair in [
        (".abc", ""),
        ("Mapping):", "Mapping)"),
        ("splitlines", "split_lines"),
        ("Unit price", "Price"),
    ]:
        faulty = faulty.replace(*pair)
    faulty = faulty.replace("delimiter", "delimeter").replace("import math\n", "")
    project.write({"m.py": faulty, "task.yaml": task(("Name;Unit price\nx;2.5", 2), ("Unit price\n7", 7))})
    _, rules = repaired(last_run)
    assert set(rules) == {"syntax", "removal", "near-name", "import"}
    assert last_run().version(1).after["m.py"].decode() == sound


@pytest.mark.slow
def test_a_rule_edits_what_a_guess_has_left(project, last_run):
    source = "def f(n):\n    if n < 0:\n        return math.floor(n)\n    return n - 1\n"
    cases = task((-1.5, -2), (-3.2, -4), (-7, -7), (1, 2), (4, 5), (9, 10))
    project.write({"m.py": source, "task.yaml": cases})
    assert set(repaired(last_run)[1]) == {"import", "arithmetic"}


@pytest.mark.parametrize(
    "missing, left, mended",
    [
        (
            MissingName("module", "pipes"),
            "import pipes\n\nx = pipes.quote\n",
            "import shlex\n\nx = shlex.quote\n",
        ),
        (
            MissingName("global", "gcd", [], "fractions"),
            "from fractions import gcd\n",
            "from math import gcd\n",
        ),
        (MissingName("attribute", "isAlive"), "x = t.isAlive()\n", "x = t.is_alive()\n"),
        (MissingName("module", "jsno"), "import jsno\n\nx = jsno.loads\n", "import json\n\nx = json.loads\n"),
        (MissingName("module", "p.mony"), "from .mony import parse\n", "from .money import parse\n"),
        (
            MissingName("global", "parse", [], "p.old"),
            "from p.old import parse\n",
            "from p.money import parse\n",
        ),
        (MissingName("variable", "parse"), "x = parse\n", "from p.money import parse\n\nx = parse\n"),
        (MissingName("variable", "totl", [("total", 0.9)]), "x = totl + totl\n", "x = total + total\n"),
    ],
)
def test_what_an_error_misses_is_supplied(missing, left, mended):
    texts = {"p/__init__.py": "", "p/money.py": MONEY, "p/use.py": left}
    outcome = Outcome("", 0, error=RaisedError([], "", missing=missing), frames=(Frame("p/use.py", 1, ""),))
    assert (
        min(from_errors(texts, [outcome], {}), key=lambda edit: edit.cost).applied_to({})["p/use.py"]
        == mended
    )


@pytest.mark.parametrize(
    "sound, faults",
    [
        ("def f(x):  # why\n    for y in x:\n        pass\n", [("):", ")"), ("x:", "x")]),
        ("x = max(1, len(y))\nz = 2\n", [("))", ")")]),
        ("if f(x):\n    pass\n", [("):", ":")]),
        ("x = [\n    1,\n    2,\n]\ny = 3\n", [("]\n", "")]),
        ("x = f(1)\n", [(")", "))")]),
        ("if x == 1:\n    y = f('a')\n", [("==", "="), ("a'", "a")]),
    ],
)
def test_a_small_fault_of_syntax_is_mended(sound, faults):
    faulty = sound
    for pair in faults:
        faulty = faulty.replace(*pair)
    assert sound in dict(syntax_fixes(faulty))


@pytest.mark.parametrize("is_module", [False, True])
@pytest.mark.slow
def test_a_rename_that_the_tests_followed_is_named_and_finished(project, is_module):
    use = "from . import money\n\n\ndef total(text):\n    return money.parse(text)\n"
    test = "from p import total\nfrom p.money import parse\ndef test_it():\n    assert total('1')\n"
    project.write({"p/__init__.py": use, "p/money.py": MONEY, "test_p.py": test})
    git("init")
    git("add", ".")
    git("commit", "-m", "Start")
    old, new = ("money", "amounts") if is_module else ("parse", "read")
    git("mv", "p/money.py", "p/amounts.py") if is_module else project.write({"p/money.py": RENAMED})
    project.write({"test_p.py": test.replace(old, new)})
    git("commit", "-am", "Rename it")
    result = metafix.repair("test_p.py", no_learn=True)
    assert "Rename it" in result.cause and project.read("p/__init__.py") == use.replace(old, new)


@pytest.mark.thorough
def test_a_guess_is_not_dropped_for_a_test_that_passes_only_after_others(project):
    tests = "import m\nseen = []\ndef test_f():\n    assert m.f(2.5) == 2\n"
    for n in range(20):
        tests += f"def test_{n}():\n    seen.append(0)\n    assert len(seen) == {n + 1}\n"
    project.write({"m.py": "def f(n):\n    return math.floor(n)\n", "test_m.py": tests})
    result = metafix.repair("test_m.py", no_model=True, no_learn=True)
    assert "+import math" in result.diff + result.suggestion
