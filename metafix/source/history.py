"""What git knows: how the project has changed of late, and which files it ignores."""

import io
import os
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from metafix import project
from metafix.errors import SetupError
from metafix.source.diff import NO_FILE
from metafix.source.files import UNDECODABLE, SourceFile, contents
from metafix.text import one_line

RECENT_COMMITS, MOST_COMMITS = 5, 50
MOST_FILES, LARGEST_FILE = 100, 500_000
GIT_SECONDS = 20
DEFAULT_BRANCHES = ("origin/HEAD", "origin/main", "origin/master", "main", "master")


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
    """Return changes newest first, a merge as one. Without git there are none, unless `since` insists."""
    span = [f"--max-count={MOST_COMMITS}", f"{commit_of(root, since)}..HEAD"] if since else []
    with suppress(SetupError):
        span = span or [f"--max-count={commits}"]
        form = ["-z", "--no-show-signature", "--encoding=UTF-8", "--format=%h%x00%P%x00%s"]
        log = _git(root, "log", "--first-parent", *form, *span)
        words = [word.decode(errors="replace") for word in log.split(b"\0")[:-1]]
        entries = zip(words[::3], words[1::3], words[2::3], strict=True)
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


def base_of(root: Path, reference: str | None) -> str:
    """Return the commit that the files on disk are a change to: where HEAD's history left `reference`."""
    try:
        if not reference and (
            any(_entries(root, "HEAD")) or any(p.endswith(".py") for p in _untracked(root))
        ):
            reference = "HEAD"
        for each in [reference] if reference else DEFAULT_BRANCHES:
            with suppress(SetupError):
                return _git(root, "merge-base", "--end-of-options", each, "HEAD").decode()[:12]
    except SetupError as error:
        raise SetupError(f"verify compares the files with a commit, and git says: {error}") from None
    raise SetupError(
        f"HEAD has no commit in common with {reference or 'a default branch'}; name one with --base, "
        "and in a shallow clone fetch the history first"
    )


def changed_since(root: Path, commit: str) -> dict[str, bytes]:
    """Return what the commit held in each file that differs on disk."""
    # An untracked link is most often a shortcut of the user's, to their data.
    names = (name for name in _untracked(root) if name.endswith(".py") or not os.path.islink(root / name))
    before = dict.fromkeys(names, NO_FILE)
    for entry in _entries(root, commit):
        before.setdefault(entry.path, NO_FILE)
        if entry.old_blob.strip(b"0") and not os.path.isdir(root / entry.old_path):
            before[entry.old_path] = _git(root, "cat-file", "blob", entry.old_blob.decode())
    for name in before:
        if os.path.islink(root / name) or os.path.isdir(root / name):
            raise SetupError(
                f"{name} has changed and is a link, a folder or a submodule, so the base cannot be run"
            )
    return {name: data for name, data in before.items() if data != contents(root / name)}


def _untracked(root: Path) -> list[str]:
    """Return the project's own files that git neither tracks nor ignores."""
    names = set(map(os.fsdecode, _git(root, "ls-files", "-z", "--others", "--exclude-standard").split(b"\0")))
    return [name for path in project.walk(root) if (name := project.relative(path, root)) in names]


def path_in_repository(root: Path) -> str:
    """Return the path from the repository's top to `root`, which is empty outside any repository."""
    try:
        return os.fsdecode(_git(root, "rev-parse", "--show-prefix")).rstrip("/\n")
    except SetupError:
        return ""


def default_branch(root: Path) -> str:
    """Return the remote's default branch, or else the one that is checked out."""
    for reference in ("refs/remotes/origin/HEAD", "HEAD"):
        with suppress(SetupError):
            if name := os.fsdecode(_git(root, "symbolic-ref", "--quiet", "--short", reference)).strip():
                return name.removeprefix("origin/")
    return "main"


def unignored(folder: Path) -> set[str]:
    """Return the files under `folder` that git does not ignore. A repository inside it is one entry."""
    listing = _git(folder, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
    return {os.fsdecode(name).removesuffix("/") for name in listing.split(b"\0")[:-1]}


def tracked(folder: Path) -> set[str]:
    """Return the files under `folder` that git tracks; none outside a repository."""
    with suppress(SetupError):
        return set(map(os.fsdecode, _git(folder, "ls-files", "-z").split(b"\0")))
    return set()


def is_marked_generated(root: Path, name: str) -> bool:
    with suppress(SetupError):
        answer = _git(root, "check-attr", "-z", "linguist-generated", "--", name)
        return answer.endswith((b"\0set\0", b"\0true\0"))
    return False


class _Entry(NamedTuple):
    old_path: str
    path: str
    old_blob: bytes
    blob: bytes


def _entries(root: Path, *commits: str) -> Iterator[_Entry]:
    listing = _git(root, "diff", "--raw", "--no-abbrev", "-z", "-M", "--relative", *commits, "--")
    words = iter(listing.split(b"\0")[:-1])
    for summary in words:
        _, _, old_blob, blob, status = summary.split()
        old_path = os.fsdecode(next(words))
        path = os.fsdecode(next(words)) if status.startswith((b"R", b"C")) else old_path
        yield _Entry(old_path, path, old_blob, blob)


def _files(root: Path, old: str, new: str = "") -> tuple[dict[str, tuple[str, str]], dict[str, str]]:
    """Return a Change's `files` and `moved`, less binary and very large files. With no `new`, of the disk."""
    changed = _entries(root, old, new) if new else _entries(root, old)
    entries = sorted(changed, key=lambda entry: not entry.path.endswith(".py"))[:MOST_FILES]
    paths = [entry.path for entry in entries]
    befores = _blobs(root, [entry.old_blob for entry in entries])
    afters = _blobs(root, [entry.blob for entry in entries]) if new else (_read(root / p) for p in paths)
    files = {}
    for path, *sides in zip(paths, befores, afters, strict=True):
        if all(len(side) <= LARGEST_FILE and b"\0" not in side for side in sides):
            with suppress(*UNDECODABLE):
                before, after = (SourceFile(root / path, side).text for side in sides)
                files[path] = before, after
    return files, {entry.path: entry.old_path for entry in entries if entry.old_path != entry.path}


def _blobs(root: Path, names: list[bytes]) -> Iterator[bytes]:
    asked = b"".join(name + b"\n" for name in names)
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
    """Run git so that it starts no monitor, takes no lock and fetches nothing."""
    command = ["git", "-C", str(root), "-c", "core.fsmonitor=false", "--no-optional-locks", *arguments]
    environment = os.environ | {"GIT_NO_LAZY_FETCH": "1"}
    try:
        done = subprocess.run(command, input=given, capture_output=True, timeout=GIT_SECONDS, env=environment)
    except (OSError, ValueError, subprocess.TimeoutExpired) as error:
        raise SetupError(f"git cannot be run: {error}") from None
    if done.returncode:
        raise SetupError(one_line(done.stderr.decode(errors="replace"), 200))
    return done.stdout
