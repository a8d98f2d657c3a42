"""Watches the attempts in plain code. Its response is free: a few lines in the next prompt."""

import difflib
from collections.abc import Sequence

from metafix.archive import Judged, Node
from metafix.judge.verdict import Outcome, Verdict
from metafix.source.workspace import Workspace
from metafix.text import one_line

NOTE_CHARACTERS, ERROR_CHARACTERS = 900, 160


def note(attempts: Sequence[Node], workspace: Workspace, withholds: bool) -> str:
    """What was tried and what it led to, newest first, after any sign of being stuck."""
    lines = [sign] if (sign := stuck_sign(attempts)) else []
    for line in dict.fromkeys(f"Tried: {summary(node, workspace, withholds)}" for node in reversed(attempts)):
        room = NOTE_CHARACTERS - sum(len(earlier) + 1 for earlier in lines)
        if len(line) > room and any(earlier.startswith("Tried") for earlier in lines):
            break
        lines.append(one_line(line, room))
    return "\n".join(lines)


def stuck_sign(attempts: Sequence[Node]) -> str | None:
    if not attempts:
        return None
    last = attempts[-1]
    if last.repeats is last.parent:
        return "Your last reply left the code unchanged. It is faulty, so something must change."
    if last.repeats:
        return "Your last reply repeated an earlier patch. Try a different idea."
    verdicts = [node.candidate.verdict for node in attempts if isinstance(node, Judged)]
    if len(verdicts) >= 3 and verdicts[-1].passing == verdicts[-3].passing != verdicts[-2].passing:
        return "The attempts go back and forth, fixing some cases by breaking others. Find one rule for both."
    failures = [list(map(_symptom, verdict.failures)) for verdict in verdicts[-2:]]
    if len(failures) == 2 and failures[0] and failures[0] == failures[1]:
        return "The last two patches failed in just the same way. The cause is somewhere else."
    return None


def summary(node: Node, workspace: Workspace, withholds: bool) -> str:
    if not isinstance(node, Judged):
        return node.version.note
    assert node.parent and node.parent.candidate
    added = [
        line[1:].strip()
        for path, text in node.candidate.changes.items()
        for line in difflib.unified_diff(
            workspace.text(path, node.parent.candidate.changes).split("\n"), text.split("\n"), n=0
        )
        if line.startswith("+") and not line.startswith("+++")
    ]
    patch = one_line("; ".join(filter(None, added)) or "a deletion", 90)
    if withholds:
        return f"`{patch}`: {node.version.fate}"
    return f"`{patch}`: {node.version.note}{_led_to(node.parent.candidate.verdict, node.candidate.verdict)}"


def _symptom(outcome: Outcome) -> tuple[str, str, str]:
    return outcome.name, outcome.actual, outcome.difference


def _led_to(before: Verdict, after: Verdict) -> str:
    known = set(map(_symptom, before.failures))
    news = next((each for each in after.failures if _symptom(each) not in known), None)
    if not news:
        return "; it fails as before" if after.failures and after.passing == before.passing else ""
    case = news.name if news.is_test else news.given
    return f"; {one_line(case, 80)} then gave {one_line(news.difference or news.actual, ERROR_CHARACTERS)}"
