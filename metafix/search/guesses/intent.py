"""Tells a slip from a deliberate change. Undoing the first is a repair; undoing the second may lose work."""

import re
from collections.abc import Iterator
from difflib import SequenceMatcher

from metafix.judge.blame import Cause
from metafix.source.definitions import Function, enclosing
from metafix.source.diff import Hunk, file_hunks
from metafix.source.syntax import split_lines
from metafix.source.workspace import Workspace

MOST_TOKENS = 6  # taken out and put in by a slip
MOST_SUBSTITUTIONS = 4
_TOKEN = re.compile(r"""#.*|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'|\d[\w.]*|\w+|[<>=!/*+-]=|//|\*\*|\S""")
# A change that claims to leave behaviour as it was.
_NEUTRAL = re.compile(
    r"(?i)\b(refactor|tid[yi]|clean|simplif|(re)?format(ting)?\b(?! \w)|reformat|lint|style|typo|readab|"
    r"speed|faster|optimi[sz]|perf\b|inline|extract|reorder|renam|docs?\b|comment|type hint|annotat)"
)
_FILLERS = frozenset(
    {"the", "and", "for", "not", "with", "from", "self", "return", "def", "add", "use", "get"}
)


def is_small(workspace: Workspace, hunk: Hunk) -> bool:
    return sum(map(len, _changed_tokens(workspace, hunk))) <= MOST_TOKENS


def is_slip(workspace: Workspace, cause: Cause) -> bool:
    """One small hunk that nothing else in its change speaks of."""
    if len(cause.undoing) != 1:
        return False
    [hunk], change = cause.undoing, cause.change
    text = workspace.files[hunk.path].text
    made, lost = _changed_tokens(workspace, hunk)
    home = enclosing(text, hunk.start + (hunk.end > hunk.start))
    name = home.short_name if home else ""
    # Its tests, its documentation or a comment beside it were changed to match.
    written = [
        "".join(each.lines)
        for path, sides in change.files.items()
        if path not in workspace.files
        for each in file_hunks(path, *sides)
    ]
    if any(token.startswith("#") for token in made) or (name and any(name in each for each in written)):
        return False
    values = [token.strip("'\"") for token in made if token[0] in "'\"0123456789"]
    if _words(" ".join(made)) & _words(change.subject) or set(values) & set(_TOKEN.findall(change.subject)):
        return False
    if _NEUTRAL.search(change.subject):
        return is_small(workspace, hunk) or hunk.end == hunk.start
    lines = "".join(split_lines(text)[hunk.start : hunk.end])
    if not is_small(workspace, hunk) or not lines or _words(f"{name} {lines}") & _words(change.subject):
        return False
    # A setting, a signature or a wording is there to be changed.
    is_body = home and isinstance(home.node, Function) and hunk.start >= home.node.body[0].lineno - 1
    is_wording = any(token[0] in "'\"" and re.search(r"[^\W\d_]{3}", token) for token in made + lost)
    numbers = [float(token) for token in made + lost if re.fullmatch(r"\d+(\.\d+)?", token)]
    return bool(is_body) and not is_wording and max(numbers, default=0) - min(numbers, default=0) in (0, 1)


def substitutions(before: str, after: str) -> list[tuple[str, str]]:
    """The words in quotes that a change replaced, each with its replacement."""
    lines, found = split_lines(before), {}
    for hunk in file_hunks("", before, after):
        for old, new in _differences("".join(lines[hunk.start : hunk.end]), "".join(hunk.lines)):
            if len(old) == len(new) == 1 and all(re.fullmatch(r"""(["'])\w.*\1""", t) for t in old + new):
                found[old[0][1:-1]] = new[0][1:-1]
    return list(found.items())[:MOST_SUBSTITUTIONS]


def _changed_tokens(workspace: Workspace, hunk: Hunk) -> tuple[list[str], list[str]]:
    """Those that the change put in, and those that it took out."""
    now = split_lines(workspace.files[hunk.path].text)[hunk.start : hunk.end]
    pairs = list(_differences("".join(now), "".join(hunk.lines)))
    return [token for made, _ in pairs for token in made], [token for _, lost in pairs for token in lost]


def _differences(one: str, other: str) -> Iterator[tuple[list[str], list[str]]]:
    first, second = _TOKEN.findall(one), _TOKEN.findall(other)
    for tag, i, j, k, m in SequenceMatcher(None, first, second).get_opcodes():
        if tag != "equal":
            yield first[i:j], second[k:m]


def _words(text: str) -> set[str]:
    """By their stems, roughly."""
    words = re.findall(r"[A-Z]?[a-z]{3,}|[A-Z]{3,}", text)
    return {word.lower().removesuffix("s")[:5] for word in words if word.lower() not in _FILLERS}
