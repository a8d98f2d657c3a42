"""A system prompt as the target."""

import json

import pytest
from scripted import completion


def test_a_system_prompt_is_repaired_by_its_checks(project, model, repair):
    project.write(
        {
            "prompt.txt": "Explain at length.\n",
            "task.yaml": """
                target: prompt.txt
                cases:
                  - input: The bridge closes in May.
                    checks: {max_chars: 30, contains: bridge}
            """,
        }
    )

    def answer(prompt):
        if prompt.startswith("You improve"):
            return "```\nAnswer in five words.\n```" if "at most 30 characters" in prompt else "?"
        return "The bridge closes." if "five words" in prompt else "The bridge, which is very old, closes."

    model.says(answer)
    result = repair()
    assert (result.status, result.score_before, result.model_calls) == ("repaired", 0.5, 3)
    assert project.read("prompt.txt") == "Answer in five words.\n"


BRIDGE = "After a long debate the council voted to close Alder Bridge until next May."
TRIAL = "Fields with clover needed a third less fertiliser."
SUMMARIES = [
    {"name": "bridge", "input": BRIDGE, "checks": {"contains": ["Summary", "Alder Bridge"]}},
    {"name": "trial", "input": TRIAL, "checks": {"contains": ["Summary", "fertiliser"]}},
]
LABELS = [
    {"input": "I want a refund", "checks": {"contains": "refund"}},
    {"input": "It never came", "checks": {"contains": "delivery"}},
]


@pytest.fixture
def propose(project, model, repair):
    """Runs one round, in which the model proposes a prompt under which every case passes."""

    def propose(prompt, cases, **keys):
        task = {"target": "prompt.txt", "cases": cases, **keys}
        project.write({"prompt.txt": "Explain.\n", "task.yaml": json.dumps(task)})

        def answer(asked):
            if asked.startswith("You improve"):
                return f"```\n{prompt}\n```"
            return "Summary: Alder Bridge, fertiliser, refund, delivery" if prompt in asked else "No."

        model.says(answer)
        return repair(rounds=1)

    return propose


@pytest.mark.parametrize(
    ("prompt", "reason"),
    [
        ("Always mention alder bridge.", "names 'Alder Bridge', which only bridge wants"),
        ('Use the word "fertilizer".', "names 'fertiliser', which only trial wants"),
        ("Be brief about how the council voted to close Alder Bridge until next May.", "input of bridge"),
        (f"Fails: {TRIAL}", "input of trial"),
    ],
)
def test_a_prompt_that_is_told_about_a_case_is_not_written(project, propose, prompt, reason):
    result = propose(prompt, SUMMARIES)
    assert (result.status, project.read("prompt.txt")) == ("unrepaired", "Explain.\n")
    assert reason in result.objections[0]


@pytest.mark.parametrize(
    ("prompt", "cases", "keys"),
    [
        ("Start with Summary, and keep the names even after a long debate.", SUMMARIES, {}),
        ("Answer refund or delivery.", LABELS, {}),
        ("Mention any fertiliser.", SUMMARIES, {"goal": "Summarise, and say which fertiliser is used."}),
        ("Mention any fertiliser.", SUMMARIES, {"allow": ["special_casing"]}),
    ],
    ids=["a term that all want", "labels", "a term of the goal", "allowed"],
)
def test_a_prompt_may_name_what_the_job_needs(project, propose, prompt, cases, keys):
    assert propose(prompt, cases, **keys).status == "repaired"
    assert project.read("prompt.txt") == f"{prompt}\n"


def test_a_stuck_prompt_is_repaired_under_revised_guidance(project, model, repair, last_run):
    project.write(
        {"prompt.txt": "Explain.\n", "task.yaml": json.dumps({"target": "prompt.txt", "cases": LABELS})}
    )

    def answer(asked):
        if "PROBLEM:" in asked:
            return "RULE: List the labels."
        if asked.startswith("You improve"):
            return "Answer refund or delivery." if "Guidance: List the labels." in asked else "Explain."
        return "refund, delivery" if asked.startswith("Answer") else "No."

    model.says(answer)
    assert repair(depth=1).status == "unrepaired"
    assert repair().status == "repaired"
    assert {version.strategy for version in last_run().versions[1:]} == {"patch"}


@pytest.mark.parametrize(
    ("replies", "status"),
    [
        (["<think>A refund, or delivery?</think>\nrefund"], "passing"),
        (["A refund, or delivery?\r\n</think>\r\nrefund"], "passing"),
        ([completion("<think>A ref", finish="length"), "<think>A refund.</think>refund"], "passing"),
        ([completion("<think>refund", finish="length")], "unrepaired"),
    ],
)
def test_only_the_answer_of_a_model_that_thinks_is_graded(project, model, repair, replies, status):
    cases = [{"input": "Money back", "checks": {"contains": "refund", "excludes": "delivery"}}]
    project.write(
        {"prompt.txt": "Label.\n", "task.yaml": json.dumps({"target": "prompt.txt", "cases": cases})}
    )
    model.says(*replies)
    assert repair(rounds=1).status == status
