"""Chooses what a run ends with, and sums it up as a Result."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

from metafix.archive import Archive, Judged, describe
from metafix.evidence.candidate import Doubt
from metafix.evidence.checker import Checker
from metafix.loop import facts
from metafix.loop.loop import Loop
from metafix.loop.selection import Selection
from metafix.proposer import Ended
from metafix.records import Result, Status
from metafix.source.diff import unified
from metafix.text import one_line

FAILURES_LISTED = 10
IN_DOUBT = Ended("doubt", "a patch was found, but it may be a guess")
ONLY_HOLDOUT = Ended("exhausted", "only holdout cases fail, and they never steer a repair")


def chosen(selection: Selection, checker: Checker) -> tuple[Judged, Judged | None]:
    """The version to write, which is the original if there is none; and the one to suggest."""
    archive, judge = selection.archive, checker.judge
    suggestion, best = selection.suggestion(), selection.best()
    if suggestion and judge.task.options.guess:
        best, suggestion = suggestion, None
    if best is not archive.root and judge.task.holdout:
        archive.update(best, checker.with_holdout(best.candidate))
        may_guess = judge.task.options.guess and not best.candidate.verdict.breaks(judge.original)
        if best.candidate.doubts and not may_guess:
            return archive.root, suggestion or best
    return best, suggestion


def concluded(
    result: Result, loop: Loop, checker: Checker, best: Judged, suggestion: Judged | None, ended: Ended
) -> Result:
    verdict, judge = best.candidate.verdict, checker.judge
    archive, settler, threshold = loop.selection.archive, loop.selection.settler, judge.task.limits.threshold
    is_met, foremost = verdict.meets(threshold), suggestion or best
    if is_met:
        ended = ended if ended.stop == "solved" else Ended("solved", "")
    elif suggestion and (ended.stop != "model_error" or suggestion.candidate.verdict.reaches(threshold)):
        ended = IN_DOUBT
    elif verdict.reaches(threshold):
        ended = ONLY_HOLDOUT
    status: Status
    if best is archive.root:
        status = "passing" if is_met else "error" if ended.stop == "model_error" else "unrepaired"
    else:
        status = "repaired" if is_met else "improved"
    is_red = any(each.keeps_pytest_red for each in judge.set_aside)
    objections = dict.fromkeys(each for node in archive.judged for each in node.version.objections)
    holdout, doubts = foremost.candidate.verdict.holdout or verdict.holdout, foremost.candidate.doubts
    set_aside = {each.name: each for each in [*judge.set_aside, *foremost.candidate.verdict.not_run]}
    is_believed = is_met and not doubts
    shown = foremost if best is archive.root else best
    if shown is archive.root:
        result = facts.without_patch(result, judge)
    else:
        result = facts.with_patch(result, checker, shown.candidate, shown.version)
    return replace(
        result,
        status=status,
        stop=ended.stop,
        reason=ended.reason,
        limit=ended.limit,
        error=ended.reason if ended.stop == "model_error" else None,
        exit_code=int(is_red) if is_met else 3 if ended.stop == "model_error" else 1,
        score_after=verdict.score,
        holdout={"passed": sum(holdout), "total": len(holdout)},
        cases={"passed": len(verdict.passing), "total": len(verdict.outcomes)},
        best_version=best.version.number or foremost.version.number,
        files=sorted(best.candidate.changes),
        diff=judge.workspace.diff(best.candidate.changes),
        failures=[describe(outcome) for outcome in verdict.failures[:FAILURES_LISTED]],
        tried=[effort for proposer in loop.proposers for effort in proposer.effort()],
        objections=[f"{source}: {reason}" for source, reason in objections],
        refusals=[{"kind": source, "objection": reason} for source, reason in objections],
        rival=next((doubt.text for doubt in doubts if doubt.kind == "rival"), None),
        set_aside=list(map(asdict, set_aside.values())),
        nearest="" if is_met else _last_attempt(archive),
        dropped=list(foremost.candidate.dropped),
        suggestion=_diff(best, suggestion) if suggestion else "",
        suggestion_version=suggestion.version.number if suggestion else None,
        doubts=[{"kind": doubt.kind, "text": doubt.text} for doubt in doubts],
        questions=_questions(doubts),
        answers=[{"call": a.question.call.source, "answer": a.text, "by": a.by} for a in settler.answers],
        test_may_be_wrong=None if is_believed else settler.doubter.why_test_may_be_wrong(foremost.candidate),
    )


def _last_attempt(archive: Archive) -> str:
    """By the model. One that was refused is told of among the objections."""
    original = archive.root.candidate.verdict
    attempts = [node.candidate.verdict for node in archive.judged if node.candidate.origin.has_model]
    verdict = next((each for each in reversed(attempts) if each.failures), None)
    if not verdict:
        return ""
    broken = verdict.broken_since(original)
    first = next(each for each in verdict.failures if not broken or each.name in broken)
    return f"{'broke' if broken else 'still failed'} `{first.name}`: {one_line(first.actual, 200)}"


def _questions(doubts: Sequence[Doubt]) -> list[dict[str, Any]]:
    asked = {doubt.question.call.source: doubt.question.answers for doubt in doubts if doubt.question}
    return [{"call": call, "answers": answers} for call, answers in asked.items()]


def _diff(one: Judged, other: Judged) -> str:
    originals = {**one.version.before, **other.version.before}
    patch = unified({**originals, **one.version.after}, {**originals, **other.version.after})
    return patch.decode(errors="replace")
