"""Writes a stored version on request, once it has been judged again on the files as they now are."""

from dataclasses import replace

from metafix import interrupts
from metafix.archive import describe
from metafix.errors import Refused, Unusable
from metafix.evidence.candidate import Candidate
from metafix.evidence.checker import Checker
from metafix.judge.judge import suite_type
from metafix.loop import facts
from metafix.loop.outcome import FAILURES_LISTED
from metafix.loop.run import make_client, make_judge
from metafix.loop.writing import write_files
from metafix.model.budget import Budget
from metafix.privacy.gate import published
from metafix.records import History, Result, Version
from metafix.source.diff import NO_FILE, unified, with_edits_kept
from metafix.source.files import UNDECODABLE, SourceFile
from metafix.source.workspace import Workspace
from metafix.store.store import Store, originals_of
from metafix.task.task import Task


def apply_version(task: Task, store: Store, history: History, version: Version) -> Result:
    """The run's result as it then stands. Doubts do not hold a version back here; objections do."""
    run = history.started.run
    if version.objections:
        raise Refused(f"it was rejected: {version.objections[0][1]}")
    on_disk = Workspace(task.root, task.edit)
    wanted = _merged(on_disk, history, version, store.written_paths(run))
    client = (
        make_client(task, Budget(task.limits), lambda warning: None) if suite_type(task).is_paid else None
    )
    with make_judge(task, client, on_disk) as judge:
        if not all(map(on_disk.files.allows, wanted)):
            raise Refused("it changes a file that has become a test, or a test's set-up")
        try:
            texts = {path: SourceFile(on_disk.files[path].path, data).text for path, data in wanted.items()}
            changes = on_disk.checked(texts)
        except (Unusable, *UNDECODABLE) as error:
            raise Refused(str(error)) from None
        if not changes:
            raise Refused("it is on disk already", exit_code=0)
        judge.sandbox.trust(changes)
        checker = Checker(judge)
        checker.note_inputs(checker.original)
        candidate = _judged(checker, checker.assess(changes, version.origin), version)
        checker.note_inputs(candidate)
        verdict, told = candidate.verdict, facts.with_patch(history.result, checker, candidate, version)
        is_red = any(each.keeps_pytest_red for each in judge.set_aside)
    is_met = verdict.meets(task.limits.threshold)
    result = replace(
        told,
        status="repaired" if is_met else "improved",
        stop="solved" if is_met else "exhausted",
        reason=f"version {version.number} was written by `metafix apply`",
        error=None,
        limit=None,
        write_error="",
        exit_code=int(is_red or not is_met),
        score_after=verdict.score,
        cases={"passed": len(verdict.passing), "total": len(verdict.outcomes)},
        holdout={"passed": sum(verdict.holdout), "total": len(verdict.holdout)},
        failures=[describe(outcome) for outcome in verdict.failures[:FAILURES_LISTED]],
        best_version=version.number,
        files=sorted(version.after),
        diff=unified(version.before, version.after).decode(errors="replace"),
        written=True,
        suggestion="",
        suggestion_version=None,
        doubts=[{"kind": kind, "text": text} for kind, text in version.doubts],
        questions=[],
    )
    result = published(result, checker.privacy)
    with interrupts.uninterrupted():
        write_files(wanted, on_disk, store, run)
        store.record(run, result)
    return result


def _merged(on_disk: Workspace, history: History, version: Version, written: list[str]) -> dict[str, bytes]:
    """The user's later edits stay. What the run wrote earlier gives way."""
    originals = originals_of(history.versions)
    earlier = history.version(history.result.best_version) if written else None
    wanted = {}
    for path in sorted({*version.after, *written} & originals.keys()):
        target = version.after.get(path, originals[path])
        bases = [originals[path], earlier.after.get(path, originals[path])] if earlier else [originals[path]]
        is_there = on_disk.files.allows(path) if NO_FILE in (*bases, target) else path in on_disk.files
        if not is_there:
            raise Refused(f"{path} is gone, or may no longer be edited")
        merged = with_edits_kept(on_disk.files[path].data, bases, target)
        if merged.conflicts:
            raise Refused(f"{path} has changed since the run, in the lines that the patch changes")
        wanted[path] = merged.data
    return wanted


def _judged(checker: Checker, candidate: Candidate, version: Version) -> Candidate:
    original = checker.judge.original
    if candidate.is_safe:
        candidate = checker.with_holdout(checker.confirm(candidate))
    verdict, known = candidate.verdict, {failure["name"] for failure in version.failures}
    if verdict.objections:
        raise Refused(verdict.objections[0].reason)
    if not candidate.is_safe or verdict.breaks(original):
        raise Refused(f"it breaks {next(iter(verdict.broken_since(original)), 'a case that passes')}")
    failing = [outcome.name for outcome in verdict.outcomes if not outcome.passed]
    is_worse = verdict.score < (version.score or 0) and not known.issuperset(failing)
    if failing and (is_worse or verdict.progress <= original.progress):
        raise Refused(f"it does not pass {next((name for name in failing if name not in known), failing[0])}")
    return candidate
