"""Sums a run up as a Result."""

from dataclasses import asdict, replace

from metafix.archive import Archive, Judged, describe
from metafix.evidence.assessor import Assessor
from metafix.evidence.behaviour import as_yaml
from metafix.loop.loop import Loop
from metafix.proposer import Ended
from metafix.records import Result, Status

FAILURES_LISTED = 10
RIVALS_COMPARED = 3


def concluded(result: Result, loop: Loop, assessor: Assessor, best: Judged, ended: Ended) -> Result:
    verdict, behaviour = best.candidate.verdict, best.candidate.behaviour
    archive, set_aside = loop.selection.archive, assessor.judge.set_aside
    is_red = any(each.keeps_pytest_red for each in set_aside)
    is_met = ended.stop == "solved"
    status: Status
    if best is archive.root:
        status = "passing" if is_met else "error" if ended.stop == "model_error" else "unrepaired"
    else:
        status = "repaired" if is_met else "improved"
    objections = (f"{o.source}: {o.reason}" for n in archive.judged for o in n.candidate.verdict.objections)
    return replace(
        result,
        status=status,
        stop=ended.stop,
        reason=ended.reason,
        error=ended.reason if ended.stop == "model_error" else None,
        exit_code=int(is_red) if is_met else 3 if ended.stop == "model_error" else 1,
        score_after=verdict.score,
        holdout={"passed": sum(verdict.holdout), "total": len(verdict.holdout)},
        cases={"passed": len(verdict.passing), "total": len(verdict.outcomes)},
        best_version=best.version.number,
        files=sorted(best.candidate.changes),
        diff=assessor.judge.workspace.diff(best.candidate.changes),
        failures=[describe(outcome) for outcome in verdict.failures[:FAILURES_LISTED]],
        tried=[effort for proposer in loop.proposers for effort in proposer.effort()],
        objections=list(dict.fromkeys(objections)),
        behaviour={
            "tried": behaviour.tried,
            "changed": behaviour.changed,
            "examples": as_yaml(behaviour.examples),
        }
        if behaviour and behaviour.tried
        else None,
        rival=_rival(archive, assessor, best) if status == "repaired" else None,
        set_aside=list(map(asdict, set_aside)),
        uncovered=list(best.candidate.uncovered),
    )


def _rival(archive: Archive, assessor: Assessor, best: Judged) -> str | None:
    others = [node.candidate for node in archive.judged if node is not best] + archive.runners_up
    as_good = [
        other
        for other in others
        if other.is_safe and other.verdict.progress == best.candidate.verdict.progress
    ]
    for other in as_good[:RIVALS_COMPARED]:
        if difference := assessor.separating(best.candidate, other):
            return f"{difference.call} gives {difference.before}; another passing patch: {difference.after}"
    return None
