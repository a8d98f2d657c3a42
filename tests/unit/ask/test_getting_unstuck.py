"""In each test the scripted model finds the repair only if the mechanism reaches its prompt."""

import pytest
from samples import BETTER, CLEAN, REPAIRED, RIGHT, SAME, WORSE, returning, useless
from scripted import code, completion

from metafix.ask.reflection import Guidance, Reflection
from metafix.parts import policy
from metafix.parts.seams import Parent, Turn, Way


def is_reflection(prompt):
    return "PROBLEM:" in prompt


def right_if(clue, otherwise=SAME):
    return lambda prompt: RIGHT if clue in prompt else otherwise


@pytest.mark.parametrize(
    ("clue", "strategy"),
    [("has been left out", "rewrite"), ("First say in two", "diagnose"), ("    FILL_IN\n", "fill")],
)
@pytest.mark.slow
def test_another_strategy_is_tried(labels, model, repair, last_run, clue, strategy):
    model.says(right_if(clue))
    assert repair(depth=1, rounds=2, dry_run=True).status == "unrepaired"
    result = repair(patience=3)
    assert result.status == "repaired" and last_run().version(result.best_version).strategy == strategy


def test_hidden_code_is_not_quoted_as_an_earlier_attempt_either(labels, model, repair):
    model.says(lambda prompt: returning("str(text)") if "has been left out" in prompt else useless(1))
    repair(rounds=2, candidates=4, patience=3)
    rewrites = [prompt for prompt in model.prompts if "has been left out" in prompt]
    fills = [prompt for prompt in model.prompts if "FILL_IN" in prompt]
    assert all("def clean(text):" in prompt and "return text" not in prompt for prompt in rewrites)
    assert "Tried: `return str(text)`" in rewrites[1] and "Tried: `return" not in fills[1]


def test_a_fill_may_be_answered_with_the_line_alone(labels, model, repair):
    line = code('return text.strip().lower().replace(" ", "-")')
    model.says(lambda prompt: line if "FILL_IN" in prompt else SAME)
    repair(candidates=4, rounds=1)
    assert labels.read("labels.py") == REPAIRED


def test_a_small_task_starts_afresh_once_before_feedback_and_reflection(labels, model, repair, last_run):
    model.says(useless(1), WORSE)
    repair(rounds=3)
    assert [version.round for version in last_run().versions] == [0, 1, 2, 2, 3, 3]
    first, *fresh, third, fourth = model.prompts
    assert first in fresh and any("has been left out" in prompt for prompt in fresh)
    assert "Your last reply" in third + fourth and not any(map(is_reflection, model.prompts))


@pytest.mark.thorough
def test_parallel_calls_have_seeds_of_their_own(labels, model, repair):
    repair(depth=1, rounds=1, candidates=4, seed=10)
    assert sorted(request["seed"] for request in model.requests) == [11, 12, 13, 14]


@pytest.mark.parametrize(
    ("stuck", "clue"),
    [
        ([SAME], "left the code unchanged"),
        ([WORSE, WORSE], "repeated an earlier patch"),
        ([useless(1), useless(2)], "failed in just the same way"),
        ([returning(f"text.{how}") for how in ("strip()", "lower()", "lstrip().rstrip()")], "back and forth"),
    ],
)
@pytest.mark.thorough
def test_the_monitor_says_how_the_run_is_stuck(labels, model, repair, stuck, clue):
    model.says(*stuck, right_if(clue, "Sorry."))
    result = repair(depth=1, patience=8, rounds=len(stuck) + 1)
    assert result.status == "repaired" and not any(clue in prompt for prompt in model.prompts[:-1])


def test_a_duplicate_up_to_formatting_is_not_judged_again(labels, model, repair, last_run):
    model.says(WORSE, code("def clean( text ):\n  return (text.upper())  # again"))
    repair(depth=1)
    again = last_run().versions[2]
    assert (again.note, again.score) == ("the same as version 1", None)


TWO_FAULTS = {
    "labels.py": """
        def trim(text):
            return text

        def fold(text):
            return text

        def clean(text):
            return fold(trim(text))
    """,
    "task.yaml": """
        target: labels.py::clean
        cases: [{input: a, expected: a}, {input: " b", expected: b}, {input: C, expected: c}]
    """,
}


def test_versions_that_fix_different_cases_are_merged(project, model, repair, last_run):
    project.write(TWO_FAULTS)
    model.says(
        code("def trim(text):\n    return text.strip()"), code("def fold(text):\n    return text.lower()")
    )
    result = repair(candidates=2, rounds=1)
    merged = last_run().version(result.best_version)
    assert (result.status, merged.strategy, {merged.parent, merged.merged_with}) == (
        "repaired",
        "merge",
        {1, 2},
    )


def test_the_helpful_half_of_a_reply_is_salvaged(project, model, repair, last_run):
    project.write(TWO_FAULTS)
    model.says(
        code("def trim(text):\n    return text.strip()\ndef fold(text):\n    return text.replace('a', '')")
    )
    result = repair(rounds=1)
    assert (result.status, last_run().version(result.best_version).strategy) == ("improved", "salvage")
    assert "strip" in project.read("labels.py") and "replace" not in project.read("labels.py")


def test_a_parent_that_keeps_failing_gives_way():
    def share(failures):
        parents = [Parent(0, 0.25, False, 0), Parent(1, 0.5, False, failures)]
        turns = (Turn(parents, [Way("patch", False, 1)], [], True, False, seed) for seed in range(400))
        return sum(policy.choose(turn).parent for turn in turns) / 400

    assert share(0) > 0.9 and share(40) < 0.3


@pytest.mark.slow
def test_level_two_revises_the_guidance(labels, model, repair, last_run, cli):
    advice = "PROBLEM: nothing changes\nRULE: Chain the string methods."
    model.says(lambda prompt: advice if is_reflection(prompt) else right_if("Guidance: Chain the")(prompt))
    result = repair(candidates=1)
    assert (result.status, result.rounds, result.model_calls) == ("repaired", 4, 5)
    assert [(each.level, each.action) for each in last_run().revisions] == [(1, "revised"), (1, "kept")]
    for command in (["log", "last"], ["show", "last", result.best_version]):
        shown = cli(*command).stdout
        assert "revised: nothing changes" in shown and "- Chain the string methods." in shown


@pytest.mark.thorough
def test_level_three_revises_the_adviser_and_restarts(labels, model, repair, last_run):
    def answer(prompt):
        if "guidance for the adviser" in prompt:
            return "PROBLEM: vague advice\nRULE: Name a method.\nSTYLE: rewrite"
        if is_reflection(prompt):
            return "RULE: Use replace." if "Name a method." in prompt else "RULE: Try harder."
        return RIGHT if "Use replace." in prompt else BETTER

    model.says(answer)
    assert repair(candidates=1, depth=2, dry_run=True).stop == "plateau"
    result = repair(candidates=1)
    run = last_run()
    assert result.status == "repaired" and run.version(result.best_version).parent == 0
    steps = [(each.level, each.action) for each in run.revisions]
    assert steps[:4] == [(1, "revised"), (1, "rolled back"), (2, "revised"), (1, "revised")]
    assert run.revisions[3].style == "rewrite" and "Try harder" not in model.prompts[-1]


@pytest.mark.thorough
def test_unparsable_reflections_are_harmless_and_counted(labels, model, repair):
    result = repair(candidates=1)
    assert (result.stop, result.rounds, result.model_calls) == ("plateau", 6, 9)


@pytest.mark.parametrize(
    ("style", "rules"),
    [
        ("append", ("Keep zeros.", "Use a regex.", "Mind signs.")),
        ("rewrite", ("keep zeros", "Mind signs.")),
        ("list", ("Keep zeros.", "Mind signs.")),
    ],
)
def test_revision_styles(style, rules):
    reflection = Reflection.parse("DROP: 2\n**RULE 1:** keep zeros\n- RULE: Mind signs.")
    assert Guidance(("Keep zeros.", "Use a regex."), style).revised(reflection).rules == rules


@pytest.mark.parametrize(
    "text",
    [
        "PROBLEM: Lost signs.\nRULE: Keep zeros.\nRULE: Mind signs.",
        "**Problem:**\nLost signs.\n\n**Rules:**\n- Keep zeros.\n- Mind signs.",
        "PROBLEM: Lost signs.\nRULE: 1. Keep zeros.\n2. Mind signs.\nFor example:\n- not a rule",
        "1. PROBLEM: Lost signs.\r\n2. RULE: Keep zeros.\r\n3. RULE: Mind signs.\r\n",
    ],
)
def test_a_reflection_is_read_as_models_write_it(text):
    reflection = Reflection.parse(text)
    assert (reflection.problem, reflection.rules) == ("Lost signs.", ("Keep zeros.", "Mind signs."))


@pytest.mark.slow
def test_resume_keeps_archive_and_spend(labels, model, repair, last_run, cli):
    model.says(BETTER, "Sorry.")
    first = repair(rounds=2, depth=1)
    idle = repair(resume=first.run, rounds=2)
    assert (idle.stop, idle.model_calls) == ("rounds", 2) and "--rounds 2" in idle.reason
    model.says(right_if("    return text.strip().lower()\n"))
    result = repair(resume="last", depth=1)
    assert (result.run, result.status, result.rounds, result.model_calls) == (first.run, "repaired", 3, 3)
    assert (result.score_before, labels.read("labels.py")) == (0.25, REPAIRED)
    assert [version.number for version in last_run().versions] == [0, 1, 2, 3]
    cli("rollback")
    assert labels.read("labels.py") == CLEAN


@pytest.mark.parametrize("limit", [{"calls": 1}, {"tokens": 1000}])
@pytest.mark.slow
def test_a_round_that_the_budget_had_no_room_for_is_not_counted(labels, model, repair, limit):
    model.says(completion(SAME, usage=(800, 100)), RIGHT)
    first = repair(**limit)
    assert (first.stop, first.rounds) == ("budget", 1)
    assert repair(resume=first.run, rounds=2).status == "repaired"


@pytest.mark.slow
def test_resume_says_that_the_source_has_changed(labels, model, repair):
    first = repair(rounds=1)
    labels.write({"labels.py": CLEAN + "# mine\n"})
    model.says(RIGHT)
    result = repair(resume=first.run)
    assert "the source has changed" in result.warnings[0]
    assert (result.model_calls, labels.read("labels.py")) == (2, REPAIRED + "# mine\n")
