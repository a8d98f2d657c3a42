import ast
import sys

import pytest

from metafix.checks.checker import Checker
from metafix.checks.derive import derive
from metafix.errors import SetupError
from metafix.judge.consistency import refuse_contradictions
from metafix.loop.expectations import as_yaml
from metafix.records import BY_MODEL
from metafix.source.workspace import Workspace, merge
from metafix.worker.messages import CallExpr

ORIGINAL = '''\
"""Lengths."""

UNITS = {'m': 1, 'km': 100}


def metres(text):
    """Read a length such as '3 km'."""
    # The space is required.
    amount, unit = text.split(' ')
    return int(amount) * UNITS[unit]  # no fractions


def label(unit):
    return unit.upper()
'''
TASK = """
target: lib.py::metres
cases:
  - {input: 5 m, expected: 5}
  - {input: 20 m, expected: 20}
  - {input: 3 km, expected: 3000}
holdout:
  - {input: 4 km, expected: 4000}
"""
FIXED = ORIGINAL.replace("100}", "1000}")


def checker_for(project, task=TASK, source=ORIGINAL, **flags):
    return Checker(project.write({"lib.py": source, "task.yaml": task}).judge(**flags))


def test_derived_inputs_keep_their_types_and_are_new():
    sources = ["f([1, 4, 9], 'é 12', flag=True)", "f([2, 3], 'x 7')", "f([5, 6], 'y 8')"]
    calls = [CallExpr(source, "lib", "lib.py") for source in sources]
    derived = derive(calls, sources, 60)
    assert derived == derive(calls, sources, 60)
    assert len({each.source for each in derived} - set(sources)) == 60
    for each in derived:
        numbers, text = map(ast.literal_eval, ast.parse(each.source, mode="eval").body.args)
        assert numbers == sorted(numbers) and min(numbers) > 0 and isinstance(text, str)


def test_behaviour_tells_a_fix_from_a_patch_that_does_harm(project):
    checker = checker_for(project)
    good = checker.assess({"lib.py": FIXED})
    harmful = checker.assess(
        {
            "lib.py": FIXED.replace(
                "    return int", "    assert len(amount) < 2 or amount < '21'\n    return int"
            )
        }
    )
    assert good.is_safe and harmful.is_safe
    assert good.new_crashes == 0 < harmful.new_crashes
    assert good.drift < harmful.drift
    assert checker.analysis(harmful).crashes[0][2].error.classes[0] == "AssertionError"
    changed = [call.source for call, _, _ in checker.analysis(good).changed]
    assert changed and all("km" in call and "'4 km'" not in call for call in changed)


@pytest.mark.parametrize(
    "result", ["{'n': (n, 1e-9 * n, None)}", "f'{n}: \"#\\n\\x85é'", "bytes([n])", "{n}", "1 / 0", "-1e999"]
)
@pytest.mark.thorough
def test_differences_can_be_pasted_as_cases(project, result):
    task = "target: lib.py::f\ncases:\n  - {input: 1, expected: 1}\n"
    checker = checker_for(project, task, "def f(n):\n    return 0\n")
    patched = f"def f(n):\n    return n if n == 1 else {result}\n"
    pasted = as_yaml(checker.analysis(checker.assess({"lib.py": patched})).changed[:5])
    assert pasted.count("# before: 0") == 5
    verdict = project.write({"lib.py": patched, "task.yaml": task + pasted}).judge().original
    assert (len(verdict.outcomes), verdict.score) == (6, 1)


@pytest.mark.thorough
def test_inputs_are_made_up_with_the_sandbox_off_too(project):
    checker = checker_for(project, no_sandbox=True)
    assert checker.analysis(checker.assess({"lib.py": FIXED})).changed


def test_minimise_leaves_only_the_repair(project):
    checker = checker_for(project)
    rewritten = (
        "import os\n\nUNITS = {'m': 1, 'km': 1000}\n\n\ndef metres(text):\n"
        '    number, unit = text.split(" ")\n'
        "    return int(number) * UNITS[unit]\n\n\ndef label(unit):\n    return unit.lower() + os.sep\n"
    )
    least = checker.minimise(checker.assess({"lib.py": rewritten}, origin=BY_MODEL))
    assert least.changes == {"lib.py": FIXED} and least.origin.is_trusted
    assert checker.minimise(least) is least


def test_minimise_keeps_a_general_fix_general(project):
    source = "def size(a, b):\n    x = a\n\n    y = b\n    return x + y\n"
    task = "target: lib.py::size\ncases:\n  - {args: [-3, 0], expected: 3}\n"
    checker = checker_for(project, task, source)
    # No case needs the second hunk, but inputs like the failing case do.
    general = checker.assess(
        {"lib.py": source.replace("= a", "= abs(a)").replace("= b", "= b * (-1 if a < 0 else 1)")}
    )
    assert checker.minimise(general).changes == general.changes


def test_minimise_keeps_an_import_that_no_case_reaches(project):
    checker = checker_for(project)
    patch = FIXED.replace("\nUNITS", "\nimport sys\n\nUNITS").replace(
        "1000}", "1000, 'x': lambda: sys.maxsize}"
    )
    assert checker.minimise(checker.assess({"lib.py": patch})).changes == {"lib.py": patch}


def test_salvage_keeps_the_hunks_that_help(project):
    checker = checker_for(project)
    child = checker.assess({"lib.py": FIXED.replace("int(amount)", "int(amount[0])")})
    assert not child.is_safe
    assert checker.salvage(checker.original, child) == {"lib.py": FIXED}
    hopeless = checker.assess({"lib.py": ORIGINAL.replace("UNITS[unit]", "1000")})
    assert checker.salvage(checker.original, hopeless) is None


def test_merge_combines_separate_edits_and_refuses_a_conflict(project):
    workspace = Workspace(project.root, [project.write({"lib.py": ORIGINAL}).root / "lib.py"])
    lower = ORIGINAL.replace("upper", "lower")
    assert merge(workspace, {"lib.py": FIXED}, {"lib.py": lower}) == {
        "lib.py": FIXED.replace("upper", "lower")
    }
    assert merge(workspace, {"lib.py": FIXED}, {"lib.py": FIXED}) == {"lib.py": FIXED}
    assert merge(workspace, {"lib.py": FIXED}, {"lib.py": ORIGINAL.replace("100}", "10}")}) is None


def test_confirm_objects_to_a_patch_that_leans_on_the_hash_seed(project):
    checker = checker_for(project)
    good = checker.assess({"lib.py": FIXED})
    assert checker.confirm(good) == good and checker.with_holdout(good).verdict.holdout == (True,)
    lucky = checker.assess(
        {"lib.py": "import sys\n" + ORIGINAL.replace("100}", "1000 + sys.flags.hash_randomization}")}
    )
    confirmed = checker.confirm(lucky)
    assert lucky.is_safe and not confirmed.is_safe
    assert [objection.source for objection in confirmed.verdict.objections] == ["confirmation"]


@pytest.mark.parametrize("rival", ["{call: metres('5 m'), expected: 6}", "{args: [5 m], raises: KeyError}"])
@pytest.mark.thorough
def test_contradictory_cases_are_refused_with_both_places(project, rival):
    with pytest.raises(SetupError, match=r"task.yaml:8: 'holdout 2' .* 'case 1' at task.yaml:3"):
        checker_for(project, f"{TASK}  - {rival}\n")


@pytest.mark.thorough
def test_cases_that_can_both_hold_are_no_contradiction(project):
    more = [
        "{input: 5 m, expected: 5.0}",
        "{input: 1 x, raises: KeyError}",
        "{input: 1 x, raises: LookupError}",
    ]
    assert (
        checker_for(project, TASK + "".join(f"  - {case}\n" for case in more)).original.verdict.holdout[1:]
        == (True,) * 3
    )


@pytest.mark.parametrize(
    ("target", "cases"),
    [
        ("p.txt", "[{input: hi, expected: hello}, {input: hi, checks: {excludes: ell}}]"),
        ("s.py", "[{stdin: a, exit_code: 0}, {stdin: a, exit_code: 1}]"),
    ],
)
def test_prompts_and_scripts_are_checked_without_a_judge(project, target, cases):
    project.write({target: "", "task.yaml": f"target: {target}\ncases: {cases}"})
    with pytest.raises(SetupError, match="same input"):
        refuse_contradictions(project.task())


@pytest.mark.thorough
def test_a_gate_sees_the_candidate_and_leaves_the_project_alone(project, back_end):
    project.write(
        {
            "gate.py": "import lib, os\nopen('made', 'w')\nassert not open('task.yaml').read()\n"
            "assert lib.label('m') == 'M', 'label broke'\n"
        }
    )
    checker = checker_for(project, TASK + "gates: [python -m gate, exit 3]", python=sys.executable)
    assert "`exit 3` fails on the original" in checker.warnings[-1]
    assert checker.assess({"lib.py": FIXED}).is_safe
    [objection] = checker.assess({"lib.py": FIXED.replace("upper", "lower")}).verdict.objections
    assert objection.source == "gate" and objection.reason.endswith("AssertionError: label broke")
    assert project.read("lib.py") == ORIGINAL and not (project.root / "made").exists()


@pytest.mark.parametrize(
    ("gate", "said"), [("ruff check --select F .", "F401"), ("mypy lib.py", "[assignment]")]
)
@pytest.mark.thorough
def test_real_tools_work_as_gates(project, gate, said):
    checker = checker_for(project, f"{TASK}gates: [{gate}]")
    [objection] = checker.assess({"lib.py": FIXED + "import os\nx: int = ''\n"}).verdict.objections
    assert said in objection.reason


def test_a_gate_that_hangs_is_stopped(project):
    checker = checker_for(project, TASK + "gates: [sleep 60]", round_seconds=0.3)
    assert "did not finish within 0.3 s" in checker.warnings[-1]


def test_a_missing_gate_is_a_setup_error(project):
    with pytest.raises(SetupError, match="`no-such-linter` cannot be run"):
        checker_for(project, TASK + "gates: [no-such-linter]")


@pytest.mark.parametrize(("seconds", "is_crash"), [(0.6, False), (9, True)])
@pytest.mark.slow
def test_an_overrun_on_nearby_inputs_counts_only_if_it_outlasts_the_long_limit(project, seconds, is_crash):
    task = "target: m.py::f\ncases: [{input: 4, expected: 4}, {input: 50, expected: 0}]"
    project.write({"m.py": "def f(n):\n    return n\n", "task.yaml": task})
    patch = (
        "import time\ndef f(n):\n"
        f"    while n == 5 and time.process_time() < {seconds}:\n        pass\n"
        "    return n % 50\n"
    )
    checker = Checker(project.judge())
    assert bool(checker.analysis(checker.assess({"m.py": patch})).crashes) == is_crash
