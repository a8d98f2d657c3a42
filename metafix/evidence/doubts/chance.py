"""Doubt: the search tries thousands of edits, so an unlikely one may fit a call or two by luck."""

import re
from collections.abc import Iterator
from difflib import SequenceMatcher

from metafix.evidence.candidate import MINED, Candidate, Doubt
from metafix.evidence.doubts.change import Change
from metafix.evidence.doubts.study import Study, plainest, question

LIKELY_COST = 3
_OFF_BY_ONE = re.compile(r"(?<=[\w)\]]) *[-+] *1\b(?!\.)")
_TOKEN = re.compile(r"""[a-zA-Z]{0,2}(?:'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*")|\d[\w.]*|\w+|\S""")


def chance(study: Study, candidate: Candidate) -> Iterator[Doubt]:
    # A mined rule has a second witness: the repair that taught it.
    is_taught = [rule.startswith(MINED) for rule in candidate.rules] == [True]
    if study.by_model or is_taught or candidate.cost <= LIKELY_COST or not study.has_few_calls:
        return
    if not all(map(_undoes_a_slip, study.changes)):
        near = plainest(study.near_failures)
        text = "It is an unlikely edit, and had only one or two calls to fit, so it may pass by chance."
        yield Doubt("arbitrary", text, question(near[0][0], near[0][2]) if near else None)


def _undoes_a_slip(change: Change) -> bool:
    """One name or constant is put in or exchanged, or only signs are; in one place or in several alike."""
    old, new = (_TOKEN.findall(_OFF_BY_ONE.sub("~", side.changed_text)) for side in (change.old, change.new))
    opcodes = SequenceMatcher(None, old, new, autojunk=False).get_opcodes()
    swaps = {(tuple(old[i:j]), tuple(new[k:m])) for tag, i, j, k, m in opcodes if tag != "equal"}
    sorts = [[list(filter(None, map(_sort, side))) for side in swap] for swap in swaps]
    if not any(was for was, _ in swaps):
        return sum(len(now) for _, now in sorts) <= 1
    return len(swaps) == 1 and all(len(was) <= 1 and was == now for was, now in sorts)


def _sort(token: str) -> str:
    """Empty for a sign."""
    if token in ("True", "False", "None") or token[0].isdigit() or token[-1] in "'\"":
        return "constant"
    return "name" * (token.isidentifier() and token not in ("not", "in", "is", "and", "or"))
