"""Keeps one pull request on GitHub for each failure, however many runs meet it."""

import base64
import json
import os
import re
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import httpx2

from metafix.errors import SetupError
from metafix.project import is_own_file, is_test_module
from metafix.report.documents import ProposedPatch, short_digest
from metafix.text import one_line

PAGE, MOST_PAGES = 100, 10
AUTHOR, EMAIL = "github-actions[bot]", "41898282+github-actions[bot]@users.noreply.github.com"
_START_OF_A_FILE = re.compile(rb"^(?=--- (?:a/.*|/dev/null)\n\+\+\+ (?:b/.*|/dev/null)\n@@ )", re.MULTILINE)
_EDIT_OF_A_REGULAR_FILE = re.compile(r":(100\d+) \1 \w+ \w+ M")
_NEW_FILE = re.compile(r":000000 100644 \w+ \w+ A")
_NEW_OR_DELETED_FILE = re.compile(rf"{_NEW_FILE.pattern}|:100\d+ 000000 \w+ \w+ D")


class Trigger:
    """The event that started the job."""

    def __init__(self) -> None:
        path = os.environ.get("GITHUB_EVENT_PATH")
        event = json.loads(Path(path).read_bytes()) if path else {}
        repository = os.environ.get("GITHUB_REPOSITORY")
        self.branch, self.commit = os.environ.get("GITHUB_REF_NAME", ""), os.environ.get("GITHUB_SHA", "HEAD")
        source = {"full_name": repository}
        if head := (event.get("pull_request") or {}).get("head"):
            self.branch, self.commit, source = head["ref"], head["sha"], head["repo"]
        elif run := event.get("workflow_run"):
            self.branch, self.commit, source = run["head_branch"], run["head_sha"], run["head_repository"]
        self.is_from_fork = not source or source.get("full_name") != repository  # a deleted fork is null
        self.has_secrets = os.environ.get("GITHUB_EVENT_NAME") != "pull_request"
        self.is_tag = os.environ.get("GITHUB_REF_TYPE") == "tag"


class Api:
    def __init__(self, token: str) -> None:
        self.repository = os.environ["GITHUB_REPOSITORY"]
        self._client = httpx2.Client(
            base_url=f"{os.environ['GITHUB_API_URL']}/repos/{self.repository}",
            headers={"Authorization": f"Bearer {token}", "Accept": "application/vnd.github+json"},
            timeout=60,
        )

    def pulls(self, base: str) -> Iterator[Any]:
        """Yield the open and closed pull requests into `base`, the newest first."""
        for page in range(1, MOST_PAGES + 1):
            found = self._ask(
                "GET", "pulls", params={"base": base, "state": "all", "per_page": PAGE, "page": page}
            )
            yield from found
            if len(found) < PAGE:
                return

    def open(self, **fields: object) -> Any:
        return self._ask("POST", "pulls", json=fields)

    def edit(self, pull: Any, **fields: object) -> Any:
        return self._ask("PATCH", f"pulls/{int(pull['number'])}", json=fields)

    def _ask(self, method: str, path: str, **options: Any) -> Any:
        try:
            reply = self._client.request(method, path, **options)
        except httpx2.HTTPError as error:
            raise SetupError(f"GitHub cannot be reached: {error}") from None
        if not reply.is_success:
            said = f"GitHub answered {reply.status_code}: {one_line(reply.text, 300)}"
            if reply.status_code in (403, 404):
                said += "; the job needs `pull-requests: write`,"
                said += " and Actions must be allowed to create pull requests"
            raise SetupError(said)
        return reply.json()


@dataclass(frozen=True)
class Branch:
    name: str
    tip: str = ""  # empty if there is no such branch
    subject: str = ""  # of the tip
    has_others_work: bool = False


class Remote:
    """Makes and pushes metafix's commits. The working tree and the index stay as the job left them."""

    def __init__(self, token: str) -> None:
        key = f"http.{os.environ.get('GITHUB_SERVER_URL', 'https://github.com')}/.extraheader"
        credentials = base64.b64encode(f"x-access-token:{token}".encode()).decode()
        # An empty value drops the header that a checkout may have kept.
        settings = [(key, ""), (key, f"Authorization: basic {credentials}"), ("core.hooksPath", os.devnull)]
        self._variables = {"GIT_CONFIG_COUNT": str(len(settings))}
        for index, (name, value) in enumerate(settings):
            self._variables |= {f"GIT_CONFIG_KEY_{index}": name, f"GIT_CONFIG_VALUE_{index}": value}
        for role in ("AUTHOR", "COMMITTER"):
            self._variables |= {f"GIT_{role}_NAME": AUTHOR, f"GIT_{role}_EMAIL": EMAIL}
        self._top = "."
        self._top = self._git("rev-parse", "--show-toplevel")

    def commit(self, parent: str, proposal: ProposedPatch) -> str:
        """Commit the proposal's patch on top of `parent`, and return the commit's id."""
        if not self._git("rev-list", "--ignore-missing", "--max-count=1", "--end-of-options", parent):
            self._git("fetch", "--quiet", "--end-of-options", "origin", parent)
        parent = self._git("rev-parse", "--verify", "--end-of-options", f"{parent}^{{commit}}")
        patch = proposal.patch.encode(errors="surrogateescape")
        with tempfile.TemporaryDirectory() as scratch:
            index = f"{scratch}/index"
            self._git("read-tree", parent, index=index)
            for part in filter(None, _START_OF_A_FILE.split(patch)):
                self._apply(part, proposal.folder, index)
            tree = self._git("write-tree", index=index)
        self._require_plain_edits(parent, tree)
        message = _message(proposal.title, tree, [parent])
        return self._git("commit-tree", tree, "-p", parent, given=f"{message}\n".encode())

    def branch(self, name: str) -> Branch:
        """Return the branch as it is now. It is metafix's only if its tip is just as metafix made it."""
        reference = f"refs/heads/{name}"
        listed = (line.split("\t") for line in self._git("ls-remote", "origin", reference).splitlines())
        tip = next((commit for commit, found in listed if found == reference), "")
        if not tip:
            return Branch(name)
        self._git("fetch", "--quiet", "origin", tip)
        # The object itself, since `git log` hides parents in a shallow clone.
        header, _, message = self._git("cat-file", "commit", tip).partition("\n\n")
        tree, *parents = re.findall(r"^(?:tree|parent) (\w+)$", header, re.MULTILINE)
        subject = message.partition("\n")[0]
        is_intact = message == _message(subject, tree, parents) and f"\ncommitter {AUTHOR} <" in header
        return Branch(name, tip, subject, has_others_work=not is_intact)

    def push(self, commit: str, branch: Branch) -> None:
        """Replace the branch with `commit`, unless it has moved since it was read."""
        lease = f"--force-with-lease=refs/heads/{branch.name}:{branch.tip}"
        self._git("push", "--quiet", lease, "origin", f"{commit}:refs/heads/{branch.name}")

    def _apply(self, patch: bytes, folder: str, index: str) -> None:
        """Apply one file's patch to the index."""
        command = ["apply", "--cached", "--whitespace=nowarn", f"--directory={folder}"]
        try:
            self._git(*command, given=patch, index=index)
        except SetupError:
            if b"\r\n" not in patch:
                raise
            # The patch is of a checkout, where git may have turned some or all of the file's LFs into CRLFs.
            self._git(*command, "--ignore-whitespace", given=patch.replace(b"\r\n", b"\n"), index=index)

    def _require_plain_edits(self, parent: str, tree: str) -> None:
        """Refuse what no repair does. The job that made the patch ran the project's code."""
        fields = self._git("diff-tree", "-r", "-z", parent, tree).split("\0")[:-1]
        if not fields:
            raise SetupError("the patch changes nothing")
        for change, path in zip(fields[::2], fields[1::2], strict=True):
            comes_or_goes = _NEW_OR_DELETED_FILE.fullmatch(change) and is_own_file(path, Path(self._top))
            is_new_test = _NEW_FILE.fullmatch(change) and is_test_module(path, Path(self._top))
            if not (comes_or_goes or is_new_test or _EDIT_OF_A_REGULAR_FILE.fullmatch(change)):
                raise SetupError(f"the patch is refused: it does more to {path} than edit its text")
            if path.startswith(".github/") and not path.endswith(".py"):
                raise SetupError(f"the patch is refused: it changes {path}, which configures the repository")

    def _git(self, *arguments: str, given: bytes = b"", index: str = "") -> str:
        environment = os.environ | self._variables | ({"GIT_INDEX_FILE": index} if index else {})
        done = subprocess.run(
            ["git", *arguments], cwd=self._top, input=given, env=environment, capture_output=True
        )
        if done.returncode:
            raise SetupError(f"git {arguments[0]}: {one_line(done.stderr.decode(errors='replace'), 300)}")
        return os.fsdecode(done.stdout).strip()


def _message(subject: str, tree: str, parents: list[str]) -> str:
    """Return a commit message whose last line no longer fits once the commit is amended or rebased.

    The committer alone would not tell, since every workflow commits under the same name.
    """
    return f"{subject}\n\nMetafix-Digest: {short_digest(' '.join([tree, *parents, subject]))}"


PREFIX = "metafix/"
MOST_CHARACTERS = 65_536  # GitHub's limit
# People and bots share a body with metafix, whose part lies between two marks. The first holds a digest of
# that part, which shows whether anyone has edited it. The last names the patch and the failures it fixes.
_OPENING = "<!-- metafix"
_MARK = re.compile(rf"{_OPENING} (\w+) ([\w ]+) -->")
_PART = re.compile(rf"{_OPENING}-text (\w+) -->\n((?:(?!{_OPENING}).)*)\n{_MARK.pattern}", re.DOTALL)
_ANY_MARK = re.compile(rf"{_OPENING}(-text)? [\w ]+ -->")


class Mark(NamedTuple):
    patch: str  # a digest, as is each failure
    failures: list[str]

    def __str__(self) -> str:
        return f"{_OPENING} {self.patch} {' '.join(self.failures)} -->"


def mark_of(body: str | None) -> Mark:
    """Return the body's mark, or an empty one if it has none."""
    found = _MARK.search(body or "")
    return Mark(found[1], found[2].split()) if found else Mark("", [])


def described(body: str | None, text: str, mark: Mark | None) -> str:
    """Return `body` with `text` in place of metafix's part, or after it if someone has edited that part."""
    body = (body or "").replace("\r\n", "\n")  # as GitHub's editor saves it
    part = next((each for each in _PART.finditer(body) if each[1] == short_digest(each[2])), None)
    if part:
        before, after = body[: part.start()], body[part.end() :]
    else:
        before, after = f"{body}\n\n" if body else "", "\n"
    before, after = _ANY_MARK.sub("", before), _ANY_MARK.sub("", after)
    # The text quotes the project's code and output, which must not pass for a mark.
    text = text.replace("\r", "").replace(_OPENING, "<!--  metafix")
    whole = before + _marked(text, mark) + after
    if len(whole) <= MOST_CHARACTERS:
        return whole
    return before + _marked("The description does not fit here. See the job's summary.", mark) + after


def _marked(text: str, mark: Mark | None) -> str:
    return f"{_OPENING}-text {short_digest(text)} -->\n{text}\n{mark}" if mark else text


class PullRequests:
    def __init__(self, event: Trigger, token: str) -> None:
        self._event, self._api, self._remote = event, Api(token), Remote(token)

    def propose(self, proposal: ProposedPatch) -> tuple[str, Any]:
        """Open or update the proposal's pull request, and return what was done and the pull request."""
        ours = [pull for pull in self._api.pulls(self._event.branch) if self._is_ours(pull)]
        alike = [pull for pull in ours if self._is_for(pull, proposal)]
        still_open = [pull for pull in alike if pull["state"] == "open"]
        drafts = [pull for pull in still_open if _is_suggestion(pull)]
        repairs = [pull for pull in still_open if not _is_suggestion(pull)]
        declined = [pull for pull in alike if not pull.get("merged_at") and _has_patch(pull, proposal)]
        if declined and not still_open:
            return "This patch was turned down in", declined[0]
        if proposal.is_draft and repairs:
            return "A repair is already open in", repairs[0]
        if existing := drafts if proposal.is_draft else repairs:
            done, pull = self._update(existing[0], proposal)
        else:
            in_use = {pull["head"]["ref"] for pull in ours if pull["state"] == "open"}
            done, pull = "Opened", self._open(proposal, self._free_branch(proposal, in_use))
        if not proposal.is_draft:
            for draft in drafts:
                self._close(draft, f"Replaced by the repair in #{pull['number']}.")
        return done, pull

    def _open(self, proposal: ProposedPatch, branch: Branch) -> Any:
        self._remote.push(self._remote.commit(self._event.commit, proposal), branch)
        return self._api.open(
            title=proposal.title,
            body=described("", proposal.body, _mark(proposal)),
            head=branch.name,
            base=self._event.branch,
            draft=proposal.is_draft,
        )

    def _update(self, pull: Any, proposal: ProposedPatch) -> tuple[str, Any]:
        branch = self._remote.branch(pull["head"]["ref"])
        if branch.has_others_work:
            return "Someone has added to the branch, so nothing was changed in", pull
        commit = self._remote.commit(self._event.commit, proposal)
        # The same patch again would only cost its reviews and another round of checks.
        if not (branch.tip and _has_patch(pull, proposal)):
            self._remote.push(commit, branch)
        pull = self._reread(pull)
        fields = {"body": described(pull["body"], proposal.body, _mark(proposal))}
        if pull["title"] == branch.subject:  # otherwise someone has renamed it
            fields["title"] = proposal.title
        return "Updated", self._api.edit(pull, **fields)

    def _close(self, pull: Any, reason: str) -> None:
        if not self._remote.branch(pull["head"]["ref"]).has_others_work:
            # Without a mark, since it would look as if a person had turned the patch down.
            self._api.edit(pull, state="closed", body=described(self._reread(pull)["body"], reason, None))

    def _reread(self, pull: Any) -> Any:
        """Return the pull request as it is now. Bots edit a body within moments of a push."""
        pulls = self._api.pulls(self._event.branch)
        return next((each for each in pulls if each["number"] == pull["number"]), pull)

    def _free_branch(self, proposal: ProposedPatch, in_use: set[str]) -> Branch:
        """Return the first branch for this failure that has no open pull request and nobody else's work."""
        stem = self._branch_name(proposal)
        names = (stem if number == 1 else f"{stem}-{number}" for number in count(1))
        branches = (self._remote.branch(name) for name in names if name not in in_use)
        return next(branch for branch in branches if not branch.has_others_work)

    def _branch_name(self, proposal: ProposedPatch) -> str:
        kind = "suggestion" if proposal.is_draft else "repair"
        return f"{PREFIX}{kind}-{short_digest(f'{self._event.branch} {min(proposal.failures)}')}"

    def _is_for(self, pull: Any, proposal: ProposedPatch) -> bool:
        """Return whether it fixes one of the same failures. Its branch tells, if its mark was deleted."""
        if failures := mark_of(pull["body"]).failures:
            return not set(failures).isdisjoint(proposal.failures)
        return bool(pull["head"]["ref"].startswith(self._branch_name(proposal)))

    def _is_ours(self, pull: Any) -> bool:
        """Return whether it is from a branch of metafix's. Anyone can copy a branch's name into a fork."""
        head = pull["head"]
        return (
            head["ref"].startswith(PREFIX) and (head["repo"] or {}).get("full_name") == self._api.repository
        )


def _is_suggestion(pull: Any) -> bool:
    return bool(pull["head"]["ref"].startswith(f"{PREFIX}suggestion-"))


def _mark(proposal: ProposedPatch) -> Mark:
    return Mark(short_digest(proposal.patch), proposal.failures)


def _has_patch(pull: Any, proposal: ProposedPatch) -> bool:
    return mark_of(pull["body"]).patch == short_digest(proposal.patch)
