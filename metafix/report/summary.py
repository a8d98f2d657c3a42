"""How a run ended, in words that every report shares."""

from collections.abc import Iterator

from metafix.records import Result
from metafix.source.diff import lines_changed
from metafix.text import counted, one_line

FAILURES_SHOWN = 5
STATUS_STYLES = {
    "passing": "green",
    "repaired": "green",
    "improved": "yellow",
    "unrepaired": "red",
    "error": "red",
}


def percent(score: float | None) -> str:
    """Never rounds up to 100%."""
    return "-" if score is None else f"{int(score * 100 + 1e-6)}%"


def scores(result: Result) -> str:
    before, after = percent(result.score_before), percent(result.score_after)
    return before if before == after else f"{before} -> {after}"


def spend(result: Result) -> str:
    parts = [counted(result.rounds, "round"), counted(result.model_calls, "model call")]
    if result.model_calls:
        parts += [
            counted(result.tokens, "token"),
            "cost unknown" if result.cost_usd is None else f"${result.cost_usd:.4f}",
        ]
    return ", ".join([*parts, f"{result.seconds:.1f} s"])


def evidence(result: Result) -> Iterator[tuple[str, str]]:
    """Pairs of a heading and what is known under it."""
    if result.cases["total"]:
        holdout = "; holdout {passed} of {total}".format(**result.holdout) if result.holdout["total"] else ""
        yield "cases", "{passed} of {total} pass".format(**result.cases) + holdout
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
    if result.rival:
        yield "unsettled", result.rival
    for failure in result.failures[:FAILURES_SHOWN]:
        yield "fails", describe_failure(failure)
    if (hidden := result.cases["total"] - result.cases["passed"] - FAILURES_SHOWN) > 0:
        yield "fails", f"and {hidden:,} more"
    if result.exit_code and result.tried:
        yield "tried", ", ".join(result.tried)
    if result.reason and not result.error:
        yield (
            "stopped" if result.exit_code else "note",
            f"{result.stop}: {result.reason}" if result.exit_code else result.reason,
        )
    if result.run:
        yield "spent", spend(result)
    if advice := next_step(result):
        yield "next", advice


def describe_failure(failure: dict[str, str]) -> str:
    lines = [f"{failure['name']}: {one_line(failure['input'], 160)}".removesuffix(": ")]
    lines += [f"  expected {one_line(failure['expected'], 160)}"] * bool(failure["expected"])
    return "\n".join([*lines, f"  got      {one_line(failure['actual'], 160)}"])


def next_step(result: Result) -> str:
    run = result.run
    if not run or result.status == "passing":
        return ""
    if result.stop in ("solved", "declined"):
        return (
            f"undo with `metafix rollback {run}`"
            if result.written
            else f"nothing was written; apply with `metafix diff {run} | git apply`"
        )
    advice = {
        "rounds": f"go on with `metafix run --resume {run} --rounds {result.rounds + 4}`",
        "budget": f"raise that limit, and go on with `metafix run --resume {run}`",
        "plateau": "add a goal or hints to the task, or try a stronger --model",
        "exhausted": "add a model (OPENAI_API_KEY or OPENAI_BASE_URL), or raise --search-seconds",
        "contradiction": "correct the cases or the goal",
        "model_error": f"once the endpoint works, go on with `metafix run --resume {run}`",
        "interrupted": f"the source is untouched; go on with `metafix run --resume {run}`",
    }.get(result.stop, "")
    return advice + f"\nthe improvement was written; undo with `metafix rollback {run}`" * result.written
