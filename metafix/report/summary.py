"""How a run ended, in words that every report shares."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from metafix.records import Result
from metafix.source.diff import lines_changed
from metafix.text import counted, one_line

FAILURES_SHOWN, CAUSES_SHOWN = 5, 10
ADD_A_MODEL = "add a model (OPENAI_API_KEY or OPENAI_BASE_URL)"
STATUS_STYLES = {
    "passing": "green",
    "repaired": "green",
    "improved": "yellow",
    "unrepaired": "red",
    "not written": "red",
    "error": "red",
    "interrupted": "yellow",
    "not started": "yellow",
}


def status(result: Result) -> str:
    """`result.status`, except where that alone would mislead."""
    if not result.run and result.status != "error":
        return "not started"
    if result.stop == "interrupted":
        return "interrupted"
    is_held_up = result.status == "repaired" and result.exit_code and not result.written and not _red(result)
    return "not written" if is_held_up else result.status


def _red(result: Result) -> list[str]:
    return [each["name"] for each in result.set_aside if each["keeps_pytest_red"]]


def tally(results: Sequence[Result]) -> str:
    counts = Counter(map(status, results))
    parts = [f"{counts[name]:,} {name}" for name in STATUS_STYLES if counts[name]]
    listed = ", ".join(parts).replace(" error", " in error")
    return counted(len(results), "task") + f": {listed}" * bool(listed)


def percent(score: float | None) -> str:
    """Never rounds up to 100%."""
    return "-" if score is None else f"{int(score * 100 + 1e-6)}%"


def scores(result: Result) -> str:
    before, after = percent(result.score_before), percent(result.score_after)
    return before if before == after else f"{before} -> {after}"


def spend(result: Result) -> str:
    return f"{counted(result.rounds, 'round')}, {total_spend([result], result.seconds)}"


def total_spend(results: Sequence[Result], seconds: float) -> str:
    calls = sum(result.model_calls for result in results)
    parts = [counted(calls, "model call")]
    if calls:
        costs = [result.cost_usd for result in results if result.model_calls]
        parts += [
            counted(sum(result.tokens for result in results), "token"),
            "cost unknown" if None in costs else f"${sum(filter(None, costs)):.4f}",
        ]
    return ", ".join([*parts, f"{seconds:.1f} s"])


def cause(result: Result) -> str:
    """Why a task is not met, in one line."""
    if result.exit_code == 4:
        return "a fault in metafix itself"
    if status(result) == "not written":
        return one_line(next((each for each in result.warnings if "was written" in each), ""), 200)
    if result.stop == "solved" and (red := _red(result)):
        return one_line(f"pytest will still fail on {', '.join(red)}", 200)
    text = (result.error or result.reason).removeprefix(f"{result.task}: ")
    return one_line(text, 200) if result.exit_code else ""


def findings(result: Result, leaving_out: Sequence[str] = ("next",)) -> str:
    """Everything known, as plain text, for a report that is read away from the store."""
    fields = [("error", result.error)] if result.error else []
    fields += [*evidence(result), *(("warning", warning) for warning in result.warnings)]
    return "\n".join(
        f"{name:<10} " + text.rstrip("\n").replace("\n", "\n" + " " * 11)
        for name, text in fields
        if name not in leaving_out
    )


def evidence(result: Result) -> Iterator[tuple[str, str]]:
    """Pairs of a heading and what is known under it."""
    if result.cases["total"]:
        holdout = "; holdout {passed} of {total}".format(**result.holdout) if result.holdout["total"] else ""
        yield "cases", "{passed} of {total} pass".format(**result.cases) + holdout
    if result.cause:
        yield "broken by", result.cause
    if result.diff:
        added, removed = lines_changed(result.diff)
        yield "changed", f"+{added} -{removed} in {', '.join(result.files)}"
    if result.diff or result.objections:
        yield (
            "guards",
            "\n".join(f"tripped by a dropped version: {one_line(o, 160)}" for o in result.objections[:3])
            or "none tripped",
        )
    if result.behaviour:
        changed = "differs from the original on {changed} of {tried} derived inputs".format(
            **result.behaviour
        )
        examples = result.behaviour["examples"]
        yield "behaviour", f"{changed}; no case covers these:\n{examples}" if examples else changed
    if result.uncovered:
        yield "untested", f"not covered by a test: the change at {', '.join(result.uncovered)}"
    yield from (("set aside", text) for text in describe_set_aside(result.set_aside))
    yield from (("left out", text) for text in result.dropped)
    yield from describe_doubts(result)
    if result.tests_written:
        yield "new tests", ", ".join(result.tests_written)
    for failure in result.failures[:FAILURES_SHOWN]:
        yield "fails", describe_failure(failure)
    if (hidden := result.cases["total"] - result.cases["passed"] - FAILURES_SHOWN) > 0:
        yield "fails", f"and {hidden:,} more"
    if result.exit_code and result.tried:
        yield "tried", ", ".join(result.tried)
    if result.reason and not result.error:
        yield "stopped" if result.exit_code else "note", result.reason
    if result.run:
        yield "spent", spend(result)
    if advice := next_step(result):
        yield "next", advice


def describe_doubts(result: Result) -> Iterator[tuple[str, str]]:
    if result.test_may_be_wrong:
        yield "the test", f"may be wrong: {result.test_may_be_wrong}"
    yield from (("doubt", "{kind}: {text}".format(**doubt)) for doubt in result.doubts)
    if result.rival and not result.doubts:  # as runs were stored before they had doubts
        yield "unsettled", result.rival
    for question in result.questions:
        answers = " or ".join(one_line(answer, 160) for answer in question["answers"])
        yield "question", f"{one_line(question['call'], 200)}: {answers}?"
    for each in result.answers:
        yield (
            "settled",
            f"{one_line(each['call'], 200)}: {one_line(each['answer'], 160)}, says the {each['by']}",
        )


def describe_failure(failure: dict[str, str]) -> str:
    lines = [f"{failure['name']}: {one_line(failure['input'], 160)}".removesuffix(": ")]
    lines += [f"  expected {one_line(failure['expected'], 160)}"] * bool(failure["expected"])
    lines.append(f"  got      {one_line(failure['actual'], 160)}")
    if difference := failure.get("difference"):  # which older stores lack
        lines.append("  differs  " + difference.replace("\n", "\n" + " " * 11))
    return "\n".join(lines)


def describe_set_aside(cases: Sequence[Mapping[str, Any]]) -> Iterator[str]:
    """Those with one cause together."""
    names: dict[tuple[str, str], list[str]] = {}
    for case in cases:
        names.setdefault((case["cause"], case["remedy"]), []).append(case["name"])
    for (why, remedy), alike in list(names.items())[:CAUSES_SHOWN]:
        more = f" and {len(alike) - FAILURES_SHOWN:,} more" * (len(alike) > FAILURES_SHOWN)
        listed = ", ".join(one_line(name, 160) for name in alike[:FAILURES_SHOWN])
        yield f"{listed}{more}\n  {why}\n  {remedy}"
    if hidden := sum(map(len, list(names.values())[CAUSES_SHOWN:])):
        yield f"and {hidden:,} more, which --json lists"


def next_step(result: Result) -> str:
    run = result.run
    if not run or result.status == "passing":
        return ""
    if result.written and result.stop == "solved":
        return f"undo with `metafix rollback {run}`"
    if result.stop in ("solved", "declined"):
        return f"nothing was written; apply with `metafix diff {run} | git apply`" * bool(result.diff)
    advice = {
        "rounds": f"go on with `metafix run --resume {run} --rounds {result.rounds + 4}`",
        "budget": f"raise that limit, and go on with `metafix run --resume {run}`",
        "plateau": "add a goal or hints to the task, or try a stronger --model",
        "exhausted": ADD_A_MODEL,
        "doubt": f"if the suggestion is right, write it with `metafix apply {run}`; a test can settle it",
        "contradiction": "correct the cases or the goal",
        "model_error": f"once the endpoint works, go on with `metafix run --resume {run}`",
        "interrupted": f"the source is untouched; go on with `metafix run --resume {run}`",
    }.get(result.stop, "")
    if result.stop == "budget" and "--search-seconds" in result.reason:
        advice = f"{ADD_A_MODEL}, or raise --search-seconds"
    if result.test_may_be_wrong:
        advice = "check the test before the code"
    elif result.stop == "exhausted" and result.cases["passed"] == result.cases["total"]:
        advice = "move a holdout case that fails into `cases`"
    return advice + f"\nthe improvement was written; undo with `metafix rollback {run}`" * result.written
