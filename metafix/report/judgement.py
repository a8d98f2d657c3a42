"""The accounts of the commands that only judge: `verify` and `check`."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from metafix.records import Result
from metafix.report import Account, Item, Section, block
from metafix.report import account as told
from metafix.text import clip, counted, first_lines, listed, one_line

NAMES_SHOWN, FAILING_NAMES = 5, 20
# For each kind of compared test: how a headline counts it, and what it means.
TEST_CHANGES = {
    "broken": ("broken", "Passed on the base, and fails now"),
    "failing": ("new and failing", "New or edited, and fails"),
    "weakened": (
        "weakened",
        "Passes because the tests changed; the base's version fails on the new code",
    ),
    "changed": ("given another expectation", "Passed on the base, and now expects something else"),
    "skipped": ("newly skipped", "Ran on the base, and is now skipped or expected to fail"),
    "removed": ("removed or deselected", "Ran on the base, and is now deleted, renamed or deselected"),
    "fixed": ("fixed", "Fails on the base's code, and passes now"),
    "failed before": ("failing as before", "Fails on the base too"),
    "flaky": ("flaky", "Both passes and fails on the base's code"),
    "added": ("", "New, and passes on the base's code too"),
    "edited": ("", "Edited, and the base's version still passes too"),
    "idle": ("new and skipped", "New, and is skipped or expected to fail"),
}


def account_of_change(result: Result) -> Account:
    """Return the account of a change that somebody else made."""
    if result.error:
        return told.account_of(result)
    sections = {
        "change": f"Since commit {result.base}: {listed(result.files, NAMES_SHOWN)}.",
        "against": [*_compared(result, is_against=True), *map(told.reason, result.refusals)],
        "doubts": told.doubts(result),
        "tests": _compared(result, is_against=False),
        "checked": [result.support, told.same_results(result)],
        "not checked": told.other_results(result) if result.behaviour or not result.exit_code else (),
        "set aside": told.set_aside(result.set_aside),
        "warnings": result.warnings,
        "spent": told.spend([result], result.seconds),
    }
    return Account.of(result.status, result.task, _tally(result) + told.not_run(result.set_aside), sections)


def _compared(result: Result, is_against: bool) -> Iterator[Item | str]:
    tests = [each for each in result.compared if each["is_against"] == is_against]
    for kind, (_, meaning) in TEST_CHANGES.items():
        names = [each["name"] for each in tests if each["kind"] == kind]
        if failures := [each for each in result.failures if is_against and each["name"] in names]:
            yield f"{meaning}:"
            yield from told.failures(failures, len(names))
        elif names:
            yield Item(f"{meaning}:", first_lines("\n".join(names), NAMES_SHOWN))


def _tally(result: Result) -> str:
    """Return what speaks against a change, or else how its tests do."""
    tests = (each for each in result.compared if each["is_against"] or not result.exit_code)
    counts = Counter(TEST_CHANGES[each["kind"]][0] for each in tests)
    parts = [f"{counted(count, 'test')} {words}" for words, count in counts.items() if words]
    if not result.exit_code:
        parts.insert(0, f"{result.cases['passed']:,} of {counted(result.cases['total'], 'test')} pass")
    elif not parts and result.refusals:
        return one_line(told.reason(result.refusals[0]).removesuffix("."), 160)
    return "; ".join(parts) or "it makes a failing test pass, but the checks doubt how"


def account_of_check(checked: dict[str, Any]) -> Account:
    """Return the account of what `check --json` would print."""
    headline = "{passed:,} of {total:,} pass".format(**checked["cases"])
    if checked["score"] != len(checked["passing"]) / checked["total"]:
        headline += f", for a score of {told.percent(checked['score'])}"
    if checked["holdout"]["total"]:
        headline += "; of the holdout, {passed} of {total}".format(**checked["holdout"])
    shown = {failure["name"] for failure in checked["failures"]}
    others = listed([name for name in checked["failing"] if name not in shown], FAILING_NAMES)
    suspects = ("{score:.2f}  {path}:{line}  {code}".format(**suspect) for suspect in checked["suspects"])
    sections: dict[str, Section] = {
        "failed": [*map(_with_frames, checked["failures"]), others and f"And {others}."],
        "set aside": told.set_aside(checked["set_aside"]),
        "suspects": block("\n".join(suspects)) if shown else (),
    }
    status = "passing" if checked["met"] else "failing"
    return Account.of(status, checked["task"], headline + told.not_run(checked["set_aside"]), sections)


def _with_frames(failure: dict[str, Any]) -> Item:
    item = told.failure_item(failure | {"place": ""})  # the frames say more
    lines = [item.block, *("at {path}:{line}  {code}".format(**frame) for frame in failure["frames"])]
    lines += (f"  {name} = {clip(value, 200)}" for name, value in failure["locals"].items())
    return Item(item.text, "\n".join(lines))
