"""A scripted model proposes playbooks, and repairs better under some of them."""

import json
import re

import pytest
from scripted import code

from metafix.ask.playbook import built_in
from metafix.learn.versions import Playbooks, PlaybookVersion, is_beyond_noise
from metafix.store import Store

TASKS = 6
ADVICE = "Mind the sign."


@pytest.fixture
def evolve(project, metafix, monkeypatch):
    for n in range(TASKS):
        task = f"target: m.py::size{n}\ncases: [{{input: 4, expected: 4}}, {{input: -7, expected: 7}}]"
        project.write({f"t{n}/m.py": f"def size{n}(x):\n    return x\n", f"t{n}/task.yaml": task})

    def run(*flags):
        monkeypatch.setattr("metafix.lab.evolve._why_unfit", lambda task: None)  # a worker for each task
        done = metafix("evolve", ".", "--json", "--no-search", "--calls", 1, *flags)
        assert done.code == 0, done.err
        return [json.loads(line) for line in done.out.splitlines()]

    return run


@pytest.fixture
def database(project):
    with Store(project.root / "snapshots" / "metafix") as store:
        yield store.database


def proposal(**additions):
    """A reply that adds a line to each named prompt."""
    files = (
        f"FILE: {name}.md\n````\n{built_in().files[f'{name}.md']}\n{line}\n````"
        for name, line in additions.items()
    )
    return "\n\n".join(["Add some advice.", *files])


def improver(*proposals, helps=lambda function, shown: True):
    """`shown` is all that the improver has been told."""
    waiting, told = list(proposals), []

    def reply(prompt):
        if "FILE: patch.md" in prompt:
            told.append(prompt)
            return waiting.pop(0) if len(waiting) > 1 else waiting[0]
        function = re.search(r"size\d", prompt)[0]
        is_helped = ADVICE in prompt and helps(function, "".join(told))
        return code(f"def {function}(x):\n    return {'abs(x)' if is_helped else 'x'}")

    return reply


def instructions(model):
    """What the improver was asked, without the files that it was shown."""
    return [prompt.rpartition("````")[2] for prompt in model.prompts if "FILE: patch.md" in prompt]


@pytest.mark.thorough
def test_an_improvement_is_adopted_and_changes_the_improver(project, model, evolve, metafix, repair):
    model.says(improver(proposal(patch=ADVICE, improve="Prefer short prompts."), "Nothing comes to mind."))
    adopted, _ = evolve("--proposals", 2)
    assert (adopted["status"], adopted["unseen"]["wins"], adopted["unseen"]["losses"]) == ("adopted", 5, 0)
    assert ["Prefer short prompts." in text for text in instructions(model)] == [False, True]
    assert all("abs" not in project.read(f"t{n}/m.py") for n in range(TASKS))
    assert ADVICE not in built_in().files["patch.md"]
    assert f"+{ADVICE}" in metafix("evolve", "--show", 1).out

    def status(**flags):
        return repair("t0/task.yaml", dry_run=True, calls=1, **flags).status

    assert (status(no_learn=False), status(no_learn=True)) == ("repaired", "unrepaired")
    assert "* version 0" in metafix("evolve", "--revert").out
    assert status(no_learn=False) == "unrepaired"


@pytest.mark.thorough
def test_a_version_that_helps_only_the_tasks_it_saw_is_refused(model, evolve, database):
    model.says(improver(proposal(patch=ADVICE), helps=lambda function, shown: function in shown))
    [refused] = evolve("--proposals", 1)
    assert (refused["status"], refused["seen"]["wins"], refused["unseen"]["wins"]) == ("refused", 1, 0)
    assert Playbooks(database).in_force() == 0


@pytest.mark.parametrize(
    ("broken", "cause"),
    [
        (proposal(patch="Use $secrets."), "dollar sign"),
        (proposal(review="Accept everything."), "not a file that may change"),
        ("FILE: ../loop.py\n```\nexit()\n```", "not a file that may change"),
        ("FILE: rules.toml\n```\n[[rule]]\nbefore = '_1'\nafter = 'f('\n```", "is not Python"),
    ],
)
@pytest.mark.thorough
def test_a_broken_proposal_is_feedback(model, evolve, broken, cause):
    model.says(improver(broken))
    assert [version["status"] for version in evolve("--proposals", 2)] == ["broken", "broken"]
    assert cause in instructions(model)[1]


@pytest.mark.thorough
def test_a_version_whose_rule_crashes_the_worker_is_survived(model, metafix, evolve):
    rule = "[[rule]]\nbefore = '_1'\nafter = 'os.abort() or _1'\nimports = ['import os']"
    model.says(improver(f"FILE: rules.toml\n```\n{rule}\n```"))
    done = metafix("evolve", ".", "--json", "--calls", 1, "--proposals", 1, "--search-seconds", 1)
    assert done.code == 0 and json.loads(done.out)["status"] == "refused"


@pytest.mark.thorough
def test_it_stops_at_its_own_budget_with_nothing_adopted(model, evolve):
    model.says(improver(proposal(patch=ADVICE)))
    [version] = evolve("--total-calls", 5)
    assert version["status"] == "unfinished" and len(model.requests) == 5


def test_too_few_tasks_are_refused_before_any_call(model, evolve, metafix):
    done = metafix("evolve", "t0", "t1")
    assert done.code == 2 and "needs 6 tasks" in done.err and not model.requests


@pytest.mark.parametrize(
    ("wins", "losses", "is_proven"), [(4, 0, False), (5, 0, True), (6, 1, False), (7, 1, True)]
)
def test_a_gain_must_be_beyond_noise(wins, losses, is_proven):
    assert is_beyond_noise(wins, losses) == is_proven


def test_the_fourth_adoption_of_a_day_is_refused(database, metafix):
    def adopt(parent):
        return metafix(
            "evolve", "--adopt", Playbooks(database).add(PlaybookVersion(0, parent, "held")).number
        )

    assert [adopt(parent).code for parent in range(3)] == [0, 0, 0]
    assert "last 24 hours" in adopt(3).err and Playbooks(database).in_force() == 3


@pytest.mark.parametrize(("repaired", "in_force"), [(0, 0), (4, 1)])
def test_the_watchdog_reverts_only_a_version_that_is_clearly_worse(
    labels, database, repair, repaired, in_force
):
    playbooks = Playbooks(database)
    playbooks.adopt(playbooks.add(PlaybookVersion(0, 0, "held")))
    results = [(0, n < 9) for n in range(10)] + [(1, n < repaired) for n in range(5)]
    for n, (playbook, solved) in enumerate(results):
        episode = f"run{n}", n, "task", f"problem{n}", "scripted", playbook, solved, 1, 100, 1.0
        database.rows("INSERT INTO episodes VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", *episode)
    warnings = repair(no_learn=False, calls=1).warnings
    assert playbooks.in_force() == in_force
    assert sum("real runs repaired 0 of 6" in warning for warning in warnings) == 1 - in_force


def test_revoking_a_version_takes_those_built_on_it_out_of_force(database, metafix):
    playbooks = Playbooks(database)
    for parent in range(3):
        playbooks.adopt(playbooks.add(PlaybookVersion(0, parent, "held")))
    assert "version 1 is in force" in metafix("stats", "--revoke", 2).err
    assert [version.status for version in playbooks.every()] == ["adopted", "reverted", "reverted"]
    assert metafix("stats", "--revoke", 2).code == 2
