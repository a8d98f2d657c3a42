"""One account of a run, in a reviewer's order. The terminal and every report format render this."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, get_args

from metafix.records import Guard, Result
from metafix.text import clip, counted, one_line

KINDS_SHOWN, CAUSES_SHOWN, NAMES_SHOWN, REFUSALS_SHOWN = 3, 10, 5, 2
FAILURE_LINES, OUTPUT_LINES, LONGEST_LINE = 8, 15, 200
STATUS_STYLES = {
    "passing": "green",
    "repaired": "green",
    "verified": "green",
    "rejected": "red",
    "guessed": "yellow",
    "improved": "yellow",
    "suggested": "yellow",
    "unrepaired": "red",
    "not written": "red",
    "error": "red",
    "interrupted": "yellow",
    "not started": "yellow",
    "not reproduced": "red",
    "rolled back": "yellow",
}
SECTION_STYLES = {
    "error": "red",
    "still fails": "red",
    "against": "red",
    "doubts": "yellow",
    "warnings": "yellow",
}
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
FINDERS = {
    "learned": "A rule learned from an earlier repair",
    "search": "The built-in search",
    "tool": "The checker's own fixes",
}


@dataclass(frozen=True)
class Item:
    """The smallest part of an account. Either half may be empty, or hold a user's or a model's text."""

    text: str  # a sentence, with code between backticks
    block: str = ""  # lines to show as they are
    language: str = "text"

    @property
    def lines(self) -> list[str]:
        """Return the lines of the block, indented if they follow a sentence."""
        lines = self.block.replace("\r\n", "\n").removesuffix("\n").split("\n") if self.block else []
        return [f"  {line}" for line in lines] if self.text else lines

    def __str__(self) -> str:
        return "\n".join([self.text, *self.lines] if self.text else self.lines)


@dataclass(frozen=True)
class Account:
    status: str
    task: str
    headline: str
    sections: Mapping[str, Sequence[Item]]  # by label, in order; none is empty

    def without(self, *labels: str) -> "Account":
        return self.only(*(self.sections.keys() - labels))

    def only(self, *labels: str) -> "Account":
        return replace(self, sections={key: items for key, items in self.sections.items() if key in labels})


def account_of(result: Result) -> Account:
    sections = {label: list(items) for label, items in (_verified if result.base else _sections)(result)}
    headline = "; ".join(filter(None, [_outcome(result), not_run(result.set_aside)]))
    filled = {label: items for label, items in sections.items() if items}
    return Account(status_of(result), result.task, headline, filled)


def _sections(result: Result) -> Iterator[tuple[str, Iterable[Item]]]:
    # A patch that was declined is not part of the change under review.
    diff = "" if result.stop == "declined" else result.diff
    has_patch, steps = bool(diff or result.suggestion), list(_next_steps(result))
    left_count = result.cases["total"] - result.cases["passed"]
    if result.error:
        yield "error", [Item("", result.error)]
    for path in result.new_tests:
        yield "test", [Item(f"A model wrote {path} from the report. Check that it expects what you do.")]
    if diff:
        left = {failure["name"] for failure in result.failures}
        fixed = [failure for failure in result.failed if failure["name"] not in left]
        yield "failed", _failures(fixed, result.failed_count - left_count)
    else:
        yield "failed", _failures(result.failed or result.failures, result.failed_count)
    yield "cause", _cause(result, has_patch)
    if has_patch:
        yield "patch" if diff else "suggestion", [Item("", diff or result.suggestion, "diff")]
        yield "output", _output(result.output)
        yield "support", [Item(result.support)] if diff and result.support else []
        yield "checked", _checked(result)
        yield "not checked", _not_checked(result)
    if diff:
        yield "still fails", _failures(result.failures, left_count)
    if diff and result.suggestion:
        yield "suggestion", [Item("", result.suggestion, "diff")]
    if result.refused:
        yield "refused", [Item("", result.refused, "diff")]
    if result.exit_code and not result.suggestion:
        yield "tried", _tried(result)
    yield "doubts", _doubts(result)
    yield "set aside", set_aside_items(result.set_aside)
    yield "warnings", map(Item, result.warnings)
    if (result.run or result.model_calls) and result.status != "passing":
        spent = spend([result], result.seconds)
        if has_patch and result.found_by:
            finder = FINDERS.get(result.found_by, f"The model `{result.model}`")
            yield "found by", [Item(f"{finder}: {spent}.")]
        else:
            yield "spent", [Item(spent)]
        if result.repeat and not any("metafix run" in step.block for step in steps):
            yield "repeat", [Item("", result.repeat, "sh")]
        yield "next", steps if result.run else ()


def _verified(result: Result) -> Iterator[tuple[str, Iterable[Item]]]:
    """Yield the sections for a change that somebody else made."""
    yield "change", [Item(f"Since commit {result.base}: {listed(result.files, NAMES_SHOWN)}.")]
    yield "against", [*_compared(result, True), *(Item(_reason(each)) for each in result.refusals)]
    yield "doubts", _doubts(result)
    yield "tests", _compared(result, False)
    yield "checked", [*map(Item, filter(None, [result.support])), *_same_results(result)]
    yield "not checked", _other_results(result) if result.behaviour or not result.exit_code else ()
    yield "set aside", set_aside_items(result.set_aside)
    yield "warnings", map(Item, result.warnings)
    yield "spent", [Item(spend([result], result.seconds))]


def _compared(result: Result, is_against: bool) -> Iterator[Item]:
    for kind, (_, meaning) in TEST_CHANGES.items():
        tests = (each for each in result.compared if each["is_against"] == is_against)
        if names := [each["name"] for each in tests if each["kind"] == kind]:
            failures = [each for each in result.failures if each["name"] in names]
            if failures and is_against:
                yield Item(f"{meaning}:")
                yield from _failures(failures, len(names))
            else:
                yield Item(f"{meaning}:", "\n".join(first_lines("\n".join(names), NAMES_SHOWN)))


def _tally_of_tests(result: Result) -> str:
    """Return what speaks against a change, or else how its tests do."""
    counts = Counter(each["kind"] for each in result.compared if each["is_against"] or not result.exit_code)
    parts = [
        f"{counted(n, 'test')} {TEST_CHANGES[kind][0]}" for kind, n in counts.items() if TEST_CHANGES[kind][0]
    ]
    if not result.exit_code:
        return "; ".join(
            [f"{result.cases['passed']:,} of {counted(result.cases['total'], 'test')} pass", *parts]
        )
    if not parts and not result.refusals:
        return "it makes a failing test pass, but the checks doubt how"
    return "; ".join(parts) or one_line(_reason(result.refusals[0]).removesuffix("."), 160)


def status_of(result: Result) -> str:
    """Return the account's first word: `result.status`, except where that alone would mislead."""
    if result.base:
        return result.status
    if result.rolled_back:
        return "rolled back"
    if not result.run and result.status != "error":
        return "not reproduced" if result.model_calls or result.tried else "not started"
    if result.stop == "interrupted":
        return "interrupted"
    is_held_up = result.status == "repaired" and result.exit_code and not _still_red(result)
    if not result.written and (is_held_up or result.write_error):
        return "not written"
    if result.suggestion:
        return result.status if result.diff else "suggested"
    return "guessed" if result.diff and result.doubts and result.stop != "declined" else result.status


def why_not_met(result: Result) -> str:
    """Return one line on why the task is not met, or nothing if it is."""
    if result.exit_code == 4:
        return "a bug in metafix itself"
    if result.base and result.exit_code:
        return _tally_of_tests(result)
    if status_of(result) == "not written":
        return one_line(result.write_error, 200)
    if result.stop == "solved" and _still_red(result):
        return one_line(f"pytest will still fail on {', '.join(_still_red(result))}", 200)
    text = (result.error or result.reason).removeprefix(f"{result.task}: ")
    return one_line(text, 200) if result.exit_code else ""


def _still_red(result: Result) -> list[str]:
    return [each["name"] for each in result.set_aside if each["keeps_pytest_red"]]


def _outcome(result: Result) -> str:
    status, cases = status_of(result), result.cases
    if result.base:
        return _tally_of_tests(result)
    if status == "suggested":
        return "this patch may be a guess, and needs a person's judgement"
    if status == "passing" and result.kind == "command":
        return "the command succeeds, so nothing was changed"
    if status == "passing":
        return f"{cases['passed']:,} of {counted(cases['total'], _noun(result))} pass, so nothing was changed"
    if status == "improved" and result.kind == "tests" and result.checks.get("mended") == 0:
        return f"the tests now load, and {cases['passed']:,} of {cases['total']:,} pass"
    if status == "unrepaired" or not result.checks.get("mended"):
        return "" if result.error else why_not_met(result)
    if status == "not written":
        return f"{_fixed(result)}, but {why_not_met(result)}"
    return f"{_fixed(result)}, but the patch may be a guess" if status == "guessed" else _fixed(result)


def _fixed(result: Result) -> str:
    if result.kind == "command":
        errors = f"{result.checks['mended']:,} of its {counted(result.failed_count, 'error')}"
        return (
            f"the command no longer reports {errors}"
            if result.status == "improved"
            else "the command now succeeds"
        )
    fixed, files, parts = result.checks["mended"], result.checks.get("files", 0), []
    if fixed > files:
        failing = counted(result.failed_count - files, f"failing {_noun(result)}")
        parts.append(f"{fixed - files:,} of {failing}" if fixed < result.failed_count else failing)
    if files:
        parts.append(f"{counted(files, 'test file')} that would not load")
    return f"{' and '.join(parts)} now {_pass(fixed)}"


def not_run(cases: Sequence[Mapping[str, Any]]) -> str:
    """Return how many of the cases that were set aside could not be run, if any."""
    count = sum(case.get("not_run", False) for case in cases)
    return f"{counted(count, 'test')} {'was' if count == 1 else 'were'} not run" if count else ""


def _failures(failures: Sequence[Mapping[str, Any]], count: int) -> Iterator[Item]:
    """Yield a few failures in full, one of each error, and the rest of the `count` by name."""
    kinds: dict[str, Mapping[str, Any]] = {}
    for failure in failures:
        kinds.setdefault(failure["actual"] + failure["difference"], failure)
    shown = list(kinds.values())[:KINDS_SHOWN]
    yield from map(failure_item, shown)
    names = [f"`{one_line(each['name'], 160)}`" for each in failures if each not in shown][:NAMES_SHOWN]
    if (hidden := count - len(shown) - len(names)) > 0:
        names.append(f"{hidden:,} more")
    if failures and names:
        yield Item(f"And {', '.join(names)}.")


def failure_item(failure: Mapping[str, Any]) -> Item:
    """Return a failure as a person would quote it."""
    actual = [clip(line, LONGEST_LINE) for line in failure["actual"].split("\n")[:FAILURE_LINES]]

    def quoted(key: str, prefix: str) -> list[str]:
        return [prefix + one_line(failure[key], LONGEST_LINE)] if failure[key] else []

    if failure["kind"] == "test":  # its whole source would say less than its failing line
        lines = quoted("statement", "> ") + quoted("parameters", "with ") + actual
    elif failure["kind"] == "command":
        lines = actual if failure["raised"] else actual + failure["output"].splitlines()[-FAILURE_LINES:]
    else:
        lines = quoted("input", "") + quoted("expected", "expected ") + quoted("actual", "got      ")
    said = [line.split() for line in lines[:3]]  # a short value is quoted whole in its difference too
    lines += quoted("place", "at ")
    for line in failure["difference"].splitlines():
        if line.replace("actual", "got", 1).split() not in said:
            lines.append(line)
    return Item(f"`{one_line(failure['name'], 160)}`", "\n".join(lines))


def _cause(result: Result, has_patch: bool) -> Iterator[Item]:
    places = [(f"{each['path']}:{each['line']}", each["name"]) for each in result.places]
    if places:
        opening = "The patch blames" if result.doubts else "The bug is at"
        named = "; ".join(f"{place}, in `{name}`" if name else place for place, name in places)
        yield Item(f"{opening if has_patch else 'Most likely at'} {named}.")
    if blamed := result.blamed:
        subject = blamed["subject"].replace("`", "")
        change = f"commit {blamed['commit']} `{subject}`" if blamed["commit"] else "the uncommitted changes"
        if blamed["place"] and blamed["place"] not in dict(places):
            change += f", at {blamed['place']}"
        yield Item(f"It was broken by {change}.")
    if result.explanation and has_patch:
        yield Item(f"The model says: {result.explanation}")


def _output(texts: Mapping[str, str]) -> Iterator[Item]:
    for name, text in texts.items():
        start = "\n".join(first_lines(text, OUTPUT_LINES))
        if name != "stdout":
            yield Item(f"It now writes `{name}`:", start) if start else Item(f"It leaves `{name}` empty.")
        elif start or len(texts) == 1:
            yield Item("It now prints:", start) if start else Item("It prints nothing.")


def _checked(result: Result) -> Iterator[Item]:
    checks, noun = result.checks, _noun(result)
    if not checks:  # as runs were once stored
        yield Item(f"{result.cases['passed']:,} of {counted(result.cases['total'], noun)} pass.")
    elif not result.diff and checks["mended"]:  # otherwise the headline has said it
        yield Item(f"With it, {_fixed(result)}.")
    if (kept := checks.get("kept")) and result.kind != "command":
        yield Item(f"The {counted(kept, noun)} that passed before still {_pass(kept)}.")
    if others := checks.get("other_tests"):
        tests = counted(others, "other test" if noun == "test" else "test")
        yield Item(f"The project's {tests} still {_pass(others)}.")
    if result.holdout["total"]:
        yield Item("Of the holdout cases, {passed:,} of {total:,} pass.".format(**result.holdout))
    yield from (Item(f"`{gate}` still passes.") for gate in checks.get("gates", ()))
    yield from _same_results(result)
    yield from (Item(f"Tests were added to {path}.") for path in result.tests_written)
    for each in result.answers:
        call, answer = one_line(each["call"], 200), one_line(each["answer"], 160)
        yield Item(f"The {each['by']} said that `{call}` should give `{answer}`.")


def _same_results(result: Result) -> Iterator[Item]:
    behaviour = result.behaviour
    if behaviour and _reached(behaviour) and not _changes_results(behaviour):
        mended = behaviour["changed"]
        but = f", but for {mended:,} where the original raised an error" if mended else ""
        inputs = counted(_reached(behaviour), "made-up input")
        yield Item(f"On {inputs} that came to the change, it does as before{but}.")


def _other_results(result: Result) -> Iterator[Item]:
    behaviour, noun = result.behaviour, _noun(result)
    if not behaviour:
        yield Item("No other input was tried.")
    elif not _reached(behaviour):
        yield Item(f"None of {counted(behaviour['tried'], 'made-up input')} came to the changed lines.")
    elif _changes_results(behaviour):
        changed = f"{behaviour['changed']:,} of {counted(behaviour['tried'], 'made-up input')}"
        question = " Are these new results right?" if behaviour["examples"] else ""
        text = f"It changes the result on {changed}, which no {noun} covers.{question}"
        yield Item(text, behaviour["examples"], "yaml")


def _reached(behaviour: Mapping[str, Any]) -> int:
    return int(behaviour.get("reached", behaviour["tried"]))  # an older store does not say


def _changes_results(behaviour: Mapping[str, Any]) -> bool:
    """Return whether the patch does more to made-up inputs than stop the crash that it is meant to."""
    return bool(behaviour["changed"] > behaviour.get("mended", 0))


def _not_checked(result: Result) -> Iterator[Item]:
    if result.uncovered:
        yield Item(f"No {_noun(result)} covers the change at {', '.join(result.uncovered)}.")
    yield from _other_results(result)
    if result.kind == "command" and not result.checks.get("other_tests"):
        yield Item("No test of the project passes here, so none guards what worked before.")
    yield from (Item(f"Left out of the model's patch, as not needed: {text}") for text in result.dropped)


def _tried(result: Result) -> Iterator[Item]:
    if not result.run:
        yield from map(Item, result.tried)
    if result.edits_tried:
        yield Item(f"The built-in search tried {counted(result.edits_tried, 'small edit')}.")
    if result.nearest:
        yield Item(f"The model's last attempt {result.nearest}.")
    yield from (Item(f"A patch was refused. {_reason(each)}") for each in result.refusals[-REFUSALS_SHOWN:])
    if result.diff and result.status == "improved":
        yield Item(f"It stopped because {why_not_met(result)}.")


def _reason(refusal: Mapping[str, str]) -> str:
    reason = refusal["objection"]
    if refusal["kind"] != "review":
        reason = reason.partition(". ")[0]  # the rest is advice to the model
    return f"{one_line(reason, 600).removesuffix('.')}."


def _doubts(result: Result) -> Iterator[Item]:
    if result.test_may_be_wrong:
        yield Item(f"The test may be wrong: {result.test_may_be_wrong}")
    yield from (Item(doubt["text"]) for doubt in result.doubts)
    for question in result.questions:
        answers = " or ".join(f"`{one_line(answer, 160)}`" for answer in question["answers"])
        yield Item(f"To settle it: should `{one_line(question['call'], 200)}` give {answers}?")


def set_aside_items(cases: Sequence[Mapping[str, Any]]) -> Iterator[Item]:
    """Yield one item for all the cases that were set aside for one cause."""
    names: dict[tuple[str, str], list[str]] = {}
    for case in cases:
        names.setdefault((case["cause"], case["remedy"]), []).append(one_line(case["name"], 160))
    for (why, remedy), alike in list(names.items())[:CAUSES_SHOWN]:
        yield Item(f"{listed(alike, NAMES_SHOWN)}{': each' if len(alike) > 1 else ''} {why}; {remedy}")
    if hidden := sum(map(len, list(names.values())[CAUSES_SHOWN:])):
        yield Item(f"And {hidden:,} more, which --json lists.")


def _next_steps(result: Result) -> Iterator[Item]:
    if result.stop not in ("solved", "declined"):
        yield from (Item(text, command, "sh") for text, command in _ways_on(result))
    if result.refused:
        guards = sorted({each["kind"] for each in result.refusals}.intersection(get_args(Guard)))
        allow = (
            f", put `allow = {json.dumps(guards)}` under [tool.metafix] in pyproject.toml, then"
            if guards
            else ""
        )
        command = f"metafix apply {result.run} {result.refused_version}"
        yield Item(f"If the refused patch is right after all{allow}:", command, "sh")
    if result.written and not result.rolled_back:
        yield Item("The patch is on disk. To undo it:", f"metafix rollback {result.run}", "sh")
    elif result.diff:
        command = f"metafix apply {result.run} {result.best_version}"
        yield Item("The patch is not on disk. To write it:", command, "sh")


def _ways_on(result: Result) -> Iterator[tuple[str, str]]:
    """Yield advice for a task that is not met, each piece with a command to type."""
    stop, limit = result.stop, result.limit
    resume, apply = f"metafix run --resume {result.run}", f"metafix apply {result.run}"
    again = (result.repeat or resume).replace(" --no-model", "")
    if result.test_may_be_wrong and result.suggestion:
        yield "Check the test before the code. If the test is right after all:", apply
    elif result.test_may_be_wrong:
        yield "Check the test before the code, then:", again
    elif stop == "doubt":
        yield "Add a test that settles it, and run again. Or, if the suggestion is right:", apply
    elif stop == "exhausted" and result.cases["passed"] == result.cases["total"]:
        yield "Move a holdout case that fails into `cases`, then:", again
    elif stop == "contradiction":
        yield "Correct the tests or the goal, then:", again
    elif stop == "model_error":
        yield "Once the endpoint works, go on:", resume
    elif stop == "interrupted":
        yield "The source is untouched. To go on:", resume
    elif stop == "rounds":
        yield "To go on:", f"{resume} --rounds {result.rounds + 4}"
    elif limit and limit["scope"] != "search":  # more time seldom helps the search; a model does
        yield "To go on:", f"{resume} {limit['flag']} {2 * limit['value'] or 1:.12g}"
    elif stop != "invalid" and result.model:
        hinted = again.replace("metafix run", 'metafix run --hint "WHAT CHANGED"', 1)
        yield "Say what you know, or name a stronger --model:", hinted
    elif stop != "invalid":
        if result.kind == "command":
            yield "The search does better with a test of the right result. Add one, then:", "metafix run"
        yield "For a model to try, set OPENAI_API_KEY, or OPENAI_BASE_URL for a local one, then:", again


def tally(results: Sequence[Result]) -> str:
    counts, tasks = Counter(map(status_of, results)), counted(len(results), "task")
    parts = ", ".join(f"{counts[name]:,} {name}" for name in STATUS_STYLES if counts[name])
    return f"{tasks}: {parts.replace(' error', ' in error')}" if results else tasks


def spend(results: Sequence[Result], seconds: float) -> str:
    calls, tokens = sum(each.model_calls for each in results), sum(each.tokens for each in results)
    if not calls:
        return f"no model call, {seconds:.1f} s"
    costs = [result.cost_usd for result in results if result.model_calls]
    cost = money(None if None in costs else sum(filter(None, costs)))
    return f"{counted(calls, 'model call')}, {counted(tokens, 'token')}, {cost}, {seconds:.1f} s"


def money(cost: float | None) -> str:
    return "cost unknown" if cost is None else f"${cost:.4f}"


def percent(score: float | None) -> str:
    """Return the score as a percentage that is never rounded up to 100%."""
    return "-" if score is None else f"{int(score * 100 + 1e-6)}%"


def scores(result: Result) -> str:
    if result.kind == "command" and result.cases["total"]:  # its score would count the command as a case
        left = result.cases["total"] - result.cases["passed"]
        return ("" if left == result.failed_count else f"{result.failed_count:,} -> ") + counted(
            left, "error"
        )
    before, after = percent(result.score_before), percent(result.score_after)
    return before if before == after else f"{before} -> {after}"


def listed(names: Sequence[str], most: int) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def first_lines(text: str, most: int) -> list[str]:
    lines = text.splitlines()
    return [*lines[:most], "..."] if len(lines) > most else lines


def _noun(result: Result) -> str:
    return "case" if result.kind == "cases" else "test"


def _pass(count: int) -> str:
    return "passes" if count == 1 else "pass"
