"""Doubts about a patch that changes too much, has a rival, or is not tested."""

import ast
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, islice

from metafix.checks.behaviour import Pair
from metafix.checks.candidate import Doubt
from metafix.checks.doubts.disables import disables
from metafix.checks.doubts.study import Change, Side, Study, brief, question, quoted
from metafix.judge.judge import Judge
from metafix.judge.verdict import Outcome
from metafix.source.definitions import Function, is_python
from metafix.source.syntax import split_lines, unparse
from metafix.source.workspace import Patch

# Doubt: the patch changes what was right, going by the passing cases.

# A right patch changes some such inputs too, and one or two cases may have passed by luck.
MOST_DRIFT, FEWEST_CASES = 0.5, 3
# Each with the word by which a test or a docstring would call for it.
_SURROUNDINGS = {"os.environ": "env", "os.getenv": "env", "sys.argv": "argv", "sys.modules": "modules"}
_ON_PURPOSE = re.compile("in.place|cache|memo|updat|modif|mutat", re.IGNORECASE)
_ACCIDENT = re.compile("(Type|Attribute|Index|Key|Name|UnboundLocal|ZeroDivision)Error")
_MUTATORS = ("sort", "reverse", "clear")


def reach(study: Study) -> Iterator[Doubt]:
    yield from _results(study)
    for change in study.changes:
        yield from _effects(study, change)


def retypes(study: Study) -> bool:
    """Whether plain results near the passing cases all become objects, which pass by a loose `==`."""
    passing = study.judge.original.passing
    near = [
        (a.value, b.value) for call, a, b in study.pairs if call.case in passing and a.returned and b.returned
    ]
    return bool(near) and all(
        isinstance(was, str | int | float) and isinstance(now, dict) for was, now in near
    )


def _effects(study: Study, change: Change) -> Iterator[Doubt]:
    """Results are all that the derived inputs show, so these are read from the code."""
    if not is_python(change.old.text):
        return
    for function, name in sorted(_overwritten(change, change.new) - _overwritten(change, change.old)):
        if function in change.old.text and not _ON_PURPOSE.search(study.prose):
            yield Doubt("reach", f"With it, `{function}` overwrites its caller's `{name}`.")
    said = " ".join([change.old.text, study.prose, *map(study.judge.test_source, study.patch.fixed)])
    for node in change.added:
        if (
            isinstance(node, ast.Attribute)
            and (hint := _SURROUNDINGS.get(unparse(node)))
            and hint not in said.casefold()
        ):
            yield Doubt("reach", f"{change.place(node)} makes the result depend on {quoted(node)}.")


def _overwritten(change: Change, side: Side) -> set[tuple[str, str]]:
    """The parameters that each function which gives a result also assigns into."""
    found = set()
    for each in change.touched(side):
        if isinstance(each.node, Function):
            nodes = list(ast.walk(each.node))
            rebound = {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
            given = {parameter.arg for parameter in each.node.args.args} - rebound
            targets = [
                n.value for n in nodes if isinstance(n, ast.Subscript) and isinstance(n.ctx, ast.Store)
            ]
            targets += (n.value for n in nodes if isinstance(n, ast.Attribute) and n.attr in _MUTATORS)
            if any(isinstance(n, ast.Return) and n.value for n in nodes):
                found |= {(each.node.name, name) for name in given.intersection(map(unparse, targets))}
    return found


def _results(study: Study) -> Iterator[Doubt]:
    differential, passing = study.differential, study.judge.original.passing
    near = [pair for pair in study.pairs if pair[0].case in passing and pair[1].returned]
    changed = study.differing(near)
    crashed = [pair for pair in changed if differential.is_crash(pair[2])]
    if study.origin.is_trusted:  # which may well mean to refuse more
        crashed = [
            pair for pair in crashed if not pair[2].error or _ACCIDENT.fullmatch(pair[2].error.classes[0])
        ]
    is_wide = (
        len(changed) > MOST_DRIFT * len(near) and len({pair[0].case for pair in changed}) >= FEWEST_CASES
    )
    # Where much fails, the fault is wide, and so must its repair be.
    if crashed or (is_wide and len(study.witnesses) >= 2 * len(study.targets)):
        call, before, now = (crashed or changed)[0]
        share = f"It changes {len(changed)} of {len(near)} inputs like those of the passing tests"
        example = f"{brief(call)} gave {brief(before)}, and now {brief(now)}"
        yield Doubt("reach", f"{share}: {example}.", question(call, before, now))


# Doubt: another patch, about as likely, passes too and does something else.

MOST_VARIANTS = 4
_BOUNDARIES = {ast.Lt: ast.LtE, ast.LtE: ast.Lt, ast.Gt: ast.GtE, ast.GtE: ast.Gt}


def rival(differences: Sequence[Pair]) -> Iterator[Doubt]:
    """One doubt for them all, about the input that tells the most of them from the patch."""
    if not differences:
        return
    plain = [pair for pair in differences if pair[1].returned and pair[2].returned] or differences
    [(call, _)] = Counter(pair[0] for pair in plain).most_common(1)
    pairs = [pair for pair in differences if pair[0] == call]
    _, ours, theirs = pairs[0]
    text = f"For {brief(call)} it gives {brief(ours)}, and another patch that passes gives {brief(theirs)}."
    yield Doubt("rival", text, question(call, ours, *(pair[2] for pair in pairs)))


def variants(study: Study) -> Iterator[Patch]:
    """The patch with one of its own choices made otherwise, where that passes too."""
    made = (
        study.variant(change, node, unparse(other))
        for change in study.changes
        for node in change.added
        if isinstance(node, ast.expr)
        for other in _otherwise(node, change.removed)
    )
    for variant in islice(filter(None, made), MOST_VARIANTS):
        if study.differences(variant) and study.failing_with(variant) == set():
            study.alternatives.append(variant)
            yield variant


def _otherwise(node: ast.expr, removed: Sequence[ast.AST]) -> Iterator[ast.expr]:
    match node:
        case ast.Constant(int(number)) if not isinstance(number, bool):
            yield from (ast.Constant(number + 1), ast.Constant(number - 1))
        case ast.Compare(left, [sign], [right]) if type(sign) in _BOUNDARIES:
            if not any(isinstance(old, ast.Compare) and type(old.ops[0]) is type(sign) for old in removed):
                yield ast.Compare(left, [_BOUNDARIES[type(sign)]()], [right])


# Doubt: nothing looks at the result, so the only evidence is that a crash has stopped.

_HEAD = re.compile(r"\bdef \w+")
_CHECK = re.compile(
    r"assert|raises|warns|(check|expect|verify|compare|snapshot)\w*[(.]|\bfail|\braise\b|_test\w*\("
)


def untested(study: Study) -> Iterator[Doubt]:
    if cases := unchecked(study):
        calls = [each.call for each in study.recorded if each.value is not None and not each.call.objects]
        calls = study.differential.without_secrets(calls)
        results = study.differential.evaluate(study.patch.changes, calls[:1] * study.differential.may_run)
        asked = question(calls[0], results[0]) if results and results[0].returned else None
        who = f"{cases[0].name} checks no" if study.judge.suite.checks_result else "Nothing checks the"
        text = f"{who} result, so the only evidence is that it no longer crashes."
        yield Doubt("untested", text, asked)


def why_hiding(study: Study) -> str | None:
    """Why a patch that only stops a crash is not even worth suggesting."""
    signs = (
        chain(_bypassed(study), _overreach(study), disables(study), reach(study)) if unchecked(study) else ()
    )
    return next((doubt.text for doubt in signs), None)


def unchecked(study: Study) -> list[Outcome]:
    """A model has read the code, so for its patch a passing test of the same code is evidence too."""
    cases = [*study.targets, *study.witnesses * study.origin.is_trusted]
    return [] if any(_checks_result(study.judge, outcome) for outcome in cases) else cases


def _bypassed(study: Study) -> Iterator[Doubt]:
    """The line that crashed is as it was, and has merely stopped running."""
    crashes = [
        outcome.frames[-1] for outcome in study.targets if outcome.frames and not study.origin.is_trusted
    ]
    moved = {change.path: change.moved for change in study.changes}
    traces = [outcome.trace for outcome in study.patch.traced if outcome.trace]
    for frame in crashes:
        line = moved[frame.path].get(frame.line) if frame.path in moved else frame.line
        file = study.judge.workspace.files.get(frame.path)
        is_accident = file and not split_lines(file.text)[frame.line - 1].lstrip().startswith("raise ")
        if line and is_accident and not any(line in trace.lines.get(frame.path, ()) for trace in traces):
            yield Doubt("disables", f"With it, {frame.path}:{frame.line}, which crashed, never runs.")


def _overreach(study: Study) -> Iterator[Doubt]:
    """With nothing else to go by, what did not crash is taken to be right."""
    sound = [pair for pair in study.pairs if pair[1].returned]
    changed = study.differing(sound)
    if changed and not study.origin.is_trusted:
        call, before, now = changed[0]
        text = f"It changes what did not crash: {brief(call)} gave {brief(before)}, and now {brief(now)}."
        yield Doubt("reach", text)


def _checks_result(judge: Judge, outcome: Outcome) -> bool:
    for case in judge.task.cases:
        if case.name == outcome.name:
            return bool(
                outcome.call or case.stdout is not None or case.output_files or case.checks or case.exit_code
            )
    has_crashed = outcome.error and not outcome.on_import and "AssertionError" not in outcome.error.classes
    if not outcome.passed and not has_crashed:
        return True
    head = _HEAD.search(source := judge.test_source(outcome.name))
    return not head or bool(_CHECK.search(source, head.end()))
