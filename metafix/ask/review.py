"""The review: one fresh call that reads a patch with the checks' findings, and clears or upholds them."""

import re
from dataclasses import replace
from typing import Any

from metafix.ask.excerpt import fenced
from metafix.ask.feedback import describe_issue
from metafix.ask.playbook import built_in
from metafix.ask.reply import answer_of
from metafix.checks.analysis import Analysis
from metafix.checks.candidate import Candidate, Finding
from metafix.checks.checker import Checker
from metafix.checks.experiments import brief
from metafix.checks.exposure import note_inputs
from metafix.errors import Unusable
from metafix.judge.differences import Comparison, Equality
from metafix.judge.verdict import Objection
from metafix.model.client import Client
from metafix.source.definitions import enclosing, is_python
from metafix.source.diff import text_diff
from metafix.source.workspace import NO_FILE_TEXT
from metafix.text import clip, one_line
from metafix.worker.messages import CallExpr, ItemResult, function_of

FAILURES_SHOWN, RESULTS_SHOWN = 2, 3
WHOLE_FILE, CONTEXT = 2500, 5  # characters of a file that is shown whole; else lines around a change
LONGEST_PATCH, LONGEST_BESIDE = 60_000, 8000
_VERDICT = re.compile(r"^\W*VERDICT\W*(ACCEPT|OBJECT)\w*[\s:*.,-]*(.*)", re.MULTILINE | re.IGNORECASE)
_RULING = re.compile(r"^\W*FINDING\W*(\d{1,3})\W*(CLEARED|UPHELD)", re.MULTILINE | re.IGNORECASE)
_EXPECT = re.compile(r"^\W*EXPECT:[\s*`]*(.+?)`? +-> +`?(.+?)`?\s*$", re.MULTILINE)


def review(client: Client, checker: Checker, candidate: Candidate, beside: str = "") -> Candidate:
    """Return the candidate as a review leaves it. Raise Unusable if there is no verdict, or may be none.

    `beside` is a diff of the tests and other files that its author changed along with it.
    """
    privacy, analysis = checker.privacy, checker.analysis(candidate)
    if path := next((path for path in candidate.changes if not privacy.allows(path)), None):
        raise Unusable(f"{path} may not be sent, because {privacy.why_not(path)}")
    note_inputs(checker.judge.traced({}, checker.judge.original), privacy)
    # A call's arguments and results may come from a file that may not be sent.
    may_quote = analysis.task.data and not privacy.closed_inputs
    # The search has not read the code, so a review may stop its patch and cannot vouch for it.
    findings = [each for each in candidate.doubts if each.severity != "hold" and candidate.origin.has_model]
    reply = answer_of(
        client.ask("", _prompt(analysis, findings, may_quote, beside), analysis.task.limits.silence_seconds)
    )
    if not (verdicts := _VERDICT.findall(reply)):
        raise Unusable("the reply gave no verdict")
    word, reason = verdicts[-1]
    rulings = {int(number): ruling.upper() for number, ruling in _RULING.findall(reply)}
    is_accepted = word.upper() == "ACCEPT"
    unnamed = "CLEARED" if is_accepted else "UPHELD"
    cleared = [each for number, each in enumerate(findings, 1) if rulings.get(number, unnamed) == "CLEARED"]
    candidate = replace(candidate, doubts=tuple(each for each in candidate.doubts if each not in cleared))
    if is_accepted:
        said = "cleared what the checks found" if cleared else "found no fault"
        return replace(candidate, support=f"{candidate.support} A review {said}.".strip())
    objection = f"A review objects: {one_line(reason, 400)}"
    for call, expected in _EXPECT.findall(reply)[-1:] if may_quote else ():
        candidate = replace(candidate, answers=((call, expected),))
        match _tried(analysis, call, expected):
            case True, _:
                said = f"A review objected, but `{one_line(call, 160)}` does give what it expected."
                return replace(candidate, support=f"{candidate.support} {said}".strip())
            case False, got:
                objection += f" {one_line(call, 300)} should give {one_line(expected, 200)}, and gives {got}."
    return candidate.objected([Objection("review", objection)])


def _prompt(analysis: Analysis, findings: list[Finding], may_quote: bool, beside: str) -> str:
    task, judge = analysis.task, analysis.judge
    fixed = [each for each in judge.original.failures if each.name in analysis.fixed and may_quote]
    failures = []
    # A test's source stands for all of its parameters.
    for outcome in [*{function_of(each.name): each for each in fixed}.values()][:FAILURES_SHOWN]:
        given = judge.test_source(outcome.name) or f"{outcome.given}\nexpected: {outcome.expected}"
        given = f"{one_line(outcome.name, 200)} (above)" if outcome.file in task.new_tests else given
        before = outcome.actual.partition("\n")[0]
        parts = [clip(given.strip(), 700), outcome.parameters and f"with {one_line(outcome.parameters, 200)}"]
        failures.append("\n".join(filter(None, [*parts, f"before: {one_line(before, 200)}"])))
    notes = [
        f"Finding {number}: {each.text if may_quote else f'a check of the kind `{each.kind}` objects'}"
        for number, each in enumerate(findings, 1)
    ]
    changed = list(
        dict.fromkeys(pair[0] for pair in [*analysis.near_passing(analysis.changed), *analysis.changed])
    )
    results = {call: (before, now) for call, before, now in analysis.changed}
    for call in changed[:RESULTS_SHOWN] if may_quote else ():
        notes.append(f"Changed: {brief(call)}. {_how_changed(*results[call])}")
    # Always the built-in checklist: nothing that learns may soften it.
    return built_in().render(
        "review.md",
        goal="\n".join(f"Goal: {clip(text, 4000)}" for text in [task.goal, *task.hints] if text),
        issue="\n".join([describe_issue(task), *(_new_test(*each) for each in task.new_tests.items())]),
        failures="It makes these pass:\n" + fenced("\n\n".join(failures)) if failures else "",
        patch=fenced(f"{_in_context(analysis)}\n{clip(beside, LONGEST_BESIDE)}", "diff"),
        findings="\n".join(notes),
    )


def _how_changed(before: ItemResult[Any], now: ItemResult[Any]) -> str:
    """Describe two results. Long values that begin alike are shown where they differ."""
    if brief(before) == brief(now) and before.returned and now.returned:
        difference = Comparison(before.value, now.value, Equality("python"), ("before", "now")).difference
        return one_line(difference, 200)
    return f"Before: {brief(before)}. Now: {brief(now)}"


def _new_test(path: str, data: bytes) -> str:
    file = fenced(f"# {path}\n{data.decode()}", "python")
    return (
        "A model wrote this test from the report, and it is written with the patch. Object too if it expects "
        "what the report does not, if it does anything but test, or if the patch leaves out a part of the "
        f"report.\n{file}"
    )


def _in_context(analysis: Analysis) -> str:
    """Return the diff, with each hunk headed by the definition that it starts in."""
    diffs = []
    for path, new in analysis.patch.items():
        old, new = (
            each.removeprefix(NO_FILE_TEXT) for each in (analysis.judge.workspace.text(path, {}), new)
        )
        diffs.append(f"+++ {path}")
        for line in text_diff(old, new, context=len(old) if len(old) <= WHOLE_FILE else CONTEXT):
            start = re.match(r"@@ -(\d+)", line) if path.endswith(".py") else None
            home = start and enclosing(old, int(start[1]))
            diffs.append(f"{line} {home.name}" if home and home.name else line)
    diff = "\n".join(diffs)
    if len(diff) > LONGEST_PATCH:  # a verdict on a part would be taken for one on the whole
        raise Unusable("the patch is too long for one prompt")
    return diff


def _tried(analysis: Analysis, call: str, expected: str) -> tuple[bool, str] | None:
    """Return whether the patch meets an expectation and what it gives, or None if that cannot be run."""
    calls = [each.call for outcome in analysis.traced for each in outcome.recorded]
    home = next((each for each in calls if each.path in analysis.patch), next(iter(calls), None))
    error = expected.removeprefix("raises ").partition("(")[0] if expected.startswith("raises ") else ""
    sources = [call] if error else [call, f"({call}) == ({expected})"]
    if not home or not all(map(is_python, sources)):
        return None
    inputs = [CallExpr(source, home.module, home.path) for source in sources]
    got, *compared = analysis.differential.evaluate(analysis.patch, inputs)
    if got.fault or (got.error and not got.frames):  # it is the call itself that is wrong
        return None
    if error:
        return bool(got.error and error in got.error.classes), brief(got)
    return compared[0].value is True, brief(got)
