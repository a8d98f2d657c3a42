"""The action's and the documented pipelines' own shell steps, run as a runner would run them."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import samples
import yaml
from commandline import git

ROOT = Path(__file__).parent.parent
ACTION = yaml.safe_load((ROOT / "action.yml").read_text(encoding="utf-8"))
STEPS = {step["id"]: step for step in ACTION["runs"]["steps"]}
WORKFLOW, GITLAB = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/ci.md").read_text(encoding="utf-8"), re.S)
JOBS = yaml.safe_load(WORKFLOW)["jobs"]
BIN = Path(sys.executable).parent


class Runner:
    def __init__(self, temp, workspace):
        self.temp = temp
        self.variables = {
            "PATH": os.pathsep.join([str(temp / "bin"), str(BIN), os.environ["PATH"]]),
            "RUNNER_TEMP": str(temp),
            "GITHUB_WORKSPACE": str(workspace),
            "GITHUB_ACTION_PATH": str(ROOT),
            "GITHUB_OUTPUT": str(temp / "output"),
            "GITHUB_STEP_SUMMARY": str(temp / "step-summary"),
            "GITHUB_REF_NAME": "main",
        }

    def shell(self, script, **variables):
        command = ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", script]
        environment = os.environ | self.variables | variables
        return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)

    def act(self, inputs, **variables):
        """The action's last step, with this environment in place of the one that it installs."""
        (self.temp / "metafix-venv").symlink_to(BIN.parent)
        for name, expression in STEPS["run"]["env"].items():
            variables[name] = inputs.get(re.fullmatch(r"\$\{\{ inputs\.(\S+) }}", expression)[1], "")
        done = self.shell(STEPS["run"]["run"], **variables)
        return done, dict(line.split("=", 1) for line in (self.temp / "output").read_text().splitlines())

    def stand_in(self, path, script=""):
        """A program that would need the network. Gives the file in which it notes its arguments."""
        program = self.temp / path
        program.parent.mkdir(parents=True, exist_ok=True)
        program.write_text(f'#!/bin/sh\necho "$@" >> "$0.calls"\n{script}\n')
        program.chmod(0o755)
        return Path(f"{program}.calls")


@pytest.fixture
def runner(project, tmp_path):
    (tmp_path / "runner temp").mkdir()
    return Runner(tmp_path / "runner temp", project.root)


def test_a_repair_becomes_a_pull_request(labels, model, runner, tmp_path, monkeypatch):
    labels.write({"my tasks/bad.task.yaml": ""})
    git("init", "--initial-branch", "main")
    git("add", ".")
    git("commit", "--message", "Start")
    git("clone", ".", tmp_path / "second job")
    model.says(samples.RIGHT)

    inputs = {"paths": "task.yaml\n\n  my tasks\n", "api-key": "sk-for-the-test", "jobs": "2"}
    done, outputs = runner.act(inputs, METAFIX_NO_SEARCH="true")
    assert (done.returncode, outputs["exit-code"], outputs["changed"]) == (2, "2", "true")
    assert outputs.keys() == ACTION["outputs"].keys()
    assert model.keys == ["Bearer sk-for-the-test"] and model.requests[0]["model"] == "scripted"
    assert sorted(os.listdir(outputs["reports"])) == ["fix.patch", "junit.xml", "report.html", "summary.md"]
    assert "1 repaired, 1 in error" in (runner.temp / "step-summary").read_text(encoding="utf-8")
    assert git("status", "--porcelain") == b" M labels.py\n"

    shutil.copytree(outputs["reports"], runner.temp / "metafix")
    calls = runner.stand_in("bin/gh")
    monkeypatch.chdir(tmp_path / "second job")
    assert runner.shell(JOBS["propose"]["steps"][-1]["run"]).returncode == 0
    assert git("-C", labels.root, "show", "metafix/main:labels.py").decode() == samples.REPAIRED
    assert re.search("^pr create --head metafix/main --base main .*summary.md$", calls.read_text(), re.M)


def test_inputs_are_never_shell_code_or_flags(labels, runner):
    inputs = dict.fromkeys(("model", "base-url", "api-key"), '"; touch ran; "$(touch ran)')
    done, outputs = runner.act(inputs | {"paths": "--no-sandbox\n$(touch ran)"})
    assert (done.returncode, outputs["changed"]) == (2, "false")
    assert "--no-sandbox: no such file" in done.stderr and not Path("ran").exists()

    steps = [*STEPS.values(), *(step for job in JOBS.values() for step in job["steps"])]
    assert not any("${{" in step.get("run", "") for step in steps)


def test_the_action_installs_its_own_checkout(runner):
    runner.stand_in("python")
    calls = runner.stand_in("metafix-venv/bin/pip")
    assert runner.shell(STEPS["install"]["run"], OWN_PYTHON=str(runner.temp / "python")).returncode == 0
    assert calls.read_text().endswith(f"--constraint {ROOT}/requirements.lock {ROOT}\n")


def test_the_gitlab_job_leaves_its_artifacts(project, runner, bare_pytest):
    tests = "from m import double\ndef test_double():\n    assert [double(3), double(5)] == [6, 10]\n"
    project.write({"m.py": "def double(n):\n    return n + 2\n", "tests/test_m.py": tests})
    job = yaml.safe_load(GITLAB)["repair"]
    assert runner.shell("\n".join(job["script"]), **job["variables"]).returncode == 0
    assert 'failures="0"' in project.read(job["artifacts"]["reports"]["junit"])
    git("apply", "reports/fix.patch")
    assert "n * 2" in project.read("m.py")


@pytest.mark.skipif(not shutil.which("actionlint"), reason="actionlint is not installed")
def test_actionlint_accepts_the_workflow_and_its_use_of_the_action(project):
    workflow = WORKFLOW.replace("OWNER/metafix@COMMIT", "./")
    project.write(
        {".github/workflows/repair.yml": workflow, "action.yml": (ROOT / "action.yml").read_bytes()}
    )
    git("init")
    done = subprocess.run(["actionlint"], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "")
