"""The repository that a GitHub Actions job runs for: its event and its API."""

import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import httpx2

from metafix.errors import SetupError
from metafix.text import one_line

PAGE, MOST_PAGES = 100, 10


class Event:
    def __init__(self) -> None:
        path = os.environ.get("GITHUB_EVENT_PATH")
        event = json.loads(Path(path).read_bytes()) if path else {}
        head, run = (event.get("pull_request") or {}).get("head"), event.get("workflow_run")
        source = head["repo"] if head else run["head_repository"] if run else None
        # A fork that has been deleted is null.
        self.is_from_fork = bool(head or run) and (source or {}).get("full_name") != os.environ.get(
            "GITHUB_REPOSITORY"
        )
        self.has_secrets = os.environ.get("GITHUB_EVENT_NAME") != "pull_request"
        self.is_tag = os.environ.get("GITHUB_REF_TYPE") == "tag"
        self.branch: str = (
            head["ref"] if head else run["head_branch"] if run else os.environ.get("GITHUB_REF_NAME", "")
        )
        self.commit: str = (
            head["sha"] if head else run["head_sha"] if run else os.environ.get("GITHUB_SHA", "HEAD")
        )


class Api:
    def __init__(self, token: str) -> None:
        self.repository = os.environ["GITHUB_REPOSITORY"]
        self._client = httpx2.Client(
            base_url=f"{os.environ['GITHUB_API_URL']}/repos/{self.repository}",
            headers={"Authorization": f"Bearer {token}", "Accept": "application/vnd.github+json"},
            timeout=60,
        )

    def pulls(self, base: str) -> Iterator[Any]:
        """Open and closed, the newest first."""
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
