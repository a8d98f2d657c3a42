"""The steps of the GitHub action: `repair` and `propose`. Its inputs arrive as INPUT_ variables."""

import json
import os
import re
import shlex
import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from subprocess import run

from pydantic import TypeAdapter

from metafix.ci.github import PREFIX, PullRequests, Trigger
from metafix.errors import SetupError
from metafix.report.documents import ProposedPatch
from metafix.report.files import runner_command
from metafix.report.screen import visible
from metafix.text import one_line

LONGEST_TITLE = 256  # GitHub's limit
REPORTS = {
    "patch": "fix.patch",
    "markdown": "summary.md",
    "junit": "junit.xml",
    "html": "report.html",
    "proposals": "proposals.json",
}
# Inputs that stand for a variable. An empty one leaves the job's own as it is.
VARIABLES = ("OPENAI_API_KEY", "OPENAI_BASE_URL", "METAFIX_MODEL", "METAFIX_PYTHON", "METAFIX_DRY_RUN")
VARIABLES_OF_A_BATCH = ("METAFIX_JOBS", "METAFIX_SHARD", "METAFIX_TOTAL_COST", "METAFIX_TOTAL_SECONDS")


def repair() -> int:
    event = Trigger()
    if event.is_from_fork and event.has_secrets:
        raise SetupError("this event gives a fork's code your secrets; use `pull_request` for forks")
    given = {name: _input(name.partition("_")[2]) for name in (*VARIABLES, *VARIABLES_OF_A_BATCH)}
    given["METAFIX_SERVICE"] = ",".join(_input("SERVICES").split())
    environment = {name: value for name, value in os.environ.items() if not name.startswith("INPUT_")}
    # A job usually installs the project's packages straight into the Python on its PATH.
    environment["METAFIX_FALLBACK_PYTHON"] = "python3"
    environment |= {name: value for name, value in given.items() if value}
    words, folder = _words(), Path(tempfile.mkdtemp(prefix="metafix-reports.", dir=os.environ["RUNNER_TEMP"]))
    command = [sys.executable, "-P", "-m", "metafix", *_subcommand(folder), "--", *words]
    code = run(command, input=os.fsencode(_input("ISSUE")) or None, env=environment, check=False).returncode
    changed = (folder / REPORTS["patch"]).is_file() and (folder / REPORTS["patch"]).stat().st_size > 0
    suggested = any(proposal.is_draft for proposal in read_proposals(folder))
    _output({"exit-code": code, "reports": folder})
    _output({"changed": str(changed).lower(), "suggested": str(suggested).lower()})
    return code


def _subcommand(folder: Path) -> list[str]:
    flags = {flag: f"--{flag}={folder / name}" for flag, name in REPORTS.items()}
    verify = _input("VERIFY").lower()
    if verify in ("", "false"):
        return ["run", *flags.values(), *(["--issue=-"] if _input("ISSUE") else [])]
    if verify != "true" or _input("ISSUE"):
        raise SetupError("`verify` takes true or false, and does not go with `issue`")
    target = os.environ.get("GITHUB_BASE_REF")
    base = _input("BASE") or (target and f"origin/{target}")
    return ["verify", flags["markdown"], flags["junit"], flags["html"], *([f"--base={base}"] if base else [])]


def propose() -> int:
    event, folder = Trigger(), Path(_input("REPORTS"))
    if not folder.is_dir():
        raise SetupError(f"reports: {folder} is not a folder; download the repair job's artifact to it")
    proposals = read_proposals(folder)
    if event.is_from_fork or event.is_tag or event.branch.startswith(PREFIX):
        text = "No pull request is opened for a fork, a tag or a branch of metafix's own."
        runner_command("notice", text, title="metafix")
        return 0
    code, addresses = 0, []
    pull_requests = PullRequests(event, _input("TOKEN"))
    for proposal in proposals:
        try:
            done, pull = pull_requests.propose(proposal)
            addresses.append(pull["html_url"])
            runner_command("notice", f"{done} {pull['html_url']}", title=proposal.title)
        except SetupError as error:  # which is no reason to hold up the others
            runner_command("error", str(error), title=proposal.title)
            code = 2
    _output({"pull-requests": " ".join(addresses)})
    return code


def read_proposals(folder: Path) -> list[ProposedPatch]:
    """Return the proposals at any depth, since the artifacts of several shards come in a folder each.

    The job that wrote them ran the project's code, so they may hold anything.
    """
    reader = TypeAdapter(dict[str, list[ProposedPatch]])
    proposals: list[ProposedPatch] = []
    for file in sorted(folder.rglob(REPORTS["proposals"])):
        try:
            proposals += map(_checked, reader.validate_python(json.loads(file.read_bytes()))["proposals"])
        except (OSError, ValueError, KeyError, RecursionError):
            raise SetupError(f"{file} was not written by this metafix") from None
    return proposals


def _checked(proposal: ProposedPatch) -> ProposedPatch:
    """Return the proposal with a title and a body that can be sent. Raises ValueError if it is malformed."""
    title = one_line(visible(proposal.title), LONGEST_TITLE)
    are_digests = all(re.fullmatch("[0-9a-f]+", failure) for failure in proposal.failures)
    if not (title and proposal.failures and are_digests) or "\0" in proposal.folder:
        raise ValueError("malformed proposal")
    (proposal.folder + proposal.patch).encode(errors="surrogateescape")
    return replace(proposal, title=title, body=proposal.body.encode(errors="replace").decode())


def _input(name: str) -> str:
    return os.environ.get(f"INPUT_{name}", "").strip()


def _words() -> list[str]:
    paths = [line.strip() for line in _input("PATHS").splitlines() if line.strip()]
    if paths and _input("COMMAND"):
        raise SetupError("give either `paths` or `command`, not both")
    try:
        return paths or shlex.split(_input("COMMAND"))
    except ValueError as error:
        raise SetupError(f"command: {error}") from None


def _output(values: dict[str, object]) -> None:
    with open(os.environ["GITHUB_OUTPUT"], "a", encoding="utf-8") as file:
        file.writelines(f"{name}={value}\n" for name, value in values.items())


if __name__ == "__main__":
    try:
        sys.exit({"repair": repair, "propose": propose}[sys.argv[1]]())
    except SetupError as error:
        runner_command("error", str(error), title="metafix")
        sys.exit(2)
