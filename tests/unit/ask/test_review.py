import pytest
from scripted import code

FEE = "def fee(total):\n    return 5\n"
TASK = "target: fees.py::fee\ncases: [{input: 40, expected: 5}, {input: 50, expected: 0}]\n"
GUESS = "def fee(total):\n    return 0 if total > 44 else 5\n"
SPECIAL = "def fee(total):\n    return 0 if total == 50 else 5\n"


@pytest.fixture
def fees(project, model, monkeypatch):
    monkeypatch.delenv("METAFIX_REVIEW")
    return project.write({"fees.py": FEE, "task.yaml": TASK})


@pytest.mark.parametrize(("patch", "finding"), [(GUESS, "45 passes too"), (SPECIAL, "hard-codes 50")])
def test_by_default_one_fresh_call_may_clear_the_findings(fees, model, repair, patch, finding):
    model.says(f"My own reasoning.\n{code(patch)}", "FINDING 1: CLEARED, a tariff\nVERDICT: ACCEPT")
    result = repair()
    assert (result.status, result.doubts, result.model_calls) == ("repaired", [], 2)
    assert "A review cleared" in result.support
    assert finding in model.prompts[1] and "fee(50)" in model.prompts[1]
    assert "My own reasoning" not in model.prompts[1]


@pytest.mark.parametrize(
    ("reply", "flags"),
    [
        ("Looks fine.", {}),
        ("FINDING 1: UPHELD\nVERDICT: ACCEPT", {}),
        ("VERDICT: ACCEPT", {"calls": 1}),
        ("VERDICT: ACCEPT", {"no_review": True}),
    ],
)
@pytest.mark.thorough
def test_findings_stand_unless_a_review_clears_them(fees, model, repair, reply, flags):
    model.says(code(GUESS), reply)
    result = repair(rounds=1, **flags)
    assert (result.stop, fees.read("fees.py")) == ("doubt", FEE)


def test_an_objection_is_run_and_goes_back_to_the_author(fees, model, repair):
    objection = "EXPECT: fee(45) -> 5\nVERDICT: OBJECT: free from 50 on"
    model.says(code(GUESS), objection, code(GUESS.replace("> 44", ">= 50")), "VERDICT: ACCEPT")
    result = repair(depth=1)
    assert "fee(45) should give 5, and gives 0" in model.prompts[2]
    assert result.written and ">= 50" in fees.read("fees.py")
    assert result.answers == [{"call": "fee(45)", "answer": "5", "by": "model"}]


def test_an_objection_that_its_own_input_refutes_does_not_count(fees, model, repair):
    model.says(code(GUESS), "FINDING 1: CLEARED\nEXPECT: fee(90) -> 0\nVERDICT: OBJECT: 90 is charged")
    assert repair(rounds=1).written


def test_a_review_does_not_overrule_the_holdout(fees, model, repair):
    fees.write({"task.yaml": TASK + "holdout: [{input: 45, expected: 5}]"})
    model.says(code(GUESS), "VERDICT: ACCEPT")
    assert not repair(rounds=1).written


@pytest.mark.slow
def test_a_refused_patch_can_be_read_and_allowed(fees, model, metafix):
    model.says(code(SPECIAL))
    said = " ".join(metafix.run("task.yaml", "--no-review", "--rounds=1").out.split())
    assert "+ return 0 if total == 50" in said and 'allow = ["special_casing"]' in said
    assert metafix("apply", "last", "1").code == 1
    fees.write({"pyproject.toml": '[tool.metafix]\nallow = ["special_casing"]'})
    assert (metafix("apply", "last", "1").code, fees.read("fees.py")) == (0, SPECIAL)


def test_long_results_that_begin_alike_are_shown_where_they_differ(fees, model, repair):
    source = "def fee(total):\n    return [*range(40), total]\n"
    task = f"target: fees.py::fee\ncases: [{{input: 50, expected: {[*range(40), 100]}}}]\n"
    fees.write({"fees.py": source, "task.yaml": task})
    model.says(code(source.replace("total]", "2 * total]")), "VERDICT: ACCEPT")
    assert repair().status == "repaired"
    [line] = [line for line in model.prompts[1].splitlines() if line.startswith("Changed: fee(51)")]
    assert "51" in line.removeprefix("Changed: fee(51)") and "102" in line
