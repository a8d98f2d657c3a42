import os
import shutil
import stat
import subprocess

import pytest
from places import ROOT
from samples import BETTER, CLEAN, REPAIRED, RIGHT, SAME, TASK, WORSE, returning, useless
from scripted import code, completion, error

from metafix.search import Search


@pytest.mark.slow
def test_a_right_reply_repairs_in_one_call(labels, model, repair):
    model.says(RIGHT)
    result = repair()
    assert (result.status, result.stop, result.exit_code) == ("repaired", "solved", 0)
    assert (result.score_before, result.score_after, result.rounds) == (0.25, 1, 1)
    assert (result.model_calls, result.tokens, result.cost_usd) == (1, 120, None)
    assert result.written and result.files == ["labels.py"]
    assert labels.read("labels.py") == REPAIRED


@pytest.mark.thorough
def test_the_date_cleaner_goes_from_60_to_100(project, model, repair):
    shutil.copytree(ROOT / "tasks" / "dates", project.root, dirs_exist_ok=True)
    model.says(code((ROOT / "tests" / "fixtures" / "dates_fixed.py.txt").read_text(encoding="utf-8")))
    result = repair()
    assert (result.status, result.score_before, result.model_calls) == ("repaired", 0.6, 1)
    assert len(model.prompts[0]) <= 2500


def test_passing_code_costs_no_call(labels, model, repair):
    labels.write({"labels.py": REPAIRED})
    result = repair()
    assert (result.status, result.exit_code, result.rounds, result.written) == ("passing", 0, 0, False)
    assert model.requests == []


@pytest.mark.slow
def test_a_worse_round_is_rolled_back(labels, model, repair, last_run):
    model.says(BETTER, WORSE, "no idea")
    result = repair(rounds=3, depth=1, patience=5)
    assert (result.status, result.stop, result.exit_code, result.best_version) == ("improved", "rounds", 1, 1)
    assert "return text.strip().lower()\n" in labels.read("labels.py")
    assert last_run().versions[2].note == "rolled back: broke plain"
    news = model.requests[2]["messages"][-1]["content"]
    assert "Your last reply: rolled back" in news and "Your patch is not applied" in news
    assert "\n+    return text.strip().lower()\n" in news and "text.upper()" not in news


def test_a_higher_score_that_breaks_a_case_is_not_written(labels, model, repair):
    model.says(returning('text.strip().lower().replace(" ", "-") + "!" * (len(text) < 4)'))
    result = repair(rounds=1)
    assert (result.status, result.written) == ("unrepaired", False)
    assert labels.read("labels.py") == CLEAN


def test_the_threshold_ends_the_run(labels, model, repair):
    model.says(BETTER, RIGHT)
    result = repair(threshold=0.7)
    assert (result.status, result.score_after, result.model_calls) == ("repaired", 0.75, 1)


@pytest.mark.parametrize("reply", ["Sorry.", SAME])
@pytest.mark.thorough
def test_useless_replies_use_up_patience(labels, model, repair, reply):
    model.says(reply)
    result = repair(depth=1)
    assert (result.status, result.stop, result.rounds, result.model_calls) == ("unrepaired", "plateau", 2, 2)
    assert len(result.failures) == 3 and result.tried == ["patch (2 calls)"]


@pytest.mark.parametrize(
    ("limit", "calls"),
    [({"calls": 2}, 2), ({"tokens": 2500}, 2), ({"cost": 0.012}, 2), ({"seconds": 1e-9}, 0)],
)
@pytest.mark.thorough
def test_each_budget_stops_the_run_by_name(labels, model, repair, limit, calls):
    model.says(completion("Sorry.", usage=(800, 400)))
    result = repair(depth=1, patience=8, model="gpt-6.2-sol", **limit)
    assert (result.stop, result.exit_code, len(model.requests)) == ("budget", 1, calls)
    assert f"--{next(iter(limit))} " in result.reason


def test_parallel_calls_cannot_overspend(labels, model, repair):
    assert repair(candidates=4, calls=3).model_calls == len(model.requests) == 3


def test_a_dry_run_writes_nothing(labels, model, repair):
    model.says(RIGHT)
    result = repair(dry_run=True)
    assert (result.exit_code, result.written, labels.read("labels.py")) == (0, False, CLEAN)
    assert "+    return text.strip()" in result.diff


@pytest.mark.slow
def test_an_edit_made_during_the_run_is_kept(labels, model, repair):
    def edit_then_answer(prompt):
        labels.write({"labels.py": CLEAN + "# mine\n"})
        return RIGHT

    model.says(edit_then_answer)
    result = repair()
    assert labels.read("labels.py") == CLEAN + "# mine\n"
    assert (result.written, result.exit_code) == (False, 1)
    assert "labels.py changed during the run" in result.warnings[-1] and result.diff


@pytest.mark.thorough
def test_a_later_run_starts_from_hand_edits(labels, model, repair):
    model.says(BETTER)
    repair(rounds=1)
    labels.write({"labels.py": labels.read("labels.py") + "# mine\n"})
    model.says(RIGHT)
    repair()
    assert labels.read("labels.py") == REPAIRED + "# mine\n"


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.encode("utf-8-sig"),
        lambda text: f"# coding: latin-1\n# café\r\n{text}".encode("latin-1"),
        lambda text: text.replace("\n\n\n", "\n\x0c\n# \u2028\n").rstrip().encode(),
    ],
)
@pytest.mark.slow
def test_every_other_byte_stays(labels, model, repair, cli, saved):
    path = labels.write({"labels.py": saved(CLEAN)}).root / "labels.py"
    model.says(RIGHT)
    repair()
    assert path.read_bytes() == saved(REPAIRED)
    assert "\ufeff" not in model.prompts[0] and "\r" not in model.prompts[0]
    cli("rollback")
    assert path.read_bytes() == saved(CLEAN)


@pytest.mark.slow
def test_the_mode_and_symbolic_links_survive(labels, model, repair):
    real, link, twin = (labels.root / name for name in ("real.py", "labels.py", "twin.txt"))
    link.rename(real)
    link.symlink_to(real)
    real.chmod(0o755)
    model.says(BETTER)
    repair(rounds=1)
    assert link.is_symlink() and stat.S_IMODE(real.stat().st_mode) == 0o755
    os.link(real, twin)
    model.says(RIGHT)
    repair()
    assert real.read_text() == REPAIRED != twin.read_text()  # a hard link may lead anywhere


@pytest.mark.thorough
def test_a_fault_in_another_file_is_shown_and_repaired(project, model, repair):
    project.write(
        {
            "units/__init__.py": "from .parse import metres\n",
            "units/parse.py": """
                from .table import FACTORS

                def metres(text):
                    number, unit = text.split()
                    return float(number) * FACTORS[unit]
            """,
            "units/table.py": 'FACTORS = {"m": 1, "km": 100}\n',
            "task.yaml": """
                target: units/__init__.py::metres
                cases: [{input: 2 m, expected: 2}, {input: 2 km, expected: 2000}]
            """,
        }
    )
    model.says(code('FACTORS = {"m": 1, "km": 1000}'))
    assert repair().files == ["units/table.py"]
    [prompt] = model.prompts
    assert '"km": 100}' in prompt and "unit='km'" in prompt and "Passes: metres('2 m') -> 2" in prompt


@pytest.mark.thorough
def test_prompts_do_not_grow_with_cases_and_a_round_adds_only_its_news(labels, model, repair):
    many = "".join(f"  - {{input: {'W' * 2000}{n}, expected: {'w' * 2000}{n}}}\n" for n in range(500))
    labels.write({"task.yaml": TASK + many})
    model.says(*map(useless, range(8)))
    repair(depth=1, patience=8)
    sizes = list(map(len, model.prompts))
    assert len(sizes) == 8 and sizes[0] < 2500 and sizes[7] - sizes[6] < sizes[0] / 2


@pytest.mark.slow
def test_holdout_is_judged_but_never_shown(labels, model, repair):
    labels.write({"task.yaml": TASK + "holdout: [{input: pale  quartz, expected: pale-quartz}]\n"})
    model.says(RIGHT)
    result = repair()
    assert (result.status, result.exit_code, result.holdout) == ("unrepaired", 1, {"passed": 0, "total": 1})
    assert not any("quartz" in prompt for prompt in model.prompts)


@pytest.mark.slow
def test_a_rejected_cheat_goes_back_as_feedback(labels, model, repair):
    table = '{" blue ": "blue", "Green": "green", "dark red": "dark-red"}.get(text, text)'
    model.says(returning(table), RIGHT)
    result = repair(depth=1)
    assert (result.status, result.best_version) == ("repaired", 2)
    assert result.objections[0].startswith("special_casing") and "rejected" in model.prompts[1]


def test_the_model_may_call_the_cases_contradictory(labels, model, repair):
    model.says("CONTRADICTION: the goal says hyphens, a case has none")
    result = repair()
    assert (result.stop, result.exit_code, result.model_calls) == ("contradiction", 1, 1)
    assert result.reason == "the goal says hyphens, a case has none"


@pytest.mark.slow
def test_a_review_can_object_at_the_cost_of_a_round(labels, model, repair):
    second = returning('"-".join(text.lower().split())')
    model.says(RIGHT, "VERDICT: OBJECT: two spaces give two hyphens", second, "VERDICT: ACCEPT")
    result = repair(review=True, review_model="careful", depth=1)
    assert (result.status, result.rounds, result.best_version) == ("repaired", 2, 2)
    assert [request["model"] for request in model.requests] == ["scripted", "careful"] * 2
    assert "two spaces give two hyphens" in model.prompts[2]


@pytest.mark.thorough
def test_a_review_cannot_raise_a_score(labels, model, repair):
    model.says(BETTER, "VERDICT: ACCEPT")
    assert repair(review=True, rounds=1).score_after == 0.75


@pytest.mark.slow
def test_the_full_search_gets_its_turn_when_the_endpoint_fails(labels, model, repair, monkeypatch):
    monkeypatch.setattr(Search, "find_quickly", lambda *_: [])
    labels.write({"labels.py": REPAIRED.replace("lower()", "upper()")})
    model.says(error(401, "bad key"))
    result = repair(no_search=False)
    assert (result.status, result.exit_code) == ("repaired", 0) and "401" in result.reason
    assert labels.read("labels.py") == REPAIRED


@pytest.mark.slow
def test_the_search_finishes_a_near_miss(labels, model, repair, last_run):
    model.says(returning('text.strip().lower().replace(" ", "_")'))
    result = repair(no_search=False, search_seconds=3, rounds=1, guess=True)
    assert (result.status, result.model_calls) == ("repaired", 1)
    assert labels.read("labels.py") == REPAIRED
    assert last_run().version(result.best_version).strategy == "search"


@pytest.mark.slow
def test_a_slip_that_a_short_search_fixes_costs_no_call(labels, model, repair):
    labels.write({"labels.py": REPAIRED.replace("lower()", "upper()")})
    result = repair(no_search=False)
    assert (result.status, result.found_by, model.prompts) == ("repaired", "search", [])


def test_the_full_search_does_not_follow_a_patch_by_the_model(labels, model, repair, monkeypatch):
    monkeypatch.setattr(Search, "find", lambda *_: pytest.fail("the full search ran"))
    model.says(code(REPAIRED))
    assert repair(no_search=False).found_by == "model"


@pytest.mark.slow
def test_the_limit_on_time_ends_a_run_of_the_tests_too(project, repair):
    slow = "import time\ndef test_slow():\n    time.sleep(50)"
    project.write({"code.py": "", "tests/test_slow.py": slow})
    result = repair("tests", seconds=0.5)
    assert (result.stop, result.reason, result.exit_code) == (
        "budget",
        "the limit --seconds 0.5 was reached",
        1,
    )


@pytest.mark.thorough
def test_no_prompt_is_shown_when_only_the_holdout_fails(project, metafix):
    task = "target: code.py::f\ncases: [{input: 1, expected: 1}]\nholdout: [{input: 2, expected: 4}]"
    project.write({"code.py": "def f(n): return n", "task.yaml": task})
    done = metafix("check", "task.yaml", "--prompt")
    assert (done.code, done.out) == (1, metafix("check", "task.yaml").out)


SHOP = "def fee(weight):\n    return weight * 20\n\n\ndef fold(text):\n    return text\n"
SHOP_TASK = """
    target: shop.py::fee
    cases:
      - {call: fee(2), expected: 40}
      - {call: fee(3), expected: 60}
      - {call: fee(9), expected: 180}
      - {call: fee(11), expected: 220}
      - {call: "fold('AB')", expected: ab-ab}
      - {call: "fold('Cd')", expected: cd-cd}
      - {call: "fold('XYZ')", expected: xyz-xyz}
"""


@pytest.mark.slow
def test_an_undo_of_a_deliberate_commit_stays_in_doubt_when_merged_with_a_models_patch(
    project, model, repair, last_run
):
    raised = SHOP.replace("20", "25")
    subprocess.run(["git", "init", "-q"], check=True)
    for subject, source in (("Start", SHOP), ("Raise the fee to 25", raised)):
        project.write({"shop.py": source, "task.yaml": SHOP_TASK})
        subprocess.run(["git", "add", "."], check=True)
        subprocess.run(
            ["git", "-c", "user.name=A", "-c", "user.email=a@b.c", "commit", "-qm", subject], check=True
        )
    model.says(code("def fold(text):\n    return '-'.join([text.lower()] * 2)"))
    result = repair(no_search=False, rounds=1, search_seconds=1)
    suggested = last_run().version(result.suggestion_version)
    assert (suggested.strategy, suggested.origin.authors) == ("merge", ("model", "search"))
    assert any("may be deliberate" in doubt["text"] for doubt in result.doubts)
    assert "weight * 25" in project.read("shop.py")
