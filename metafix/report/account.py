"""The account of a run, in a reviewer's order."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, get_args

from metafix.records import Guard, Result
from metafix.report import STYLES, Account, Item, Section, block
from metafix.text import clip, counted, first_lines, listed, one_line

KINDS_SHOWN, CAUSES_SHOWN, NAMES_SHOWN, REFUSALS_SHOWN = 3, 10, 5, 2
FAILURE_LINES, OUTPUT_LINES, LONGEST_LINE = 8, 15, 200
FINDERS = {
    "learned": "A rule learned from an earlier repair",
    "search": "The built-in search",
    "tool": "The checker's own fixes",
}
Items = Iterator[Item | str]


def account_of(result: Result) -> Account:
    # A patch that was declined is not part of the change under review.
    diff = "" if result.stop == "declined" else result.diff
    patch, left = diff or result.suggestion, result.cases["total"] - result.cases["passed"]
    still_failing = {failure["name"] for failure in result.failures} if diff else set()
    failed = [each for each in result.failed or result.failures if each["name"] not in still_failing]
    sections: dict[str, Section] = {
        "error": block(result.error or ""),
        "test": (
            f"A model wrote {path} from the report. Check that it expects what you do."
            for path in result.new_tests
        ),
        "failed": failures(failed, result.failed_count - (left if diff else 0)),
        "cause": _cause(result, bool(patch)),
    }
    if patch:
        sections["patch" if diff else "suggestion"] = block(patch, "diff")
        sections["output"] = _output(result.output)
        sections["support"] = result.support if diff else ""
        sections["checked"] = _checked(result)
        sections["not checked"] = _not_checked(result)
    if diff:
        sections["still fails"] = failures(result.failures, left)
        sections["suggestion"] = block(result.suggestion, "diff")
    sections["refused"] = block(result.refused, "diff")
    sections["tried"] = _tried(result) if result.exit_code and not result.suggestion else ()
    sections["doubts"] = doubts(result)
    sections["set aside"] = set_aside(result.set_aside)
    sections["warnings"] = result.warnings
    if (result.run or result.model_calls) and result.status != "passing":
        spent, steps = spend([result], result.seconds), list(_next_steps(result))
        if patch and result.found_by:
            sections["found by"] = f"{FINDERS.get(result.found_by, f'The model `{result.model}`')}: {spent}."
        else:
            sections["spent"] = spent
        if not any("metafix run" in step.block for step in steps):
            sections["repeat"] = block(result.repeat, "sh")
        sections["next"] = steps if result.run else ()
    headline = (_outcome(result) + not_run(result.set_aside)).removeprefix("; ")
    return Account.of(status_of(result), result.task, headline, sections)


def status_of(result: Result) -> str:
    """Return the account's first word: `result.status`, except where that alone would mislead."""
    if result.rolled_back:
        return "rolled back"
    if not result.run and result.status == "unrepaired":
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
    red = result.stop == "solved" and _still_red(result)
    why = result.write_error or (f"pytest will still fail on {red}" if red else result.error or result.reason)
    return one_line(why.removeprefix(f"{result.task}: "), 200) if result.exit_code else ""


def _still_red(result: Result) -> str:
    return ", ".join(each["name"] for each in result.set_aside if each["keeps_pytest_red"])


def _outcome(result: Result) -> str:
    status, fixed = status_of(result), result.checks.get("mended")
    passing = f"{result.cases['passed']:,} of {counted(result.cases['total'], _noun(result))} pass"
    if status == "suggested":
        return "this patch may be a guess, and needs a person's judgement"
    if status == "passing":
        return f"{'the command succeeds' if result.kind == 'command' else passing}, so nothing was changed"
    if status == "improved" and result.kind == "tests" and fixed == 0:
        return f"the tests now load, and {passing}"
    if status == "unrepaired" or not fixed:
        return "" if result.error else why_not_met(result)
    if status == "not written":
        return f"{_fixed(result)}, but {why_not_met(result)}"
    return f"{_fixed(result)}, but the patch may be a guess" if status == "guessed" else _fixed(result)


def _fixed(result: Result) -> str:
    fixed, files, parts = result.checks["mended"], result.checks.get("files", 0), []
    if result.kind == "command" and result.status == "improved":
        return f"the command no longer reports {fixed:,} of its {counted(result.failed_count, 'error')}"
    if result.kind == "command":
        return "the command now succeeds"
    if fixed > files:
        failing = counted(result.failed_count - files, f"failing {_noun(result)}")
        parts.append(f"{fixed - files:,} of {failing}" if fixed < result.failed_count else failing)
    if files:
        parts.append(f"{counted(files, 'test file')} that would not load")
    return f"{' and '.join(parts)} now {_pass(fixed)}"


def not_run(cases: Sequence[Mapping[str, Any]]) -> str:
    """Return the end of a headline, which counts the cases that were set aside and could not be run."""
    count = sum(case.get("not_run", False) for case in cases)
    return f"; {counted(count, 'test')} {'was' if count == 1 else 'were'} not run" if count else ""


def failures(failed: Sequence[Mapping[str, Any]], count: int) -> Items:
    """Yield a few failures in full, one of each error, and the rest of the `count` by name."""
    kinds: dict[str, Mapping[str, Any]] = {}
    for failure in failed:
        kinds.setdefault(failure["actual"] + failure["difference"], failure)
    shown = list(kinds.values())[:KINDS_SHOWN]
    yield from map(failure_item, shown)
    names = [_code(each["name"]) for each in failed if each not in shown][:NAMES_SHOWN]
    if (hidden := count - len(shown) - len(names)) > 0:
        names.append(f"{hidden:,} more")
    if failed and names:
        yield f"And {', '.join(names)}."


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
    return Item(_code(failure["name"]), "\n".join(lines))


def _cause(result: Result, has_patch: bool) -> Items:
    places = [(f"{each['path']}:{each['line']}", each["name"]) for each in result.places]
    if named := "; ".join(f"{place}, in `{name}`" if name else place for place, name in places):
        opening = "The patch blames" if result.doubts else "The bug is at"
        yield f"{opening if has_patch else 'Most likely at'} {named}."
    if blamed := result.blamed:
        subject = _code(blamed["subject"].replace("`", ""))
        change = f"commit {blamed['commit']} {subject}" if blamed["commit"] else "the uncommitted changes"
        is_elsewhere = blamed["place"] and blamed["place"] not in dict(places)
        yield f"It was broken by {change}" + (f", at {blamed['place']}." if is_elsewhere else ".")
    elif result.cause:  # as runs were once stored
        yield f"It was broken by {result.cause}."
    if result.explanation and has_patch:
        yield f"The model says: {result.explanation}"


def _output(texts: Mapping[str, str]) -> Items:
    for name, text in texts.items():
        verb = "prints" if name == "stdout" else f"writes to `{name}`"
        yield Item(f"It now {verb}:", first_lines(text, OUTPUT_LINES) or "(nothing)")


def _checked(result: Result) -> Items:
    checks, noun = result.checks, _noun(result)
    if not result.diff and checks.get("mended"):  # otherwise the headline has said it
        yield f"With it, {_fixed(result)}."
    if (kept := checks.get("kept")) and result.kind != "command":
        yield f"The {counted(kept, noun)} that passed before still {_pass(kept)}."
    if others := checks.get("other_tests"):
        yield f"The project's {counted(others, 'other test')} still {_pass(others)}."
    if result.holdout["total"]:
        yield "Of the holdout cases, {passed:,} of {total:,} pass.".format(**result.holdout)
    yield from (f"`{gate}` still passes." for gate in checks.get("gates", ()))
    yield same_results(result)
    yield from (f"Tests were added to {path}." for path in result.tests_written)
    for each in result.answers:
        yield f"The {each['by']} said that {_code(each['call'])} should give {_code(each['answer'])}."


def _not_checked(result: Result) -> Items:
    if result.uncovered:
        yield f"No traced {_noun(result)} covers the change at {', '.join(result.uncovered)}."
    yield from other_results(result)
    if result.kind == "command" and not result.checks.get("other_tests"):
        yield "No test of the project passes here, so none guards what worked before."
    yield from (f"Left out of the model's patch, as not needed: {text}" for text in result.dropped)


def same_results(result: Result) -> str:
    """Return a sentence if the patch does no more to made-up inputs than stop the crash it is meant to."""
    found = result.behaviour
    if not found or not found.get("reached") or found["changed"] > found.get("mended", 0):
        return ""
    but = f", but for {found['changed']:,} where the original raised an error" if found["changed"] else ""
    return f"On {counted(found['reached'], 'made-up input')} that came to the change, it does as before{but}."


def other_results(result: Result) -> Items:
    if not (found := result.behaviour):
        yield "No other input was tried."
    elif found.get("reached") == 0:
        yield f"None of {counted(found['tried'], 'made-up input')} came to the changed lines."
    elif found["changed"] > found.get("mended", 0):
        changed = f"{found['changed']:,} of {counted(found['tried'], 'made-up input')}"
        question = " Are these new results right?" if found["examples"] else ""
        text = f"It changes the result on {changed}, which no {_noun(result)} covers.{question}"
        yield Item(text, found["examples"], "yaml")


def _tried(result: Result) -> Items:
    if not result.run:
        yield from result.tried
    if result.edits_tried:
        yield f"The built-in search tried {counted(result.edits_tried, 'small edit')}."
    if result.nearest:
        yield f"The model's last attempt {result.nearest}."
    yield from (f"A patch was refused. {reason(each)}" for each in result.refusals[-REFUSALS_SHOWN:])
    if result.diff and result.status == "improved":
        yield f"It stopped because {why_not_met(result)}."


def reason(refusal: Mapping[str, str]) -> str:
    text = refusal["objection"]
    if refusal["kind"] != "review":
        text = text.partition(". ")[0]  # the rest is advice to the model
    return f"{one_line(text, 600).removesuffix('.')}."


def doubts(result: Result) -> Items:
    if result.test_may_be_wrong:
        yield f"The test may be wrong: {result.test_may_be_wrong}"
    yield from (doubt["text"] for doubt in result.doubts)
    for each in result.questions:
        yield f"To settle it: should {_code(each['call'])} give {' or '.join(map(_code, each['answers']))}?"


def set_aside(cases: Sequence[Mapping[str, Any]]) -> Items:
    """Yield one item for all the cases that were set aside for one cause."""
    names: dict[tuple[str, str], list[str]] = {}
    for case in cases:
        names.setdefault((case["cause"], case["remedy"]), []).append(one_line(case["name"], 160))
    for (why, remedy), alike in list(names.items())[:CAUSES_SHOWN]:
        yield f"{listed(alike, NAMES_SHOWN)}{': each' if len(alike) > 1 else ''} {why}; {remedy}"
    if hidden := sum(map(len, list(names.values())[CAUSES_SHOWN:])):
        yield f"And {hidden:,} more, which --json lists."


def _next_steps(result: Result) -> Iterator[Item]:
    apply = f"metafix apply {result.run}"
    if result.stop not in ("solved", "declined", "invalid"):
        yield Item(*_way_on(result), "sh")
    if result.refused:
        guards = sorted({each["kind"] for each in result.refusals}.intersection(get_args(Guard)))
        allow = f", put `allow = {json.dumps(guards)}` under [tool.metafix] in pyproject.toml, then"
        text = f"If the refused patch is right after all{allow if guards else ''}:"
        yield Item(text, f"{apply} {result.refused_version}", "sh")
    if result.written and not result.rolled_back:
        yield Item("The patch is on disk. To undo it:", f"metafix rollback {result.run}", "sh")
    elif result.diff:
        yield Item("The patch is not on disk. To write it:", f"{apply} {result.best_version}", "sh")


def _way_on(result: Result) -> tuple[str, str]:
    """Return advice for a task that is not met, and a command to type."""
    stop, limit = result.stop, result.limit
    resume, apply = f"metafix run --resume {result.run}", f"metafix apply {result.run}"
    again = (result.repeat or resume).replace(" --no-model", "")
    if result.test_may_be_wrong and result.suggestion:
        return "Check the test before the code. If the test is right after all:", apply
    if result.test_may_be_wrong or stop == "contradiction":
        return "Check the tests and the goal before the code, then:", again
    if stop == "doubt":
        return "Add a test that settles it, and run again. Or, if the suggestion is right:", apply
    if stop == "exhausted" and result.cases["passed"] == result.cases["total"]:
        return "Move a holdout case that fails into `cases`, then:", again
    if stop in ("model_error", "interrupted"):
        return "To go on:" if stop == "interrupted" else "Once the endpoint works, go on:", resume
    if stop == "rounds":
        return "To go on:", f"{resume} --rounds {result.rounds + 4}"
    if limit and limit["scope"] != "search":  # more time seldom helps the search; a model does
        return "To go on:", f"{resume} {limit['flag']} {2 * limit['value'] or 1:.12g}"
    if result.model:
        hinted = again.replace("metafix run", 'metafix run --hint "WHAT CHANGED"', 1)
        return "Say what you know, or name a stronger --model:", hinted
    return "For a model to try, set OPENAI_API_KEY, or OPENAI_BASE_URL for a local one, then:", again


def tally(results: Sequence[Result]) -> str:
    counts, tasks = Counter(map(status_of, results)), counted(len(results), "task")
    parts = ", ".join(f"{counts[name]:,} {name}" for name in STYLES if counts[name])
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
        start = "" if left == result.failed_count else f"{result.failed_count:,} -> "
        return start + counted(left, "error")
    before, after = percent(result.score_before), percent(result.score_after)
    return before if before == after else f"{before} -> {after}"


def _code(text: str) -> str:
    return f"`{one_line(text, LONGEST_LINE)}`"


def _noun(result: Result) -> str:
    return "case" if result.kind == "cases" else "test"


def _pass(count: int) -> str:
    return "passes" if count == 1 else "pass"
