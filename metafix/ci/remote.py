"""Makes metafix's commits and pushes them, and tells them from everyone else's."""

import base64
import os
import re
import subprocess
import tempfile
from dataclasses import dataclass

from metafix.errors import SetupError
from metafix.report.proposals import Proposal, digest
from metafix.text import one_line

AUTHOR, EMAIL = "github-actions[bot]", "41898282+github-actions[bot]@users.noreply.github.com"
_START_OF_A_FILE = re.compile(rb"^(?=--- a/.*\n\+\+\+ b/.*\n@@ )", re.MULTILINE)
_EDIT_OF_A_REGULAR_FILE = re.compile(r":(100\d+) \1 \w+ \w+ M")


@dataclass(frozen=True)
class Branch:
    name: str
    tip: str = ""  # empty if there is no such branch
    subject: str = ""  # of the tip
    has_others_work: bool = False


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

    def commit(self, parent: str, proposal: Proposal) -> str:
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
            if not _EDIT_OF_A_REGULAR_FILE.fullmatch(change):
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
    return f"{subject}\n\nMetafix-Digest: {digest(' '.join([tree, *parents, subject]))}"
