"""Doubts about a patch that may fit its cases by ignoring their input, or by chance."""

import ast
import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from typing import Any, NamedTuple

from metafix.checks.behaviour import calls_of
from metafix.checks.candidate import MINED, Candidate, Doubt
from metafix.checks.derive import Part, parts
from metafix.checks.doubts import constants
from metafix.checks.doubts.constants import borrowed_text, unexplained_number
from metafix.checks.doubts.study import Change, Study, brief, question, words
from metafix.checks.guards.patch import Example, Kind, decoded, gist, kind, leaves
from metafix.judge.verdict import Outcome, told
from metafix.source.workspace import Patch
from metafix.text import clip
from metafix.worker.messages import CallExpr, ItemResult

# Doubt: the patch gives a case's answer without looking at a part of the input that matters elsewhere.
#
# That is how a coincidence shows: with `1h30m` mended by adding half an hour, `1h31m` gives the same.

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


# Doubt: a constant or a branch that is there only because it fits.
#
# A new constant needs a source: the task, the original, common knowledge, or more than one case.

FEWEST_NEIGHBOURS = 8


def arbitrary(study: Study) -> Iterator[Doubt]:
    for change in study.changes:
        for node in _new_constants(study, change):
            if (number := constants.number(change, node)) is not None:
                yield from unexplained_number(study, change, node, number)
            elif isinstance(node.value, str):
                yield from borrowed_text(study, change, node, node.value)
    for example in study.examples:
        yield from _one_answer(study, example)
    yield from _island(study)
    yield from blindness(study)


def _new_constants(study: Study, change: Change) -> Iterator[ast.Constant]:
    old = (node for found in change.touched(change.old) for node in ast.walk(found.node))
    known = {node.value for node in old if isinstance(node, ast.Constant)}
    for node in change.added:
        if (
            isinstance(node, ast.Constant)
            and node.value not in known
            and constants.is_choice(study, change, node)
        ):
            yield node


def _one_answer(study: Study, example: Example) -> Iterator[Doubt]:
    """The answer to a case, where inputs near that case get no answer of their own."""
    answer = example.expected
    spelled = {gist(value) for change in study.changes for value in constants.spelled(study, change)}
    is_figure = isinstance(answer, int | float)
    is_known = is_figure and (answer in {*constants.UNITS, 10, 100} or constants.is_stated(study, answer))
    if kind(answer) < Kind.NUMBER or gist(answer) not in spelled or is_known or str(answer) in study.prose:
        return
    if any(
        gist(e.expected) == gist(answer) and e.name not in study.patch.fixed for e in study.patch.examples
    ):
        return
    near = (now for call, _, now in study.near_failures if call.case == example.name and now.returned)
    if {gist(decoded(now.value)) for now in near} <= spelled:
        what = f"{clip(repr(answer), 60)}, the answer to {example.name}"
        yield Doubt("arbitrary", f"It spells out {what}, and works out none near it.")


def _island(study: Study) -> Iterator[Doubt]:
    """A boundary may be one number, but what mends a long text mends some of those like it."""
    long = {e.name for e in study.examples if any(map(_is_long_text, leaves(e.inputs)))}
    adds_a_test = any(isinstance(node, ast.Compare) for change in study.changes for node in change.added)
    if adds_a_test and long >= set(study.patch.fixed):
        near = [pair for pair in study.pairs if pair[0].case in long]
        if len(near) >= FEWEST_NEIGHBOURS and not study.differing(study.pairs) and _shows_in_calls(study):
            yield Doubt("arbitrary", f"It mends {min(long)}, and none of {len(near)} inputs near it.")


def _is_long_text(value: object) -> bool:
    return isinstance(value, str) and len(re.findall(r"\w+", value)) > 2


def _shows_in_calls(study: Study) -> bool:
    """A repair may be of an effect, which no result shows."""
    calls = study.calls[:FEWEST_NEIGHBOURS]
    results = (study.differential.evaluate(side, calls) for side in ({}, study.patch.changes))
    return bool(study.differing(list(zip(calls, *results, strict=True))))


# Doubt: the search tries thousands of edits, so an unlikely one may fit a call or two by luck.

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
