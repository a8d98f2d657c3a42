"""What git knows: how the project has changed of late, and which files it ignores."""

import io
import os
import subprocess
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from metafix.errors import SetupError
from metafix.source.files import SourceFile
from metafix.text import one_line

RECENT_COMMITS, MOST_COMMITS = 5, 50
MOST_FILES, LARGEST_FILE = 100, 500_000
GIT_SECONDS = 20


@dataclass(frozen=True)
class Change:
    commit: str  # abbreviated; empty for work that is not committed
    subject: str
    # Each file's text before and after, by its later path from the root; empty where there was no file.
    files: Mapping[str, tuple[str, str]]
    moved: Mapping[str, str] = field(default_factory=dict)  # the earlier path, by the later

    @property
    def title(self) -> str:
        return f'commit {self.commit} "{self.subject}"' if self.commit else "the uncommitted changes"


def recent_changes(root: Path, since: str | None = None, commits: int = RECENT_COMMITS) -> list[Change]:
    """Newest first. A merge counts as one change. Without git there are none, unless `since` insists."""
    span = [f"--max-count={MOST_COMMITS}", f"{commit_of(root, since)}..HEAD"] if since else []
    with suppress(SetupError):
        span = span or [f"--max-count={commits}"]
        log = _git(root, "log", "--first-parent", "--no-show-signature", "--format=%h%x00%P%x00%s", *span)
        entries = [line.decode(errors="replace").split("\0") for line in log.splitlines()]
        changes = [Change("", "", *_files(root, "HEAD"))]
        changes += (
            Change(commit, one_line(subject, 120), *_files(root, parents.split()[0], commit))
            for commit, parents, subject in entries
            if parents  # the first commit of a shallow clone has none
        )
        return [change for change in changes if change.files]
    return []


def commit_of(root: Path, since: str) -> str:
    try:
        return _git(root, "rev-parse", "--verify", "--end-of-options", f"{since}^{{commit}}").decode().strip()
    except SetupError as error:
        raise SetupError(f"--since {since}: no such commit; a shallow clone may lack it ({error})") from None


def path_in_repository(root: Path) -> str:
    """Empty at its top, and outside any."""
    try:
        return os.fsdecode(_git(root, "rev-parse", "--show-prefix")).rstrip("/\n")
    except SetupError:
        return ""


def default_branch(root: Path) -> str:
    """The remote's, or else the one that is checked out."""
    for reference in ("refs/remotes/origin/HEAD", "HEAD"):
        with suppress(SetupError):
            if name := os.fsdecode(_git(root, "symbolic-ref", "--quiet", "--short", reference)).strip():
                return name.removeprefix("origin/")
    return "main"


def ignored(root: Path, paths: Iterable[str]) -> set[str] | None:
    """Those of `paths` that git ignores; None if it cannot say."""
    with suppress(SetupError):
        listed = _git(root, "check-ignore", "-z", "--stdin", given=b"\0".join(map(os.fsencode, paths)))
        return set(map(os.fsdecode, filter(None, listed.split(b"\0"))))
    return None


def _files(root: Path, old: str, new: str = "") -> tuple[dict[str, tuple[str, str]], dict[str, str]]:
    """Without `new`, against the files on disk. Binary and very large files are left out."""
    listing = _git(root, "diff", "--name-status", "-z", "-M", "--relative", old, *filter(None, [new]), "--")
    words, pairs = map(os.fsdecode, listing.split(b"\0")[:-1]), []
    for status in words:
        before = next(words)
        pairs.append((before, next(words) if status[0] in "RC" else before))
    pairs = sorted(pairs, key=lambda pair: not pair[1].endswith(".py"))[:MOST_FILES]
    befores = _blobs(root, [f"{old}:./{before}" for before, _ in pairs])
    paths = [path for _, path in pairs]
    afters = _blobs(root, [f"{new}:./{path}" for path in paths]) if new else (_read(root / p) for p in paths)
    files = {}
    for path, *sides in zip(paths, befores, afters, strict=True):
        if all(len(side) <= LARGEST_FILE and b"\0" not in side for side in sides):
            with suppress(SyntaxError, UnicodeError, LookupError):
                before, after = (SourceFile(root / path, side).text for side in sides)
                files[path] = before, after
    return files, {path: before for before, path in pairs if before != path}


def _blobs(root: Path, names: list[str]) -> Iterator[bytes]:
    asked = b"".join(os.fsencode(name.replace("\n", " ")) + b"\n" for name in names)
    answers = io.BytesIO(_git(root, "cat-file", "--batch=%(objectsize)", given=asked) if names else b"")
    for _ in names:
        size = answers.readline().strip()
        yield answers.read(int(size) + 1)[:-1] if size.isdigit() else b""


def _read(path: Path) -> bytes:
    with suppress(OSError):
        if path.is_file() and not path.is_symlink():
            with path.open("rb") as file:
                return file.read(LARGEST_FILE + 1)
    return b""


def _git(root: Path, *arguments: str, given: bytes = b"") -> bytes:
    """It starts no monitor, takes no lock and fetches nothing."""
    command = ["git", "-C", str(root), "-c", "core.fsmonitor=false", "--no-optional-locks", *arguments]
    environment = os.environ | {"GIT_NO_LAZY_FETCH": "1"}
    try:
        done = subprocess.run(command, input=given, capture_output=True, timeout=GIT_SECONDS, env=environment)
    except (OSError, ValueError, subprocess.TimeoutExpired) as error:
        raise SetupError(f"git cannot be run: {error}") from None
    if done.returncode > 1:  # 1 is check-ignore's "none of them"
        raise SetupError(one_line(done.stderr.decode(errors="replace"), 200))
    return done.stdout
