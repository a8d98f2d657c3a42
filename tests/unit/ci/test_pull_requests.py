"""What the `propose` step does to branches and descriptions that people share with it."""

import json
from pathlib import Path

import pytest
from commandline import git
from github import TOKEN, Api, Runner

from metafix.ci import action
from metafix.ci.github import Remote
from metafix.errors import SetupError
from metafix.source.diff import NO_FILE, unified

SOURCE = b"def fee():\n    # Flat.\n    return 0\n"
BOT = "github-actions[bot]", "41898282+github-actions[bot]@users.noreply.github.com"


class Repository:
    """Proposes in this process. The working directory is also where people commit."""

    def __init__(self, runner, monkeypatch):
        self.runner, self.pulls, self._monkeypatch = runner, runner.api.pulls, monkeypatch

    def propose(self, value=1, paths=("fees.py",), **fields):
        before = {path: Path(path).read_bytes() for path in paths}
        patch = unified(before, {path: data.replace(b"0", b"%d" % value) for path, data in before.items()})
        proposal = {"title": f"Repair {value}", "body": f"It returns {value}.", "patch": patch.decode()}
        proposal |= {"folder": "", "failures": ["abc123"], "is_draft": False} | fields
        reports = self.runner.temp / "reports"
        reports.mkdir(exist_ok=True)
        (reports / "proposals.json").write_text(json.dumps({"proposals": [proposal]}))
        inputs = {"INPUT_REPORTS": str(reports), "INPUT_TOKEN": TOKEN}
        for name, text in (self.runner.variables | inputs).items():
            self._monkeypatch.setenv(name, text)
        return action.propose()

    def tip(self, pull):
        return git("-C", self.runner.origin, "rev-parse", pull["head"]["ref"]).decode().strip()

    def work_on(self, pull, *commands):
        """Run git commands on the pull request's branch, with a new file staged, and return the new tip."""
        git("checkout", "--detach", self.tip(pull))
        Path("notes.txt").write_text("Mine.")
        git("add", "notes.txt")
        for command in commands:
            git(*command.split())
        git("push", "--force", "origin", f"HEAD:refs/heads/{pull['head']['ref']}")
        git("checkout", "--force", "main")
        return self.tip(pull)


@pytest.fixture
def repository(project, tmp_path, monkeypatch):
    (tmp_path / "runner").mkdir()
    project.write({"fees.py": SOURCE, ".github/workflows/ci.yml": "retries: 0\n"})
    with Api() as api:
        runner = Runner(tmp_path / "runner", project.root, api)
        runner.push()
        yield Repository(runner, monkeypatch)
        api.shutdown()


AS_BOT = f"-c user.name={BOT[0]} -c user.email={BOT[1]}"
WORK = {
    "added": ["commit -m Mine"],
    "amended": ["commit --amend --no-edit"],
    "amended by a workflow": [f"{AS_BOT} commit --amend --no-edit"],
    "under a workflow's commit": ["commit -m Mine", f"{AS_BOT} commit --allow-empty -m Format"],
    "rebased": ["tag ours", "checkout --detach main", "commit -m Mine", f"{AS_BOT} cherry-pick ours"],
    "merged": ["tag ours", "checkout --detach main", "commit -m Mine", f"{AS_BOT} merge --no-edit ours"],
}


@pytest.mark.parametrize("work", WORK)
def test_a_branch_with_a_persons_work_is_left_alone(repository, work):
    repository.propose()
    [pull] = repository.pulls
    pull["body"] += "\nSummary by a review bot."
    theirs, body = repository.work_on(pull, *WORK[work]), pull["body"]
    assert repository.propose(2) == 0
    assert (repository.tip(pull), pull["body"], len(repository.pulls)) == (theirs, body, 1)


@pytest.mark.parametrize("fate", [{"state": "closed"}, {"state": "closed", "merged_at": "1"}, {"base": "v1"}])
def test_a_branch_that_outlives_its_pull_request_keeps_a_persons_work(repository, fate):
    repository.propose()
    [old] = repository.pulls
    theirs = repository.work_on(old, *WORK["added"])
    old |= fate
    assert repository.propose(2) == repository.propose(3) == 0
    _, new = repository.pulls
    assert repository.tip(old) == theirs and "return 3" in repository.runner.file_of(new, "fees.py")


def test_a_push_that_races_ours_stands(repository, monkeypatch):
    repository.propose()
    [pull], push, theirs = repository.pulls, Remote.push, []

    def overtaken(*arguments):
        theirs.append(repository.work_on(pull, *WORK["added"]))
        push(*arguments)

    monkeypatch.setattr(Remote, "push", overtaken)
    assert repository.propose(2) == 2
    assert [repository.tip(pull)] == theirs and "It returns 1." in pull["body"]


@pytest.mark.parametrize(("work", "state"), [(None, "closed"), ("added", "open")])
def test_a_repair_closes_only_a_suggestion_that_nobody_added_to(repository, work, state):
    repository.propose(is_draft=True)
    [draft] = repository.pulls
    draft["body"] = f"Ask Ann first.\n{draft['body']}"
    if work:
        repository.work_on(draft, *WORK[work])
    repository.propose(2)
    assert draft["state"] == state and "Ask Ann first." in draft["body"] and len(repository.pulls) == 2


def test_what_others_wrote_in_the_description_stays(repository):
    repository.propose(body="It returns 1.\n<!-- metafix 0 def456 -->")
    [pull] = repository.pulls
    pull["body"] = f"Above.\n{pull['body']}Below.".replace("\n", "\r\n")
    repository.propose(2)
    assert pull["body"].startswith("Above.\n") and pull["body"].endswith("\nBelow.")
    assert "returns 1" not in pull["body"] and pull["title"] == "Repair 2"

    pull |= {"title": "Fix the fee", "body": pull["body"].replace("returns 2.", "returns 2. Does it?")}
    repository.propose(3)
    repository.propose(4)
    assert "Does it?" in pull["body"] and "returns 4" in pull["body"] and "returns 3" not in pull["body"]

    pull["body"] = "All mine."
    repository.propose(5)
    assert pull["body"].startswith("All mine.") and pull["title"] == "Fix the fee"
    assert len(repository.pulls) == 1 and "return 5" in repository.runner.file_of(pull, "fees.py")


CRLF, MIXED = SOURCE.replace(b"\n", b"\r\n"), SOURCE.replace(b"\n", b"\r\n", 1)


@pytest.mark.parametrize(("attributes", "autocrlf"), [("* text eol=crlf", "false"), ("", "true")])
def test_a_commit_keeps_the_repositorys_line_endings(project, repository, attributes, autocrlf):
    files = {"fees.py": SOURCE, "crlf.py": CRLF, "mixed.py": MIXED}
    project.write(files)
    repository.runner.push()
    project.write({".git/info/attributes": attributes})
    git("config", "core.autocrlf", autocrlf)
    for name in files:
        Path(name).unlink()
    git("checkout", ".")
    assert Path("fees.py").read_bytes() == CRLF and repository.propose(paths=files) == 0
    for name, data in files.items():
        assert repository.runner.file_of(repository.pulls[0], name) == data.decode().replace("0", "1")


def test_a_pull_request_can_create_and_delete_files(repository):
    before, after = {"fees.py": SOURCE, "rates.py": NO_FILE}, {"fees.py": NO_FILE, "rates.py": SOURCE}
    assert repository.propose(patch=unified(before, after).decode()) == 0
    names = git("-C", repository.runner.origin, "ls-tree", "--name-only", repository.tip(repository.pulls[0]))
    assert b"rates.py" in names and b"fees.py" not in names


@pytest.mark.parametrize(
    "fields",
    [
        {"patch": unified({"conftest.py": NO_FILE}, {"conftest.py": SOURCE}).decode()},
        {"paths": [".github/workflows/ci.yml"]},
        {"patch": "diff --git a/fees.py b/fees.py\nold mode 100644\nnew mode 100755\n"},
        {"patch": "diff --git a/l b/l\nnew file mode 120000\n--- /dev/null\n+++ b/l\n@@ -0,0 +1 @@\n+..\n"},
        {"patch": ""},
        {"folder": ".."},
    ],
)
def test_a_patch_that_no_repair_makes_is_not_pushed(repository, fields):
    assert repository.propose(**fields) == 2
    assert not repository.pulls and b"metafix" not in git("ls-remote", "--heads", "origin")


@pytest.mark.parametrize(
    "fields", [{"failures": []}, {"failures": ["a --> b"]}, {"patch": "\ud800"}, {"folder": "\0"}]
)
def test_a_malformed_proposal_is_named(repository, fields):
    with pytest.raises(SetupError, match="was not written by this metafix"):
        repository.propose(**fields)
