"""Keeps one pull request for each failure, however many runs meet it."""

import re
from itertools import count
from typing import Any, NamedTuple

from metafix.ci.github import Api, Branch, Remote, Trigger
from metafix.report.documents import ProposedPatch, short_digest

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
