"""How a run ended, in a word or a line."""

from collections import Counter
from collections.abc import Sequence

from metafix.records import Result
from metafix.text import counted, one_line

STATUS_STYLES = {
    "passing": "green",
    "repaired": "green",
    "guessed": "yellow",
    "improved": "yellow",
    "suggested": "yellow",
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
    is_held_up = result.status == "repaired" and result.exit_code and not _red(result)
    if not result.written and (is_held_up or result.write_error):
        return "not written"
    if result.suggestion:
        return result.status if result.diff else "suggested"
    return "guessed" if result.diff and result.doubts and result.stop != "declined" else result.status


def noun(result: Result) -> str:
    return "case" if result.kind == "cases" else "test"


def subject(result: Result) -> str:
    """What its patch changes."""
    places = list(dict.fromkeys(place["name"] or place["path"] for place in result.places))
    return ", ".join(places[:3]) + f" and {len(places) - 3} more" * (len(places) > 3) or result.task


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
    return total_spend([result], result.seconds)


def total_spend(results: Sequence[Result], seconds: float) -> str:
    calls = sum(result.model_calls for result in results)
    parts = [counted(calls, "model call") if calls else "no model call"]
    if calls:
        costs = [result.cost_usd for result in results if result.model_calls]
        parts += [
            counted(sum(result.tokens for result in results), "token"),
            money(None if None in costs else sum(filter(None, costs))),
        ]
    return ", ".join([*parts, f"{seconds:.1f} s"])


def money(cost: float | None) -> str:
    return "cost unknown" if cost is None else f"${cost:.4f}"


def cause(result: Result) -> str:
    """Why a task is not met, in one line."""
    if result.exit_code == 4:
        return "a fault in metafix itself"
    if status(result) == "not written":
        return one_line(result.write_error, 200)
    if result.stop == "solved" and (red := _red(result)):
        return one_line(f"pytest will still fail on {', '.join(red)}", 200)
    text = (result.error or result.reason).removeprefix(f"{result.task}: ")
    return one_line(text, 200) if result.exit_code else ""
