"""Feedback as the paragraphs that prompt templates name."""

from collections.abc import Sequence
from pathlib import PurePosixPath

from metafix.ask.feedback import PASSING_NAMED, Feedback, Shown
from metafix.text import clip

CONTRADICTION = "CONTRADICTION:"
VALUE_CHARACTERS, LOCALS_CHARACTERS = 400, 900


def goal(feedback: Feedback) -> str:
    lines = [f"Goal: {feedback.goal}"] if feedback.goal else []
    return "\n".join(lines + [f"Hint: {hint}" for hint in feedback.hints])


def results(feedback: Feedback) -> str:
    passed = len(feedback.passing)
    lines = [
        f"Score {feedback.score:.2f}, needs {feedback.threshold:g}; {passed} of {feedback.total} cases pass."
    ]
    for index, failure in enumerate(feedback.failures):
        lines += _failure(failure, feedback.failures[:index])
    if feedback.similar:
        lines.append(f"Passes: {_example(feedback.similar, feedback.failures)}")
    if cases := [name for name in feedback.passing if "::" not in name]:  # a test's id says too little
        named = clip(", ".join(cases[:PASSING_NAMED]), 300)
        lines.append(f"Keep passing: {named}{', ...' * (passed > PASSING_NAMED)}")
    return "\n".join(lines + _beyond_cases(feedback))


def examples(feedback: Feedback) -> str:
    """What is wanted, with no word of what the present code does."""
    cases = [*feedback.failures, *filter(None, [feedback.similar])]
    return "\n".join(["It must give:", *map(_example, cases), *_beyond_cases(feedback)])


def is_told_in_full(case: Shown) -> bool:
    return len(case.expected) <= VALUE_CHARACTERS and "..." not in case.expected + case.input


def _example(case: Shown, earlier: Sequence[Shown] = ()) -> str:
    return f"{_given(case, earlier)} -> {clip(case.expected, VALUE_CHARACTERS)}"


def _given(case: Shown, earlier: Sequence[Shown]) -> str:
    """A test goes by its name, and its source is not repeated for each of its parameters."""
    if "::" not in case.name:
        return case.input
    function = case.name.partition("[")[0]
    said = {
        line for each in earlier if each.name.partition("[")[0] == function for line in each.input.split("\n")
    }
    news = (line for line in case.input.split("\n") if line not in said and line != case.name)
    return "\n".join([clip(case.name, 160), *news])


def _failure(case: Shown, earlier: Sequence[Shown]) -> list[str]:
    lines = [f"Fails: {_given(case, earlier)}"]
    if case.frames and any((case.actual, case.frames) == (each.actual, each.frames) for each in earlier):
        return [*lines, f"  expected: {clip(case.expected, VALUE_CHARACTERS)}", "  actual: the same error"]
    lines += [f"  expected: {clip(case.expected, VALUE_CHARACTERS)}"] if case.expected else []
    lines.append(f"  actual: {case.actual}")
    lines += [f"  difference: {case.difference}".replace("\n", "\n    ")] if case.difference else []
    lines += (f"  at {PurePosixPath(frame.path).name}:{frame.line}: {frame.code}" for frame in case.frames)
    # Later failures are there for their variety, so they get less.
    left, variables = LOCALS_CHARACTERS // (3 if earlier else 1), []
    for variable in (f"{name}={value}" for name, value in case.locals.items()):
        if len(variable) <= left:
            variables.append(variable)
            left -= len(variable)
    lines += [f"  locals: {', '.join(variables)}"] if variables else []
    if case.output.strip():
        lines.append(f"  printed: {clip(case.output.strip(), 400)!r}")
    return lines


def _beyond_cases(feedback: Feedback) -> list[str]:
    unseen = ["Some unseen cases fail, so the fix is not general yet."] * feedback.unseen_fail
    return unseen + [f"Rejected: {objection}" for objection in feedback.objections]
