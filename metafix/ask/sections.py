"""Feedback as the paragraphs that prompt templates name."""

from pathlib import PurePosixPath

from metafix.ask.feedback import PASSING_NAMED, Feedback, Shown
from metafix.text import clip

CONTRADICTION = "CONTRADICTION:"
VALUE_CHARACTERS = 400


def goal(feedback: Feedback) -> str:
    lines = [f"Goal: {feedback.goal}"] if feedback.goal else []
    return "\n".join(lines + [f"Hint: {hint}" for hint in feedback.hints])


def results(feedback: Feedback) -> str:
    passed = len(feedback.passing)
    lines = [
        f"Score {feedback.score:.2f}, needs {feedback.threshold:g}; {passed} of {feedback.total} cases pass."
    ]
    for failure in feedback.failures:
        lines += _failure(failure)
    if feedback.similar:
        lines.append(f"Passes: {_example(feedback.similar)}")
    if feedback.passing:
        named = clip(", ".join(feedback.passing[:PASSING_NAMED]), 300)
        lines.append(f"Keep passing: {named}{', ...' * (passed > PASSING_NAMED)}")
    return "\n".join(lines + _beyond_cases(feedback))


def examples(feedback: Feedback) -> str:
    """What is wanted, with no word of what the present code does."""
    cases = [*feedback.failures, *filter(None, [feedback.similar])]
    return "\n".join(["It must give:", *map(_example, cases), *_beyond_cases(feedback)])


def _example(case: Shown) -> str:
    return f"{case.input} -> {clip(case.expected, VALUE_CHARACTERS)}"


def _failure(case: Shown) -> list[str]:
    lines = [f"Fails: {case.input}"]
    lines += [f"  expected: {clip(case.expected, VALUE_CHARACTERS)}"] if case.expected else []
    lines.append(f"  actual: {case.actual}")
    lines += (f"  at {PurePosixPath(frame.path).name}:{frame.line}: {frame.code}" for frame in case.frames)
    if case.locals:
        lines.append(
            f"  locals: {clip(', '.join(f'{name}={value}' for name, value in case.locals.items()), 240)}"
        )
    if case.output.strip():
        lines.append(f"  printed: {clip(case.output.strip(), 160)!r}")
    return lines


def _beyond_cases(feedback: Feedback) -> list[str]:
    unseen = ["Some unseen cases fail, so the fix is not general yet."] * feedback.unseen_fail
    return unseen + [f"Rejected: {objection}" for objection in feedback.objections]
