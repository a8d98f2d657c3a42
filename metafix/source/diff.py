"""Comparing and merging versions of a file: hunks, three-way merges and unified diffs."""

import difflib
import io
import os
import re
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from metafix.project import relative
from metafix.source.syntax import split_lines

# What a file holds when there is none: before a patch creates it, or after one deletes it. Code that
# reads it sees an empty module, so only what writes, merges or prints files has to know. Stores hold it.
NO_FILE = b"# metafix: no such file\n"
_HEADER = re.compile(
    rb"^--- (?:a/([^\t\n]+)\t?|/dev/null)\n\+\+\+ (?:b/([^\t\n]+)\t?|/dev/null)\n(?=@@ )", re.MULTILINE
)
_LONG = 2000  # items, above which an exact comparison is too slow


def opcodes(old: Sequence[Hashable], new: Sequence[Hashable]) -> Sequence[tuple[str, int, int, int, int]]:
    """Return `difflib`'s steps from `old` to `new`: `(tag, i, j, k, m)` turns `old[i:j]` into `new[k:m]`."""
    return _matcher(old, new).get_opcodes()


def differences(old: Sequence[Hashable], new: Sequence[Hashable]) -> list[tuple[int, int, int, int]]:
    """Return `(i, j, k, m)` for each place where `old[i:j]` became another `new[k:m]`."""
    return [(i, j, k, m) for tag, i, j, k, m in opcodes(old, new) if tag != "equal"]


def likeness(one: Sequence[Hashable], other: Sequence[Hashable]) -> float:
    """Return how alike two sequences are, from 0 to 1."""
    return _matcher(one, other).ratio()


def _matcher(old: Sequence[Hashable], new: Sequence[Hashable]) -> "difflib.SequenceMatcher[Hashable]":
    return difflib.SequenceMatcher(None, old, new, autojunk=len(old) > _LONG)


@dataclass(frozen=True, order=True)
class Hunk:
    """`lines` take the place of the base's lines from `start` up to `end`, counted from 0."""

    path: str
    start: int
    end: int
    lines: tuple[str, ...]

    def overlaps(self, other: "Hunk") -> bool:
        """Return whether both change one line, or insert at one place."""
        is_same_place = (self.start, self.end) == (other.start, other.end)
        return self.path == other.path and (
            is_same_place or (self.start < other.end and other.start < self.end)
        )


def file_hunks(path: str, before: str, after: str) -> Iterator[Hunk]:
    """Yield the edits that turn `before` into `after`, as small as lines allow."""
    return _hunks(path, split_lines(before), split_lines(after), _without_style)


def patched(text: str, chosen: Iterable[Hunk]) -> str:
    """Return `text` with the hunks applied. They must not overlap."""
    return "".join(_patched(split_lines(text), chosen))


def _hunks(path: str, old: list[str], new: list[str], key: Callable[[str], str]) -> Iterator[Hunk]:
    """Yield the hunks from `old` to `new`. Lines with one key are paired, each as a hunk of its own."""
    for _, i, j, k, m in opcodes(list(map(key, old)), list(map(key, new))):
        if j - i == m - k:
            pairs = zip(range(i, j), new[k:m], strict=True)
            yield from (Hunk(path, at, at + 1, (line,)) for at, line in pairs if line != old[at])
        else:
            yield Hunk(path, i, j, tuple(new[k:m]))


def _patched(lines: list[str], chosen: Iterable[Hunk], first: int = 0) -> list[str]:
    lines = list(lines)
    for hunk in sorted(chosen, reverse=True):
        lines[hunk.start - first : hunk.end - first] = hunk.lines
    return lines


def _without_style(line: str) -> str:
    """Return the line without its spacing, its choice of quotes and its trailing comment."""
    code = line if line.lstrip().startswith("#") else line.partition("  #")[0]
    return "".join(code.replace("'", '"').split())


@dataclass(frozen=True)
class Merged:
    data: bytes
    conflicts: list[int] = field(default_factory=list)  # lines of the edited file; `data` marks both sides


def with_edits_kept(edited: bytes, versions: Sequence[bytes], wanted: bytes) -> Merged:
    """Return `wanted` with the user's edits, where `edited` began as one of `versions`."""
    base = _nearest(edited, versions)
    others = [version for version in versions if version != wanted]
    if base == wanted and others:
        # Being nearest to `wanted` does not show that nothing is left of the other version.
        other = _nearest(edited, others)
        if any(own.overlaps(its) for own in _byte_hunks(base, edited) for its in _byte_hunks(base, other)):
            base = other
    return three_way(base, edited, wanted)


def three_way(base: bytes, edited: bytes, wanted: bytes) -> Merged:
    """Return `edited` with the changes from `base` to `wanted`. Lines that both changed are a conflict."""
    if edited in (base, wanted):
        return Merged(wanted)
    if NO_FILE in (base, edited, wanted):
        return _as_whole_files(base, edited, wanted)
    ending = _ending(edited)
    if ending != _ending(base):  # an editor or a checkout has converted the file
        base, wanted = (data.replace(b"\r\n", b"\n").replace(b"\n", ending) for data in (base, wanted))
    if edited.endswith(ending) and not base.endswith(ending):  # ending the last line is no edit of it
        base, wanted = (data.removesuffix(ending) + ending for data in (base, wanted))
    lines, own, stored = _byte_lines(base), _byte_hunks(base, edited), _byte_hunks(base, wanted)
    merged: list[str] = []
    conflicts, done, shift, newline = [], 0, 0, ending.decode()
    for region in _overlapping({*own, *stored}):
        start, end = region[0].start, max(hunk.end for hunk in region)
        old = lines[start:end]
        ours, theirs = (_patched(old, set(region).intersection(side), start) for side in (own, stored))
        merged += lines[done:start]
        if theirs in (old, ours):
            merged += ours
        elif ours == old:
            merged += theirs
        else:
            merged += ["<<<<<<< your edit", *ours, "=======", *theirs, ">>>>>>> stored version" + newline]
            conflicts.append(start + shift + 1)
        done, shift = end, shift + len(ours) - len(old)
    merged += lines[done:]
    # A last line without an ending may no longer be the last.
    ended = (line if line.endswith(("\n", "\r")) else line + newline for line in merged[:-1])
    return Merged("".join([*ended, *merged[-1:]]).encode("latin-1"), conflicts)


def _as_whole_files(base: bytes, edited: bytes, wanted: bytes) -> Merged:
    """Merge a file that one side creates or deletes, which conflicts with any edit by the other side."""
    if wanted == base:
        return Merged(edited)
    if edited.splitlines() == base.splitlines():
        return Merged(wanted)
    ours, theirs = ([] if data == NO_FILE else data.splitlines() for data in (edited, wanted))
    lines = [b"<<<<<<< your edit", *ours, b"=======", *theirs, b">>>>>>> stored version", b""]
    return Merged(_ending(edited).join(lines), [1])


def shares_context(data: bytes, before: bytes, after: bytes) -> bool:
    """Return whether `data` has one side of each hunk of that patch, with the context that a diff shows."""
    text, old, new = b"\n".join(data.splitlines()), before.splitlines(), after.splitlines()
    for group in _matcher(old, new).get_grouped_opcodes():
        (_, i, _, k, _), (_, _, j, _, m) = group[0], group[-1]
        if b"\n".join(old[i:j]) not in text and b"\n".join(new[k:m]) not in text:
            return False
    return True


def _byte_lines(data: bytes) -> list[str]:
    # Latin-1 has a character for each byte, so a merge touches no encoding and no line ending.
    return [line.decode("latin-1") for line in data.splitlines(keepends=True)]


def _byte_hunks(before: bytes, after: bytes) -> list[Hunk]:
    return list(_hunks("", _byte_lines(before), _byte_lines(after), lambda line: line.rstrip("\r\n")))


def _overlapping(hunks: Iterable[Hunk]) -> list[list[Hunk]]:
    """Return the hunks in order, with those that overlap in one group."""
    groups: list[list[Hunk]] = []
    for hunk in sorted(hunks):
        if groups and any(map(hunk.overlaps, groups[-1])):
            groups[-1].append(hunk)
        else:
            groups.append([hunk])
    return groups


def _nearest(edited: bytes, versions: Sequence[bytes]) -> bytes:
    """Return the first of the versions from which the fewest lines were changed."""

    def distance(version: bytes) -> int:
        return sum(max(j - i, m - k) for i, j, k, m in differences(version.splitlines(), edited.splitlines()))

    return min(dict.fromkeys(versions), key=distance)


def _ending(data: bytes) -> bytes:
    return b"\r\n" if 2 * data.count(b"\r\n") > data.count(b"\n") else b"\n"


def text_diff(before: str, after: str, context: int = 3) -> list[str]:
    """Return the lines of a unified diff to read, from its first `@@` on and without line endings."""
    return list(difflib.unified_diff(before.splitlines(), after.splitlines(), n=context, lineterm=""))[2:]


def unified(before: Mapping[str, bytes], after: Mapping[str, bytes]) -> bytes:
    """Return a diff for `git apply`, in bytes because it must have each file's encoding and line endings."""
    return b"".join(line for path in sorted(after) for line in _file_diff(path, before[path], after[path]))


def _file_diff(path: str, before: bytes, after: bytes) -> Iterator[bytes]:
    if (before, after) == (b"", NO_FILE):  # with no line to remove, only git's own header can say this
        yield b"diff --git a/%b b/%b\ndeleted file mode 100644\n\n" % (os.fsencode(path), os.fsencode(path))
    old, new = ([] if data == NO_FILE else io.BytesIO(data).readlines() for data in (before, after))
    if (before, after) == (NO_FILE, b""):  # git refuses a hunk that adds no line
        new = [b""]
    labels = _labels(None if before == NO_FILE else path, None if after == NO_FILE else path)
    for line in difflib.diff_bytes(difflib.unified_diff, old, new, *labels):
        yield line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n"


def from_here(patch: bytes, root: Path) -> tuple[bytes, str | None]:
    """Return the diff with paths from the working directory, and advice if `git apply` needs a flag.

    `diff --git` headers would not help: with them, git skips a file outside that directory in silence.
    """
    paths = {
        name: relative(root / os.fsdecode(name), Path.cwd())
        for names in _HEADER.findall(patch)
        for name in filter(None, names)
    }
    moved = _HEADER.sub(lambda found: b"--- %b\n+++ %b\n" % _labels(*map(paths.get, found.groups())), patch)
    outside = next((path for path in paths.values() if path.startswith("../")), None)
    return moved, outside and f"{outside} is outside this folder, so apply with `git apply --unsafe-paths`"


def _labels(old: str | None, new: str | None) -> tuple[bytes, bytes]:
    """Return the two names in a file's header. None stands for no file."""

    def label(side: bytes, path: str | None) -> bytes:
        if path is None:
            return b"/dev/null"
        return side + os.fsencode(path) + (b"\t" if " " in path else b"")  # git reads spaces up to a tab

    return label(b"a/", old), label(b"b/", new)
