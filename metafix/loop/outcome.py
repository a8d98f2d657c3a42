"""Sums a run up as a Result."""

from collections import Counter
from dataclasses import replace

from metafix.evidence.assessor import Assessor
from metafix.evidence.behaviour import as_yaml
from metafix.loop.archive import Judged, describe
from metafix.loop.loop import Ended, Loop
from metafix.records import Result, Status
from metafix.text import counted

FAILURES_LISTED = 10
RIVALS_COMPARED = 3


def concluded(result: Result, loop: Loop, assessor: Assessor, best: Judged, ended: Ended) -> Result:
    verdict, behaviour = best.candidate.verdict, best.candidate.behaviour
    is_met = ended.stop == "solved"
    status: Status
    if best is loop.archive.root:
        status = "passing" if is_met else "error" if ended.stop == "model_error" else "unrepaired"
    else:
        status = "repaired" if is_met else "improved"
    objections = (
        f"{o.source}: {o.reason}" for n in loop.archive.judged for o in n.candidate.verdict.objections
    )
    return replace(
        result,
        status=status,
        stop=ended.stop,
        reason=ended.reason,
        error=ended.reason if ended.stop == "model_error" else None,
        exit_code=0 if is_met else 3 if ended.stop == "model_error" else 1,
        score_after=verdict.score,
        holdout={"passed": sum(verdict.holdout), "total": len(verdict.holdout)},
        cases={"passed": len(verdict.passing), "total": len(verdict.outcomes)},
        best_version=best.version.number,
        files=sorted(best.candidate.changes),
        diff=assessor.judge.workspace.diff(best.candidate.changes),
        failures=[describe(outcome) for outcome in verdict.failures[:FAILURES_LISTED]],
        tried=_tried(loop),
        objections=list(dict.fromkeys(objections)),
        behaviour={
            "tried": behaviour.tried,
            "changed": behaviour.changed,
            "examples": as_yaml(behaviour.examples),
        }
        if behaviour and behaviour.tried
        else None,
        rival=_rival(loop, assessor, best) if status == "repaired" else None,
    )


def _tried(loop: Loop) -> list[str]:
    asked = Counter(node.version.strategy for node in loop.archive.nodes if node.version.prompt)
    tried = [f"{strategy} ({counted(times, 'call')})" for strategy, times in asked.items()]
    edits = sum(loop.searcher.tried.values()) if loop.searcher else 0
    return tried + [f"search ({counted(edits, 'edit')})"] * bool(edits)


def _rival(loop: Loop, assessor: Assessor, best: Judged) -> str | None:
    others = [node.candidate for node in loop.archive.judged if node is not best]
    others += loop.searcher.runners_up if loop.searcher else []
    as_good = [
        other
        for other in others
        if other.is_safe and other.verdict.progress == best.candidate.verdict.progress
    ]
    for other in as_good[:RIVALS_COMPARED]:
        if difference := assessor.separating(best.candidate, other):
            return f"{difference.call} gives {difference.before}; another passing patch: {difference.after}"
    return None
