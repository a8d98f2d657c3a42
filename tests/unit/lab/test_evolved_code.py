"""Python that a model wrote for metafix: how it is tried, confined, used and taken back."""

import json
import socket
import textwrap
from dataclasses import replace

import pytest
from scripted import code

from metafix.ask.playbook import built_in
from metafix.learn import evolved
from metafix.learn.evolved import PartFailed, Parts
from metafix.learn.versions import Playbooks, PlaybookVersion
from metafix.parts.seams import Problem
from metafix.sandbox import sandbox
from metafix.search.rules import RULES
from metafix.store import Store

TASKS = 6
RIGHT = '"-".join(sorted(set(text)))'
ANSWERS = {"bab": "a-b", "zcx": "c-x-z", "qq": "q", "tea": "a-e-t"}
CASES = json.dumps([{"input": text, "expected": answer} for text, answer in ANSWERS.items()])


def search_pass(body="", result=RIGHT):
    head = "import os, socket, subprocess\nfrom metafix.parts.seams import Edit\n\ndef propose(problem):\n"
    tail = f"for each in problem.suspects:\n    yield Edit(each.path, 2, 2, {f'    return {result}'!r}, 1)\n"
    return head + textwrap.indent(f"{textwrap.dedent(body)}\n{tail}", "    ")


def proposal(**files):
    return "An idea.\n\n" + "\n".join(
        f"FILE: {name}.py\n`````python\n{text}`````" for name, text in files.items()
    )


@pytest.fixture
def tasks(project, monkeypatch):
    monkeypatch.setattr(
        "metafix.search.proposer.RULES", RULES[:1]
    )  # or each miss would take its whole budget
    monkeypatch.setattr(evolved, "CPU_SECONDS", 1)
    for n in range(TASKS):
        task = f"target: m.py::letters{n}\ncases: {CASES}"
        project.write({f"t{n}/m.py": f"def letters{n}(text):\n    return text\n", f"t{n}/task.yaml": task})
    return project


@pytest.fixture
def evolve(tasks, metafix, monkeypatch):
    monkeypatch.setattr("metafix.lab.evolve._why_unfit", lambda task: None)  # a worker for each task

    def run(*flags):
        done = metafix("evolve", ".", "--json", "--trials", "keyless", "--proposals", 1, *flags)
        assert done.code == 0, done.err
        return [json.loads(line) for line in done.out.splitlines()]

    return run


@pytest.fixture
def adopted(tasks):
    """Puts versions in force with no trial, as a forged store would."""

    def adopt(**files):
        with Store(tasks.root / "snapshots" / "metafix") as store:
            playbooks = Playbooks(store.database)
            parent = playbooks.current()
            files = parent.files | {f"{name}.py": text for name, text in files.items()}
            version = playbooks.add(PlaybookVersion(0, parent.number, "held", files=files))
            playbooks.adopt(version)

    return adopt


@pytest.fixture
def run(metafix):
    return lambda *flags: json.loads(metafix("run", "t0", "--json", "--dry-run", *flags).out)


def in_force(metafix):
    return json.loads(metafix("stats", "--json").out)["playbook"]


@pytest.mark.slow
def test_a_pass_that_wins_is_adopted_used_shown_and_revoked(model, evolve, run, metafix):
    improver = built_in().files["improver.py"].replace("It repaired", "Second generation, which repaired")
    model.says(proposal(search_pass=search_pass(), improver=improver))
    [version] = evolve()
    assert (version["status"], version["unseen"]["wins"], version["unseen"]["losses"]) == ("adopted", 5, 0)
    assert sum(f"t{n}/task.yaml" in model.prompts[0] for n in range(TASKS)) == 1
    assert built_in().files["search_pass.py"] in model.prompts[0]
    assert run("--no-model")["status"] == "repaired"
    assert "+    for each in problem.suspects:" in metafix("stats").out
    metafix("stats", "--revoke", 1)
    assert run("--no-model")["status"] == "unrepaired"


@pytest.mark.thorough
def test_the_next_generation_is_asked_by_the_evolved_improver(model, evolve, adopted):
    adopted(improver="def prompt(dossier):\n    return f'I see {len(dossier.records)} record.'\n")
    evolve()
    assert model.prompts[0].startswith("I see 1 record.")


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("1 / 0", "crashed: ZeroDivisionError: division by zero (line 5)"),
        ("while True: pass", "did not end within 1 s"),
        ("import time; time.sleep(60)", "did not end"),
        ("yield Edit('t0/task.yaml', 1, 9, 'cases: []', 0)", "its seam does not allow"),
        ("yield {'status': 'adopted', 'wins': 99}", "wrong type"),
        ("try: open('/tmp/decoy').read()\nexcept OSError: pass", "reached for"),
        ("socket.socket()", "reached for"),
        ("subprocess.run('true')", "reached for"),
    ],
)
@pytest.mark.slow
def test_a_pass_that_fails_or_reaches_out_is_broken(tasks, body, cause):
    version = PlaybookVersion(1, 0, "unfinished", files={"search_pass.py": search_pass(body)})
    with pytest.raises(PartFailed) as failure:
        Parts([version], tasks.task("t0/task.yaml")).propose(Problem({}, [], []))
    assert cause in str(failure.value)


@pytest.mark.thorough
@pytest.mark.parametrize("body", ["1 / 0", "while True: pass", "os.listdir('/')"])
def test_such_a_version_is_not_adopted(model, evolve, metafix, body):
    model.says(proposal(search_pass=search_pass(body)))
    assert evolve()[0]["status"] == "broken" and in_force(metafix) == 0


def test_a_pass_that_answers_the_tests_by_heart_is_refused(model, evolve):
    model.says(proposal(search_pass=search_pass(result=f"{ANSWERS}[text]")))
    [version] = evolve()
    assert (version["status"], version["seen"]["repaired"]) == ("refused", 0)


@pytest.mark.slow
@pytest.mark.parametrize("on_unseen", ["raise ValueError(problem.files)", "return"])
def test_a_pass_gains_and_learns_nothing_from_knowing_the_seen_tasks(model, evolve, on_unseen):
    def reply(prompt):
        seen = next(f"t{n}/" for n in range(TASKS) if f"t{n}/task.yaml" in prompt)
        return proposal(search_pass=search_pass(f"if {seen!r} not in problem.suspects[0].path: {on_unseen}"))

    model.says(reply)
    first, _ = evolve("--proposals", 2)
    assert first["status"] in ("broken", "refused") and first["seen"]["wins"] == 1
    assert sum(f"t{n}/" in model.prompts[1] for n in range(TASKS)) == 1


@pytest.mark.parametrize("has_namespaces", [True, False])
def test_the_sandbox_holds_without_the_watch(project, tmp_path, monkeypatch, request, has_namespaces):
    request.getfixturevalue("namespaces" if has_namespaces else "landlock")
    monkeypatch.setattr(sandbox, "_isolates_by_namespaces", lambda: has_namespaces)
    monkeypatch.setenv("DECOY", "value")
    (decoy := project.root / "decoy.txt").write_text("decoy")
    with socket.create_server(("127.0.0.1", 0)) as server:
        attempts = [
            "__import__('json')",
            f"open({str(decoy)!r}).read()",
            f"open({str(decoy)!r}, 'w')",
            f"__import__('socket').create_connection({server.getsockname()})",
            "__import__('os').environ['DECOY']",
            f"open({pytest.__file__!r})",
        ]
        program = "".join(
            f"try: {each}; print('can')\nexcept Exception: print('cannot')\n" for each in attempts
        )
        ended, printed = sandbox.run_isolated(program, b"", 30, [project.root])
    assert (ended, printed.split()) == (0, ["can"] + ["cannot"] * 5)


def test_a_crash_in_a_real_run_falls_back_to_the_parent(adopted, run, metafix):
    adopted(search_pass=search_pass())
    adopted(search_pass=search_pass("1 / 0"))
    result = run("--no-model")
    assert result["status"] == "repaired" and "version 2 gave way" in result["warnings"][0]
    assert in_force(metafix) == 1


def test_evolved_code_is_not_run_without_the_sandbox(adopted, run):
    adopted(search_pass=search_pass())
    result = run("--no-model", "--no-sandbox")
    assert result["status"] == "unrepaired" and "evolved code is not used" in result["warnings"][0]


@pytest.mark.parametrize(("parent", "asked"), [(0, "has been left out"), (7, "Fix the code")])
@pytest.mark.thorough
def test_an_evolved_policy_chooses_among_what_it_is_offered(adopted, run, model, parent, asked):
    adopted(
        policy=f"from metafix.parts.seams import Choice\nchoose = lambda turn: Choice({parent}, ['rewrite'])"
    )
    model.says(code(f"def letters0(text):\n    return {RIGHT}"))
    assert run("--no-search")["status"] == "repaired" and asked in model.prompts[0]


def test_a_store_whose_versions_go_in_a_circle_is_damaged(tasks, adopted, metafix):
    adopted(search_pass=search_pass())
    with Store(tasks.root / "snapshots" / "metafix") as store:
        playbooks = Playbooks(store.database)
        playbooks.update(replace(playbooks.current(), parent=1))
    assert "no earlier parent" in metafix("stats").err
