"""One account of a run, in a reviewer's order. The terminal, Markdown, HTML and JUnit all render this."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from metafix.records import Place, Result
from metafix.report import summary
from metafix.report.advice import next_steps
from metafix.report.failures import described
from metafix.report.items import Item
from metafix.text import counted, one_line

CAUSES_SHOWN, NAMES_SHOWN, REFUSALS_SHOWN, OUTPUT_LINES = 10, 5, 2, 15

Label = Literal[
    "error",
    "failed",
    "cause",
    "patch",
    "suggestion",
    "output",
    "checked",
    "not checked",
    "still fails",
    "tried",
    "doubts",
    "set aside",
    "warnings",
    "found by",
    "spent",
    "repeat",
    "next",
]
STYLES = {"error": "red", "still fails": "red", "doubts": "yellow", "warnings": "yellow"}


@dataclass(frozen=True)
class Section:
    label: Label
    items: tuple[Item, ...]

    @property
    def style(self) -> str:
        return STYLES.get(self.label, "dim")


@dataclass(frozen=True)
class Account:
    status: str
    task: str
    headline: str
    sections: tuple[Section, ...]  # none is empty

    @property
    def style(self) -> str:
        return summary.STATUS_STYLES[self.status]

    def without(self, *labels: Label) -> "Account":
        return replace(self, sections=tuple(each for each in self.sections if each.label not in labels))

    def only(self, *labels: Label) -> "Account":
        return replace(self, sections=tuple(each for each in self.sections if each.label in labels))


def account_of(result: Result) -> Account:
    sections = (Section(label, tuple(items)) for label, items in _sections(result))
    return Account(
        summary.status(result), result.task, headline(result), tuple(s for s in sections if s.items)
    )


def headline(result: Result) -> str:
    return "; ".join(filter(None, [_outcome(result), not_run(result.set_aside)]))


def not_run(cases: Sequence[Mapping[str, Any]]) -> str:
    """Return how many of the cases that were set aside could not be run, if any."""
    count = sum(case.get("not_run", False) for case in cases)
    return f"{counted(count, 'test')} {'was' if count == 1 else 'were'} not run" if count else ""


def _outcome(result: Result) -> str:
    status, noun = summary.status(result), summary.noun(result)
    total, mended = result.cases["total"], result.checks.get("mended", 0)
    if status == "suggested":
        return "this patch may be a guess, and needs a person's judgement"
    if status == "passing" and result.kind == "command":
        return "the command does not crash, so nothing was changed"
    if status == "passing":
        return f"{result.cases['passed']:,} of {counted(total, noun)} pass, so nothing was changed"
    if status == "unrepaired" or not mended:
        return summary.cause(result) if not result.error else ""
    done = _mended(result)
    if status == "not written":
        return f"{done}, but {summary.cause(result)}"
    return done + ", but the patch may be a guess" * (status == "guessed")


def _mended(result: Result) -> str:
    if result.kind == "command":
        return "the command no longer crashes"
    mended, files = result.checks["mended"], result.checks.get("files", 0)
    some = f"{mended - files:,} of " * (mended < result.failed_count)
    parts = [some + counted(result.failed_count - files, f"failing {summary.noun(result)}")] * (
        mended > files
    )
    parts += [f"{counted(files, 'test file')} that would not load"] * bool(files)
    return f"{' and '.join(parts)} now pass{'es' * (mended == 1)}"


def _sections(result: Result) -> Iterator[tuple[Label, Iterator[Item] | Sequence[Item]]]:
    # A patch that was declined is not part of the change under review.
    diff = result.diff * (result.stop != "declined")
    has_patch, steps = bool(diff or result.suggestion), list(next_steps(result))
    left = result.failures if diff else []
    names = {failure["name"] for failure in left}
    failed = [failure for failure in result.failed if failure["name"] not in names] if diff else result.failed
    still = result.cases["total"] - result.cases["passed"] if diff else 0
    patch, suggestion = ([Item("", text, "diff")] * bool(text) for text in (diff, result.suggestion))

    yield "error", [Item("", result.error)] if result.error else []
    yield "failed", described(failed or result.failures * (not diff), result.failed_count - still)
    yield "cause", _cause(result, has_patch)
    yield ("patch", patch) if diff else ("suggestion", suggestion)
    if has_patch:
        yield "output", _output(result.output)
        yield "checked", _checked(result)
        yield "not checked", _unchecked(result)
    yield "still fails", described(left, still)
    yield "tried", _tried(result) if result.exit_code and not result.suggestion else []
    yield "suggestion", suggestion * bool(diff)
    yield "doubts", _doubts(result)
    yield "set aside", set_aside(result.set_aside)
    yield "warnings", [Item(warning) for warning in result.warnings]
    if result.run and result.status != "passing":
        is_found = has_patch and result.found_by
        yield ("found by", [Item(_finder(result))]) if is_found else ("spent", [Item(summary.spend(result))])
        is_told = any("metafix run" in step.block for step in steps)
        yield "repeat", [Item("", result.repeat, "sh")] * bool(result.repeat and not is_told)
    yield "next", steps


def _cause(result: Result, has_patch: bool) -> Iterator[Item]:
    if result.places:
        listed = "; ".join(map(place_text, result.places))
        is_sure = has_patch and not result.doubts
        opening = "The fault is at" if is_sure else "The patch blames" if has_patch else "Most likely at"
        yield Item(f"{opening} {listed}.")
    if blamed := result.blamed:
        subject, place = blamed["subject"].replace("`", ""), blamed["place"]
        change = f"commit {blamed['commit']} `{subject}`" if blamed["commit"] else "the uncommitted changes"
        if place and all(place != "{path}:{line}".format(**each) for each in result.places):
            change += f", at {place}"
        yield Item(f"It was broken by {change}.")
    if result.explanation and has_patch:
        yield Item(f"The model says: {result.explanation}")


def place_text(place: Place) -> str:
    return f"{place['path']}:{place['line']}" + f", in `{place['name']}`" * bool(place["name"])


def _output(texts: Mapping[str, str]) -> Iterator[Item]:
    for name, text in texts.items():
        lines = text.splitlines()
        start = "\n".join(lines[:OUTPUT_LINES] + ["..."] * bool(lines[OUTPUT_LINES:]))
        if name != "stdout":
            yield Item(f"It now writes `{name}`:", start) if start else Item(f"It leaves `{name}` empty.")
        elif start or len(texts) == 1:
            yield Item("It now prints:", start) if start else Item("It prints nothing.")


def _checked(result: Result) -> Iterator[Item]:
    checks, noun, behaviour = result.checks, summary.noun(result), result.behaviour
    if not checks:  # as runs were once stored
        yield Item(f"{result.cases['passed']:,} of {counted(result.cases['total'], noun)} pass.")
    elif not result.diff:  # otherwise the headline has said it
        yield Item(f"With it, {_mended(result)}.")
    if kept := checks.get("kept"):
        yield Item(f"The {counted(kept, noun)} that passed before still pass{'es' * (kept == 1)}.")
    if others := checks.get("other_tests"):
        what = counted(others, "other test" if noun == "test" else "test")
        yield Item(f"The project's {what} still pass{'es' * (others == 1)}.")
    if result.holdout["total"]:
        yield Item("Of the holdout cases, {passed:,} of {total:,} pass.".format(**result.holdout))
    yield from (Item(f"`{gate}` still passes.") for gate in checks.get("gates", ()))
    if behaviour and not _departs(result):
        but = f", but for {behaviour['changed']:,} where it raised an error" * bool(behaviour["changed"])
        yield Item(f"On {counted(behaviour['tried'], 'made-up input')} it does as before{but}.")
    yield from (Item(f"Tests were added to {path}.") for path in result.tests_written)
    for each in result.answers:
        call, answer = one_line(each["call"], 200), one_line(each["answer"], 160)
        yield Item(f"The {each['by']} was asked what `{call}` should give, and said `{answer}`.")


def _departs(result: Result) -> bool:
    """Whether it does more to made-up inputs than stop the crash that it is meant to."""
    return bool(result.behaviour and result.behaviour["changed"] > result.behaviour.get("mended", 0))


def _unchecked(result: Result) -> Iterator[Item]:
    behaviour, noun = result.behaviour, summary.noun(result)
    if result.uncovered:
        yield Item(f"No {noun} covers the change at {', '.join(result.uncovered)}.")
    if behaviour and _departs(result):
        changed = f"{behaviour['changed']:,} of {counted(behaviour['tried'], 'made-up input')}"
        text = f"It changes the result on {changed}, which no {noun} covers."
        yield Item(
            text + " Are these new results right?" * bool(behaviour["examples"]),
            behaviour["examples"],
            "yaml",
        )
    elif not behaviour:
        yield Item("No other input was tried.")
    if result.kind == "command" and not result.checks.get("other_tests"):
        yield Item("No test of the project passes here, so none guards what worked before.")
    yield from (Item(f"Left out of the model's patch, as not needed: {text}") for text in result.dropped)


def _tried(result: Result) -> Iterator[Item]:
    if result.edits_tried:
        yield Item(f"The built-in search tried {counted(result.edits_tried, 'small edit')}.")
    if result.nearest:
        yield Item(f"The model's last attempt {result.nearest}.")
    for refusal in result.refusals[:REFUSALS_SHOWN]:
        reason = refusal["objection"].partition(". ")[0]  # the rest is advice to the model
        yield Item(f"A patch was refused. {one_line(reason, 240).removesuffix('.')}.")
    if result.diff and result.status == "improved":
        yield Item(f"It stopped because {summary.cause(result)}.")


def _doubts(result: Result) -> Iterator[Item]:
    if result.test_may_be_wrong:
        yield Item(f"The test may be wrong: {result.test_may_be_wrong}")
    yield from (Item(doubt["text"]) for doubt in result.doubts)
    for question in result.questions:
        answers = " or ".join(f"`{one_line(answer, 160)}`" for answer in question["answers"])
        yield Item(f"To settle it: should `{one_line(question['call'], 200)}` give {answers}?")


def set_aside(cases: Sequence[Mapping[str, Any]]) -> Iterator[Item]:
    """Those with one cause together."""
    names: dict[tuple[str, str], list[str]] = {}
    for case in cases:
        names.setdefault((case["cause"], case["remedy"]), []).append(case["name"])
    for (why, remedy), alike in list(names.items())[:CAUSES_SHOWN]:
        more = f" and {len(alike) - NAMES_SHOWN:,} more" * (len(alike) > NAMES_SHOWN)
        listed = ", ".join(one_line(name, 160) for name in alike[:NAMES_SHOWN])
        yield Item(f"{listed}{more}{': each' * (len(alike) > 1)} {why}; {remedy}")
    if hidden := sum(map(len, list(names.values())[CAUSES_SHOWN:])):
        yield Item(f"And {hidden:,} more, which --json lists.")


def _finder(result: Result) -> str:
    finders = {
        "model": f"The model `{result.model}`",
        "learned": "A rule learned from an earlier repair",
        "search": "The built-in search",
    }
    return f"{finders[result.found_by or 'search']}: {summary.spend(result)}."
