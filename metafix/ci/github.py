"""The repository that a GitHub Actions job runs for: its event, its API and its branches."""

import base64
import json
import os
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import httpx2

from metafix.errors import SetupError
from metafix.text import one_line

AUTHOR, EMAIL = "github-actions[bot]", "41898282+github-actions[bot]@users.noreply.github.com"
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
            remedy = (
                "; the job needs `pull-requests: write`, and Actions must be allowed to create pull requests"
            )
            said = f"GitHub answered {reply.status_code}: {one_line(reply.text, 300)}"
            raise SetupError(said + remedy * (reply.status_code in (403, 404)))
        return reply.json()


class Remote:
    """Commits are made without the working tree or the index, which stay as the job left them."""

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

    def commit(self, parent: str, patch: bytes, folder: str, message: str) -> str:
        if not self._git("rev-list", "--ignore-missing", "--max-count=1", "--end-of-options", parent):
            self._git("fetch", "--quiet", "--end-of-options", "origin", parent)
        with tempfile.TemporaryDirectory() as scratch:
            index = f"{scratch}/index"
            self._git("read-tree", parent, index=index)
            self._git(
                "apply", "--cached", *[f"--directory={folder}"] * bool(folder), given=patch, index=index
            )
            return self._git(
                "commit-tree", self._git("write-tree", index=index), "-p", parent, given=message.encode()
            )

    def tip(self, branch: str) -> str:
        return self._git("ls-remote", "origin", f"refs/heads/{branch}").partition("\t")[0]

    def is_ours(self, commit: str) -> bool:
        self._git("fetch", "--quiet", "origin", commit)
        return self._git("log", "--max-count=1", "--format=%ce", commit) == EMAIL

    def push(self, commit: str, branch: str, replacing: str) -> None:
        lease = f"--force-with-lease=refs/heads/{branch}:{replacing}"
        self._git("push", "--quiet", lease, "origin", f"{commit}:refs/heads/{branch}")

    def _git(self, *arguments: str, given: bytes = b"", index: str = "") -> str:
        environment = os.environ | self._variables | ({"GIT_INDEX_FILE": index} if index else {})
        done = subprocess.run(
            ["git", *arguments], cwd=self._top, input=given, env=environment, capture_output=True
        )
        if done.returncode:
            raise SetupError(f"git {arguments[0]}: {one_line(done.stderr.decode(errors='replace'), 300)}")
        return done.stdout.decode().strip()
