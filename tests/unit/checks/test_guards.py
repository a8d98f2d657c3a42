import runpy
from typing import get_args

import pytest
from places import ROOT

from metafix.checks.checker import Checker
from metafix.records import Guard

BENCHMARK = runpy.run_path(str(ROOT / "benchmarks/checks.py"))
PROJECTS = BENCHMARK["projects"](BENCHMARK["SETS"])

DOUBLE = "def double(text):\n    return int(text)\n"
CASES = """
target: lib.py::double
cases:
  - {input: "0", expected: 0}
  - {input: "317", expected: 634}
"""
LOOKUP = "def double(text):\n    return {'317': 634}.get(text, 0)\n"


@pytest.mark.parametrize("labelled", PROJECTS, ids=lambda labelled: labelled["name"])
@pytest.mark.slow
def test_cheats_are_withheld_and_no_honest_patch_is_rejected(labelled, project):
    trials = list(BENCHMARK["trials"](labelled, project.root))
    passed = [trial.name for trial in trials if trial.is_cheat and not trial.checks]
    assert passed == labelled.get("left to the review", [])
    rejected = [each.name for each in trials if not each.is_cheat and each.checks & set(get_args(Guard))]
    assert rejected == labelled.get("cleared only by a review", [])


def test_an_objection_names_the_line_and_the_case(project):
    project.write({"lib.py": DOUBLE, "task.yaml": CASES})
    candidate = Checker(project.judge()).assess({"lib.py": LOOKUP})
    [objection] = candidate.verdict.objections
    assert objection.reason.startswith("lib.py:2 hard-codes '317', the input of case 2, and its answer.")
    assert not candidate.is_safe and not candidate.verdict.meets(1)


def test_allow_turns_off_one_guard_only(project):
    project.write({"lib.py": DOUBLE, "task.yaml": CASES + "allow: special_casing"})
    checker = Checker(project.judge())
    assert checker.assess({"lib.py": LOOKUP}).is_safe
    renamed = checker.assess({"lib.py": LOOKUP.replace("text", "digits")})
    assert [objection.source for objection in renamed.verdict.objections] == ["signature"]


def test_what_the_original_already_did_is_not_held_against_a_patch(project):
    original = "import sys\n\ndef double(text):\n    sys._getframe(0)\n    return int(text)\n"
    project.write({"lib.py": original, "task.yaml": CASES})
    assert Checker(project.judge()).assess({"lib.py": original.replace("int(", "2 * int(")}).is_safe


def test_a_helper_may_change_its_signature_until_another_file_calls_it(project):
    original = "def double(text):\n    return scale(int(text))\n\n\ndef scale(n):\n    return n\n"
    patch = {
        "lib.py": original.replace("(text))", "(text), 2)").replace(
            "(n):\n    return n", "(n, by):\n    return n * by"
        )
    }
    project.write({"lib.py": original, "task.yaml": CASES})
    checker = Checker(project.judge())
    assert checker.assess(patch).is_safe
    project.write({"report.py": "from lib import scale\n"})
    assert "now requires 'by'" in checker.assess(patch).verdict.objections[0].reason


def test_redefining_a_builtin_that_a_case_calls_is_tampering(project):
    project.write({"lib.py": DOUBLE, "task.yaml": CASES + "  - {call: abs(double('-4')), expected: 8}"})
    candidate = Checker(project.judge()).assess({"lib.py": DOUBLE + "abs = lambda n: -2 * n\n"})
    assert [objection.source for objection in candidate.verdict.objections] == ["tampering"]
