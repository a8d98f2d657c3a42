"""One pull request for each failure, however many runs meet it."""

import re
from typing import Any

from metafix.ci.github import Api, Event, Remote
from metafix.report.proposals import Proposal, digest

PREFIX = "metafix/"
# A body's last line, which holds the digests of its patch and of its failures.
_MARK = re.compile(r"<!-- metafix (\w+) ([\w ]+) -->\s*\Z")


class PullRequests:
    def __init__(self, event: Event, token: str) -> None:
        self._event, self._api, self._remote = event, Api(token), Remote(token)
        self._earlier = [pull for pull in self._api.pulls(event.branch) if self._is_ours(pull)]

    def propose(self, proposal: Proposal) -> tuple[str, Any]:
        """What was done, and to which pull request."""
        alike = [pull for pull in self._earlier if _failures(pull).intersection(proposal.failures)]
        is_open = [pull for pull in alike if pull["state"] == "open"]
        repairs, drafts = ([p for p in is_open if _is_suggestion(p) == wanted] for wanted in (False, True))
        for pull in alike if not is_open else ():
            if not pull.get("merged_at") and _patch(pull) == _changes(proposal):
                return "This patch was turned down in", pull
        if proposal.is_draft and repairs:
            return "A repair is already open in", repairs[0]
        done, pull = self._publish(proposal, next(iter(drafts if proposal.is_draft else repairs), None))
        for draft in drafts if not proposal.is_draft else ():
            self._api.edit(draft, state="closed", body=f"Replaced by the repair in #{pull['number']}.")
        return done, pull

    def _publish(self, proposal: Proposal, pull: Any) -> tuple[str, Any]:
        kind = "suggestion" if proposal.is_draft else "repair"
        name = digest(f"{self._event.branch} {min(proposal.failures)}")
        branch = pull["head"]["ref"] if pull else f"{PREFIX}{kind}-{name}"
        tip = self._remote.tip(branch)
        if pull and tip and not self._remote.is_ours(tip):
            return "Someone has added to the branch, so nothing was changed in", pull
        patch = proposal.patch.encode(errors="surrogateescape")
        commit = self._remote.commit(self._event.commit, patch, proposal.folder, proposal.title)
        # The same patch again would only cost its reviews and another round of checks.
        if not (pull and tip and _patch(pull) == _changes(proposal)):
            self._remote.push(commit, branch, replacing=tip)
        body = f"{proposal.body}\n<!-- metafix {_changes(proposal)} {' '.join(proposal.failures)} -->\n"
        if pull:
            return "Updated", self._api.edit(pull, title=proposal.title, body=body)
        return "Opened", self._api.open(
            title=proposal.title, body=body, head=branch, base=self._event.branch, draft=proposal.is_draft
        )

    def _is_ours(self, pull: Any) -> bool:
        """Anyone can copy a body and a branch's name into a fork."""
        head = pull["head"]
        return (
            head["ref"].startswith(PREFIX) and (head["repo"] or {}).get("full_name") == self._api.repository
        )


def _is_suggestion(pull: Any) -> bool:
    return bool(pull["head"]["ref"].startswith(f"{PREFIX}suggestion-"))


def _changes(proposal: Proposal) -> str:
    return digest(proposal.patch)


def _patch(pull: Any) -> str:
    return mark[1] if (mark := _MARK.search(pull["body"] or "")) else ""


def _failures(pull: Any) -> set[str]:
    return set(mark[2].split()) if (mark := _MARK.search(pull["body"] or "")) else set()
