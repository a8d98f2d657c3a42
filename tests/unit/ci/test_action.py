"""The action's and the written pipelines' own shell steps, run as a runner would run them."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from unittest import mock

import pytest
import samples
import yaml
from commandline import git
from github import ACTION, REPOSITORY, ROOT, STEPS, TOKEN, Api, Runner
from scripted import code

from metafix.ci import action
from metafix.sandbox.environment import inspected

FEES = {
    "fees.py": "def fee(total):\n    return 5\n",
    "fees.task.yaml": "target: fees.py::fee\ncases: [{input: 40, expected: 5}, {input: 50, expected: 0}]\n",
}
GUESS = "def fee(total):\n    return 0 if total > 44 else 5\n"


@pytest.fixture
def runner(project, tmp_path):
    (tmp_path / "runner temp").mkdir()
    with Api() as api:
        yield Runner(tmp_path / "runner temp", project.root, api)
        api.shutdown()


@pytest.fixture
def reports(metafix, runner):
    """Of a dry run, without the cost of a process."""

    def made(*arguments):
        folder = runner.temp / "reports"
        metafix.run("--dry-run", "--rounds=1", "--proposals", folder / "proposals.json", *arguments)
        return folder

    return made


@pytest.fixture
def propose(runner, capsysbinary):
    """The `propose` step in this process. It returns what the step said, if it ends with `code`."""

    def run(folder, token=TOKEN, code=0):
        inputs = {"INPUT_REPORTS": str(folder), "INPUT_TOKEN": token}
        with mock.patch.dict(os.environ, runner.variables | inputs):
            assert action.propose() == code
        return capsysbinary.readouterr().err.decode()

    return run


@pytest.mark.slow
def test_a_repair_becomes_a_pull_request(labels, model, runner, tmp_path, monkeypatch):
    labels.write({"my tasks/bad.task.yaml": ""})
    runner.push()
    model.says(samples.RIGHT)
    inputs = {"paths": "task.yaml\n\n  my tasks\n", "api-key": "sk-for-the-test", "jobs": "2"}
    done, outputs = runner.step("run", inputs, METAFIX_NO_SEARCH="true")
    assert (done.returncode, outputs["exit-code"], outputs["changed"]) == (2, "2", "true")
    assert {*outputs, "pull-requests"} == ACTION["outputs"].keys()
    assert model.keys == ["Bearer sk-for-the-test"] and model.requests[0]["model"] == "scripted"
    assert {"fix.patch", "junit.xml", "report.html", "summary.md"} < set(os.listdir(outputs["reports"]))
    assert "1 repaired, 1 in error" in (runner.temp / "step-summary").read_text(encoding="utf-8")
    assert git("status", "--porcelain") == b" M labels.py\n"
    assert "\n::error file=labels.py,line=6,title=metafix%3A repaired::`padded`%0A" in done.stderr

    git("clone", "--depth=1", "--branch=main", runner.origin.as_uri(), tmp_path / "second job")
    monkeypatch.chdir(tmp_path / "second job")
    assert runner.propose(outputs["reports"]).returncode == 0
    [pull] = runner.api.pulls
    assert (pull["title"], pull["base"], pull["draft"]) == ("Repair clean", "main", False)
    assert runner.file_of(pull, "labels.py") == samples.REPAIRED and "#### Failed" in pull["body"]
    assert not git("status", "--porcelain")


@pytest.mark.slow
def test_each_failure_has_one_pull_request_however_many_runs_meet_it(labels, model, runner, reports, propose):
    labels.write(FEES)
    runner.push()
    model.says(lambda prompt: code(GUESS) if "fee(50)" in prompt else samples.RIGHT)
    propose(reports())
    guess, repair = runner.api.pulls
    assert (guess["draft"], guess["title"], repair["draft"]) == (True, "Suggestion for fee", False)
    assert "45 passes too" in guess["body"] and runner.file_of(guess, "fees.py") == GUESS
    assert runner.file_of(repair, "fees.py") == FEES["fees.py"]

    # With cases that pin the bound, the suggestion gives way to a repair.
    labels.write({"fees.task.yaml": FEES["fees.task.yaml"] + "goal: Orders over 44 are free.\n"})
    labels.write({"task.yaml": samples.TASK + "  - {name: loud, input: RED, expected: red}\n"})
    runner.push()
    assert "Updated pull/2" in propose(reports())
    assert [(pull["state"], pull["draft"]) for pull in runner.api.pulls] == [
        ("closed", True),
        ("open", False),
        ("open", False),
    ]
    assert "4 failing cases" in repair["body"]


@pytest.mark.slow
def test_what_people_did_to_a_pull_request_stands(labels, model, runner, reports, propose):
    runner.push()
    model.says(samples.RIGHT)
    propose(folder := reports())
    [pull] = runner.api.pulls
    pull["state"] = "closed"
    assert "turned down" in propose(folder) and len(runner.api.pulls) == 1

    pull["state"] = "open"
    git("push", "--force", "origin", f"main:{pull['head']['ref']}")
    assert "Someone has added" in propose(folder)
    assert runner.file_of(pull, "labels.py") == samples.CLEAN


def test_a_project_in_a_subfolder_is_patched_there(project, model, runner, reports, propose, monkeypatch):
    project.write({f"lib/{name}": text for name, text in (samples.FILES | {"pyproject.toml": ""}).items()})
    runner.push()
    monkeypatch.chdir("lib")
    model.says(samples.RIGHT)
    propose(reports())
    assert runner.file_of(runner.api.pulls[0], "lib/labels.py") == samples.REPAIRED


@pytest.mark.slow
def test_a_fork_gets_no_pull_request_and_no_secret(labels, model, runner, reports, propose):
    runner.push()
    model.says(samples.RIGHT)
    folder, head = reports(), {"ref": "mine", "sha": runner.variables["GITHUB_SHA"]}
    runner.is_for("pull_request", {"pull_request": {"head": head | {"repo": {"full_name": "other/labels"}}}})
    assert "No pull request is opened" in propose(folder) and not runner.api.pulls

    runner.variables["GITHUB_EVENT_NAME"] = "pull_request_target"
    done, _ = runner.step("run", {"api-key": "sk-for-the-test"})
    assert (done.returncode, len(model.requests)) == (2, 1) and "use `pull_request`" in done.stderr

    runner.is_for("pull_request", {"pull_request": {"head": head | {"repo": {"full_name": REPOSITORY}}}})
    propose(folder)
    assert [pull["base"] for pull in runner.api.pulls] == ["mine"]


def test_a_token_that_may_not_write_is_named(labels, model, runner, reports, propose):
    runner.push()
    model.says(samples.RIGHT)
    assert "pull-requests: write" in propose(reports(), token="another", code=2)


def test_inputs_are_never_shell_code_or_flags(labels, runner):
    inputs = dict.fromkeys(("model", "base-url", "api-key"), '"; touch ran; "$(touch ran)')
    done, outputs = runner.step("run", inputs | {"paths": "--no-sandbox\n$(touch ran)"})
    assert (done.returncode, outputs["changed"]) == (2, "false")
    assert "--no-sandbox: no such file" in done.stderr and not Path("ran").exists()
    assert not any("${{" in step.get("run", "") for step in STEPS.values())


def test_the_action_installs_its_own_checkout(runner, tmp_path):
    programs = [tmp_path / "python", tmp_path / "metafix-venv/bin/pip"]
    for program in programs:
        program.parent.mkdir(parents=True, exist_ok=True)
        program.write_text('#!/bin/sh\necho "$@"\n')
        program.chmod(0o755)
    done = runner.shell(STEPS["install"]["run"], OWN_PYTHON=str(programs[0]), RUNNER_TEMP=str(tmp_path))
    assert done.stdout.endswith(f"--constraint {ROOT}/requirements.lock {ROOT}\n")


@pytest.mark.thorough
def test_the_gitlab_job_leaves_its_artifacts(project, runner, metafix):
    tests = "from m import double\ndef test_double():\n    assert [double(3), double(5)] == [6, 10]\n"
    project.write({"m.py": "def double(n):\n    return n + 2\n", "tests/test_m.py": tests})
    assert metafix("init", "--ci", "gitlab").code == 0
    job = yaml.safe_load(project.read(".gitlab-ci.yml"))["metafix"]
    done = runner.shell("\n".join(job["script"]), CI_PROJECT_DIR=str(project.root), **job["variables"])
    assert done.returncode == 0 and 'failures="0"' in project.read(job["artifacts"]["reports"]["junit"])
    git("apply", "metafix-reports/fix.patch")
    assert "n * 2" in project.read("m.py")
    assert "Add `include: .gitlab/metafix.yml`" in metafix("init", "--ci", "gitlab").out


@pytest.mark.parametrize(
    ("files", "install"),
    [
        ({"uv.lock": ""}, "uv sync"),
        ({"poetry.lock": ""}, "poetry install"),
        ({"requirements-dev.txt": ""}, "pip install --requirement requirements-dev.txt pytest"),
        ({"pyproject.toml": "[project.optional-dependencies]\ntest = []"}, "--editable '.[test]' pytest"),
    ],
)
def test_the_workflow_installs_as_the_project_does(project, metafix, files, install):
    project.write(files)
    git("init", "--initial-branch", "trunk")
    assert metafix("init", "--ci", "github").code == 0
    workflow = yaml.safe_load(project.read(".github/workflows/repair.yml"))
    assert workflow[True]["push"]["branches"] == ["trunk"]  # YAML reads `on` as true
    assert install in workflow["jobs"]["repair"]["steps"][2]["run"]
    assert "already exists" in metafix("init", "--ci", "github").err


@pytest.mark.skipif(not shutil.which("actionlint"), reason="actionlint is not installed")
@pytest.mark.parametrize("folder", [".", "my lib"])
def test_actionlint_accepts_the_workflow_and_its_use_of_the_action(project, metafix, monkeypatch, folder):
    project.write({"action.yml": (ROOT / "action.yml").read_bytes(), f"{folder}/pyproject.toml": ""})
    git("init")
    monkeypatch.chdir(folder)
    metafix("init", "--ci", "github")
    path = ".github/workflows/repair.yml"
    project.write({path: project.read(path).replace("OWNER/metafix@COMMIT", "./")})
    done = subprocess.run(["actionlint"], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "")


def test_an_old_pip_is_upgraded_before_it_is_given_a_group(project, metafix):
    project.write({"pyproject.toml": "[dependency-groups]\ntest = []"})
    metafix("init", "--ci", "gitlab")
    _, upgrade, install, *_ = yaml.safe_load(project.read(".gitlab-ci.yml"))["metafix"]["before_script"]
    assert upgrade.endswith("install 'pip>=25.1'") and "--group test" in install


@pytest.mark.parametrize(
    "settings", ['project = "x"', "dependency-groups = 1", "[[project]]", "project.optional-dependencies = 1"]
)
def test_a_workflow_is_written_despite_wrongly_typed_settings(project, metafix, settings):
    project.write({"pyproject.toml": settings})
    assert metafix("init", "--ci", "github").code == 0


@pytest.mark.parametrize(
    ("pipeline", "stage"),
    [
        ("stages: [.pre, build, deploy]\njob: {script: !reference [.a, b]}", "build"),
        ("spec: {}\n---\nstages: [build, test]", "test"),
        ("job: {script: make}", "test"),
        ("include: stages.yml", ".post"),
        ("stages: [", ".post"),
    ],
)
def test_the_gitlab_job_is_in_a_stage_that_exists(project, metafix, pipeline, stage):
    project.write({".gitlab-ci.yml": pipeline})
    metafix("init", "--ci", "gitlab")
    job = yaml.safe_load(project.read(".gitlab/metafix.yml"))["metafix"]
    assert (job["stage"], job["needs"]) == (stage, [])


@pytest.mark.parametrize("code", [0, 255])
def test_the_workflow_allows_namespaces_where_it_can(project, metafix, runner, code):
    metafix("init", "--ci", "github")
    steps = yaml.safe_load(project.read(".github/workflows/repair.yml"))["jobs"]["repair"]["steps"]
    [script] = [step["run"] for step in steps if "namespaces" in step.get("name", "")]
    done = runner.shell(f'sudo() {{ echo "$@"; return {code}; }}\n{script}')
    assert done.returncode == 0 and "sysctl -w kernel.apparmor_restrict_unprivileged_userns=0" in done.stdout


def test_every_step_gives_pythons_library_to_a_self_hosted_runner(runner, tmp_path):
    own, venv = tmp_path.resolve() / "tools/bin/python", tmp_path / "metafix-venv/bin"
    for folder in (own.parent, venv):
        folder.mkdir(parents=True)
    own.write_text('#!/bin/sh\necho "$LD_LIBRARY_PATH"\n')
    own.chmod(0o755)
    for name in ("python", "pip"):
        (venv / name).symlink_to(own)
    variables = {"OWN_PYTHON": str(own), "RUNNER_TEMP": str(tmp_path), "LD_LIBRARY_PATH": "/job"}
    for name in ("install", "run", "propose"):
        assert set(runner.shell(STEPS[name]["run"], **variables).stdout.split()) == {
            f"/job:{own.parents[1]}/lib"
        }


def test_a_python_that_needs_the_library_path_is_usable(tmp_path, monkeypatch):
    python = tmp_path / "python"
    python.write_text(f'#!/bin/sh\n[ "$LD_LIBRARY_PATH" = /job ] && exec {sys.executable} "$@"\n')
    python.chmod(0o755)
    monkeypatch.setenv("LD_LIBRARY_PATH", "/job")
    assert inspected(python).version == sys.version_info[:2]


@pytest.mark.thorough
def test_an_issue_becomes_a_pull_request_with_its_test(project, model, runner):
    project.write({"maths.py": "def half(n):\n    return n // 2\n"})
    runner.push()
    test = "from maths import half\n\n\ndef test_odd():\n    assert half(3) == 1.5\n"
    fix = code("def half(n):\n    return n / 2")
    model.says(code(f"# test_odd.py\n{test}"), "REPRODUCED", fix)
    inputs = {"issue": "half(3) should be 1.5. $(touch ran)", "dry-run": "true"}
    done, outputs = runner.step("run", inputs, METAFIX_NO_SEARCH="true")
    assert done.returncode == 0 and "$(touch ran)" in model.prompts[0]
    assert runner.propose(outputs["reports"]).returncode == 0
    assert runner.file_of(runner.api.pulls[0], "test_odd.py") == test
    assert not git("status", "--porcelain")


@pytest.mark.thorough
def test_a_pull_request_is_verified_against_its_base(project, runner):
    project.write({"maths.py": "ONE = 1\n", "test_maths.py": "def test_one():\n    from maths import ONE\n"})
    runner.push()
    git("update-ref", "refs/remotes/origin/release", "HEAD")
    project.write({"maths.py": "TWO = 2\n"})
    git("commit", "-qam", "rename")
    done, outputs = runner.step("run", {"verify": "true"}, GITHUB_BASE_REF="release")
    assert (done.returncode, outputs["changed"]) == (1, "false")
    assert "1 test broken" in Path(outputs["reports"], "summary.md").read_text(encoding="utf-8")
