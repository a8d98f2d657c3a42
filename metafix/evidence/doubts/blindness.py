"""Doubt: the patch gives a case's answer without looking at a part of the input that matters elsewhere.

That is how a coincidence shows: with `1h30m` mended by adding half an hour, `1h31m` gives the same.
"""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from metafix.evidence.behaviour import calls_of
from metafix.evidence.candidate import Doubt
from metafix.evidence.derive import Part, parts
from metafix.evidence.doubts.study import Study, brief, question, words
from metafix.evidence.guards.examples import decoded
from metafix.judge.verdict import Outcome, told
from metafix.source.workspace import Patch
from metafix.worker.messages import CallExpr, ItemResult

MOST_CALLS, MOST_PARTS = 3, 24
# With which a docstring or a test's name asks for some of the input to be left out.
_DISREGARD = re.compile(
    r"skip|ignor|comment|exclu|drop|filter|omit|remov|strip|trail|extra|discard|only|never|"
    r"clamp|cap(s|ped)?$|limit|max|min$|minim|dupl|dedup|uniq|round|trunc|shorten|default|fall"
)


class Probed(NamedTuple):
    call: CallExpr
    result: ItemResult[Any]
    part: Part
    matters: bool


def blindness(study: Study) -> Iterator[Doubt]:
    if (
        not study.origin.has_model
        or not study.differential.may_run
        or any(map(_DISREGARD.match, study.test_words))
    ):
        return
    fixed = _probed(
        study, study.patch.changes, _calls(study.patch.traced if study.judge.tests else study.targets)
    )
    blind = [each for each in fixed if not each.matters and not _says_little(study, each)]
    asked = list(dict.fromkeys(each.call for each in blind))
    before = dict(zip(asked, study.differential.evaluate({}, asked), strict=True))
    blind = [each for each in blind if not _was_to_be_left_out(each, before[each.call])]
    roles = {each.part.role for each in blind}
    calls = [
        c for c in _calls([o for o in study.before if o.passed]) if any(p.role in roles for p in parts(c))
    ]
    passing = _probed(study, {}, calls)
    for call, result, part, _ in blind:
        like = [each for each in passing if each.part.role == part.role]
        is_wholly_blind = not any(e.matters for e in fixed if e.call == call and e.part.role == part.role)
        heeded = {each.call for each in like if each.matters}
        is_always_heeded = all(e.matters for e in like) and not any(map(_DISREGARD.match, words(study.prose)))
        if heeded and (
            is_always_heeded or (is_wholly_blind and 2 * len(heeded) >= len({e.call for e in like}))
        ):
            other = part.variants[0]
            text = f"It ignores {part.text!r} in {brief(call)}: {brief(other)} gives {brief(result)} too."
            yield Doubt("arbitrary", text, question(other, result))
            return


def _says_little(study: Study, blind: Probed) -> bool:
    """Of its input, as a verdict, a small count or a refusal does."""
    answer = decoded(blind.result.value)
    has_caught = any(o.trace and o.trace.raised for o in study.patch.traced if o.name == blind.call.case)
    return not answer or answer in (1, 2, 3) or has_caught


def _was_to_be_left_out(blind: Probed, before: ItemResult[Any]) -> bool:
    return before.returned and blind.part.text in told(before) and blind.part.text not in told(blind.result)


def _calls(outcomes: Sequence[Outcome]) -> list[CallExpr]:
    return [call for outcome in outcomes for call in calls_of(outcome) if len(parts(call)) <= MOST_PARTS]


def _probed(study: Study, changes: Patch, calls: Sequence[CallExpr]) -> list[Probed]:
    differential = study.differential
    by_call = {call: parts(call) for call in differential.without_secrets(calls[:MOST_CALLS])}
    inputs = [*by_call, *(each for found in by_call.values() for part in found for each in part.variants)]
    results = dict(zip(inputs, differential.evaluate(changes, inputs), strict=True))
    return [
        Probed(
            call,
            results[call],
            part,
            bool(study.differing([(v, results[call], results[v]) for v in part.variants])),
        )
        for call, found in by_call.items()
        if results[call].returned
        for part in found
    ]
