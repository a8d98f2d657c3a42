"""The commands, as a user runs them."""

import json
import os
import pty
import signal
import subprocess
import sys
import threading

import pytest
from commandline import git
from samples import BETTER, CLEAN, FILES, REPAIRED, RIGHT, WORSE, useless

CONTRACT = {
    **dict.fromkeys(("run", "task", "status", "stop", "diff"), str),
    **dict.fromkeys(("score_before", "score_after", "seconds"), float),
    **dict.fromkeys(("rounds", "best_version", "model_calls", "tokens"), int),
    **dict.fromkeys(("cost_usd", "error"), type(None)),
    "holdout": dict,
    "files": list,
    "warnings": list,
    "written": bool,
}


@pytest.fixture
def repaired(labels, model, repair):
    """A run of three rounds: better, worse, right."""
    model.says(BETTER, WORSE, RIGHT)
    return repair(depth=1)


def start(*arguments, **options):
    command = [sys.executable, "-m", "metafix", "run", "task.yaml", "--no-search", *arguments]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options)


def test_json_keeps_to_the_contract_and_log_repeats_it(labels, model, metafix):
    model.says(RIGHT)
    run = metafix("run", "task.yaml", "--json", "--no-search")
    result = json.loads(run.out)
    assert run.code == 0 and "round 1" in run.err
    assert {key: type(result[key]) for key in CONTRACT} == CONTRACT
    assert json.loads(metafix("log", "--json").out) == result


@pytest.mark.parametrize("command", ["log", "show", "diff", "rollback", "prune"])
def test_with_no_store_a_command_says_so_and_makes_none(project, metafix, command):
    done = metafix(command)
    assert (done.code, done.out) == (0, "") and "No runs yet" in done.err
    assert not (project.root / "snapshots").exists()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["run", "missing.yaml"], "No such file"),
        (["run", "task.yaml", "--rounds", "0"], "--rounds must be"),
        (["run", "task.yaml", "--approve"], "needs a terminal"),
        (["run", "task.yaml", "--python", "nowhere"], "--python"),
        (["run", "task.yaml", "--resume", "last"], "no run to resume"),
    ],
)
@pytest.mark.thorough
def test_bad_usage_is_exit_2_before_any_call(labels, model, metafix, arguments, cause):
    done = metafix(*arguments)
    assert (done.code, model.requests) == (2, [])
    assert cause in done.err and "Traceback" not in done.err


def test_check_gives_the_feedback_and_writes_nothing(labels, model, metafix):
    before = sorted(labels.root.rglob("*"))
    done = metafix("check", "task.yaml", "--json")
    checked = json.loads(done.out)
    assert (done.code, checked["score"], checked["failing"]) == (
        1,
        0.25,
        ["padded", "capital", "spaced"],
    )
    assert checked["failures"][0]["actual"] == "' blue '"
    assert (sorted(labels.root.rglob("*")), model.requests) == (before, [])
    labels.write({"labels.py": REPAIRED})
    assert metafix("check", "task.yaml").code == 0


def test_log_shows_a_regression_and_its_rollback(repaired, metafix):
    assert repaired.run in metafix("log").out
    shown = metafix("log", repaired.run[:4]).out
    assert "rolled back" in shown
    assert next(line for line in shown.splitlines() if line.endswith("  plain")).split()[:-1] == list("..X.")
    assert "there is no run 'zz'" in metafix("log", "zz").err


def test_show_gives_a_version_whole(repaired, metafix):
    shown = metafix("show", "last", "2").out
    assert all(part in shown for part in ("Fix the code.", "+    return text.upper()", "'RED'", "120 tokens"))
    assert "it has 0, 1, 2, 3" in metafix("show", "last", "9").err


def test_rollback_keeps_hand_edits_and_says_how_to_undo_it(repaired, labels, metafix):
    labels.write({"labels.py": f"# Mine.\n{REPAIRED}# Mine too.\n"})
    said = metafix("rollback").out
    assert labels.read("labels.py") == f"# Mine.\n{CLEAN}# Mine too.\n" and "Kept your later edits" in said
    assert "Nothing to restore" in metafix("rollback").err and "rolled back" in metafix("log").out
    metafix(*said.rpartition("metafix ")[2].split())
    assert "rolled back" not in metafix("log").out
    assert labels.read("labels.py") == f"# Mine.\n{REPAIRED}# Mine too.\n"


@pytest.mark.parametrize("command", [["diff"], ["run", "--dry-run", "--no-search"]])
@pytest.mark.parametrize("folder", [".", "my lib", "docs"])
@pytest.mark.parametrize("repository", [".", ".."])
@pytest.mark.thorough
def test_a_printed_patch_applies_where_it_is_printed(
    project, model, repair, metafix, monkeypatch, repository, folder, command
):
    project.write({f"my lib/{name}": text for name, text in FILES.items()} | {"docs/index.md": ""})
    git("init", repository)
    model.says(RIGHT)
    assert "--- a/my lib/labels.py" in repair("my lib/task.yaml", dry_run=True).diff
    monkeypatch.chdir(folder)
    done = metafix(*command, *[project.root / "my lib"] * ("run" in command))
    flags = ["--unsafe-paths"] * ("--unsafe-paths" in done.err)
    git("apply", *flags, input=done.stdout)
    assert project.read("my lib/labels.py") == REPAIRED and bool(flags) == (folder == "docs")


def test_rollback_leaves_git_alone_and_the_store_ignores_itself(repaired, labels, metafix):
    git("init"), git("add", "."), git("commit", "-m", "Repaired")
    head = git("rev-parse", "HEAD")
    metafix("rollback")
    assert (git("rev-parse", "HEAD"), git("status", "--short")) == (head, b" M labels.py\n")
    assert b"snapshots" not in git("ls-files")


def test_diff_gives_a_patch_for_any_version(repaired, labels, metafix, git_apply):
    labels.write({"labels.py": CLEAN})
    git_apply(metafix("diff", "last", "1").stdout)
    assert labels.read("labels.py") == CLEAN.replace("return text", "return text.strip().lower()")


@pytest.mark.thorough
def test_prune_keeps_the_original_the_best_and_the_last_ten(labels, model, repair, metafix, last_run):
    model.says(BETTER, *map(useless, range(14)))
    repair(depth=1, rounds=15, patience=15)
    assert "Dropped 4 versions" in metafix("prune").out
    assert [version.number for version in last_run().versions] == [0, 1, *range(6, 16)]
    assert metafix("log", "last").code == metafix("rollback").code == 0
    assert labels.read("labels.py") == CLEAN


def test_a_models_text_stays_text_on_a_legacy_terminal(labels, model, repair, cli):
    model.says(f"✓ \x1b]0;title\x07 [/bold]\n::error::owned\n{RIGHT}")
    repair()
    done = cli("show", env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    assert done.returncode == 0 and "\\u2713" in done.stdout and "[/bold]" in done.stdout
    assert "\x1b" not in done.stdout and "\n::error" not in done.stdout


@pytest.mark.parametrize(("answer", "code", "left"), [("y", 0, REPAIRED), ("n", 1, CLEAN)], ids=["yes", "no"])
@pytest.mark.slow
def test_approve_shows_the_diff_and_asks(labels, model, answer, code, left):
    model.says(RIGHT)
    keyboard, terminal = pty.openpty()
    os.write(keyboard, f"{answer}\n".encode())
    process = start("--approve", "--json", stdin=terminal)
    out, err = process.communicate(timeout=120)
    os.close(keyboard), os.close(terminal)
    assert err.index("+    return text.strip()") < err.index("still passes") < err.index("Write this patch?")
    assert (process.returncode, labels.read("labels.py")) == (code, left)
    assert json.loads(out)["stop"] == ("declined" if code else "solved")


@pytest.mark.parametrize(("sent", "code"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
@pytest.mark.slow
def test_an_interrupt_leaves_the_source_alone_and_the_run_resumable(labels, model, repair, sent, code):
    is_asked, is_over = threading.Event(), threading.Event()
    model.says(BETTER, lambda prompt: (is_asked.set(), is_over.wait(120), RIGHT)[-1])
    process = start("--json", "--depth", "1")
    assert is_asked.wait(120)
    process.send_signal(sent)
    out, err = process.communicate(timeout=120)
    is_over.set()
    assert (process.returncode, json.loads(out)["stop"], labels.read("labels.py")) == (
        code,
        "interrupted",
        CLEAN,
    )
    assert "Traceback" not in err
    resumed = repair(resume="last", depth=1)
    assert (resumed.status, resumed.model_calls, labels.read("labels.py")) == ("repaired", 3, REPAIRED)


def test_undoing_a_rollback_after_apply_clears_the_mark(repaired, labels, metafix):
    metafix("rollback")
    metafix("apply")
    said = metafix("rollback").out
    metafix(*said.rpartition("metafix ")[2].split())
    assert labels.read("labels.py") == REPAIRED and "rolled back" not in metafix("log").out
