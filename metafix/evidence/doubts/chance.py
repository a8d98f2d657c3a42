"""Doubt: the search tries thousands of edits, so an unlikely one may fit a call or two by luck."""

import re
from collections.abc import Iterator
from difflib import SequenceMatcher

from metafix.evidence.candidate import MINED, Candidate, Doubt
from metafix.evidence.doubts.change import Change
from metafix.evidence.doubts.study import Study

LIKELY_COST = 3
_OFF_BY_ONE = re.compile(r"(?<=[\w)\]]) *[-+] *1\b(?!\.)")
_TOKEN = re.compile(r"""[a-zA-Z]{0,2}(?:'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*")|\d[\w.]*|\w+|\S""")


def chance(study: Study, candidate: Candidate) -> Iterator[Doubt]:
    # A mined rule has a second witness: the repair that taught it.
    is_taught = candidate.origin.sole_rule.startswith(MINED)
    if study.origin.is_trusted or is_taught or not study.has_few_calls:
        return
    # An error, or the history, may have named what is put in.
    is_named = candidate.is_indivisible or any(_had_crashed(study, change) for change in study.changes)
    if candidate.origin.cost <= LIKELY_COST and (is_named or not study.is_unwitnessed):
        return
    is_backed = is_named or not study.is_thin or candidate.origin.cost <= LIKELY_COST
    only_moves = study.is_thin and not any(change.added or change.removed for change in study.changes)
    if only_moves or not all(_undoes_a_slip(change, is_backed) for change in study.changes):
        text = "Only one or two examples fail without it, and of many edits tried, one may fit by chance."
        yield Doubt("arbitrary", text, study.question)


def _had_crashed(study: Study, change: Change) -> bool:
    """On a line that it changes."""
    ends = (outcome.frames[-1] for outcome in study.targets if outcome.error and outcome.frames)
    return any(frame.path == change.path and frame.line in change.old.lines for frame in ends)


def _undoes_a_slip(change: Change, is_backed: bool) -> bool:
    """One name or constant is exchanged or put in, or only signs are; in one place or in several alike."""
    texts = [side.changed_text for side in (change.old, change.new)]
    return any(
        _is_one_token(_TOKEN.findall(old), _TOKEN.findall(new), is_backed)
        for old, new in (texts, [_OFF_BY_ONE.sub("~", text) for text in texts])
    )


def _is_one_token(old: list[str], new: list[str], is_backed: bool) -> bool:
    opcodes = SequenceMatcher(None, old, new, autojunk=False).get_opcodes()
    swaps = {(tuple(old[i:j]), tuple(new[k:m])) for tag, i, j, k, m in opcodes if tag != "equal"}
    sorts = [[list(filter(None, map(_sort, side))) for side in swap] for swap in swaps]
    if not any(was for was, _ in swaps):
        added = [sort for _, now in sorts for sort in now]
        return len(added) <= 1 and (is_backed or (bool(swaps) and "name" not in added))
    if not is_backed and any(tag == "replace" and old[i - 1] == "." for tag, i, *_ in opcodes):
        return False  # another method does something else, which is seldom a slip of the pen
    return len(swaps) == 1 and all(len(was) <= 1 and was == now for was, now in sorts)


def _sort(token: str) -> str:
    """Empty for a sign."""
    if (
        token in ("True", "False", "None")
        or (token.isupper() and len(token) > 2)
        or token[0].isdigit()
        or token[-1] in "'\""
    ):
        return "constant"
    return "name" * (token.isidentifier() and token not in ("not", "in", "is", "and", "or"))
