"""The user's files: a repair's one write, `apply`, and what they held when a stored run began."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace

from metafix.archive import Ended, Judged
from metafix.checks.candidate import Candidate
from metafix.checks.checker import Checker
from metafix.errors import Refused, SetupError, Unusable, uninterrupted
from metafix.loop import judge_alone
from metafix.loop.result import with_versions
from metafix.privacy.gate import published
from metafix.records import History, Result, Stop, Version
from metafix.source.diff import NO_FILE, with_edits_kept
from metafix.source.files import UNDECODABLE, SourceFile, contents, write_if_unchanged
from metafix.source.workspace import Patch, Workspace
from metafix.store import Store, digest, originals_of
from metafix.task.task import Task

log = logging.getLogger(__name__)


def wanted_files(version: Version, versions: Sequence[Version], written: Sequence[str]) -> dict[str, bytes]:
    """Return the version's files, and the originals of any others that its run has `written` before."""
    originals = originals_of(versions)
    paths = sorted({*version.after, *written} & originals.keys())
    return {path: version.after.get(path, originals[path]) for path in paths}


def write_files(wanted: Mapping[str, bytes], on_disk: Workspace, store: Store, run: str) -> None:
    """Write the files if each is still as `on_disk` remembers it; else raise SetupError and write none."""
    earlier = store.written_paths(run)
    store.set_written_paths(run, wanted)
    try:
        files = {path: _as_seen(on_disk, path, data) for path, data in wanted.items()}
        write_if_unchanged(
            {files[path].path: data for path, data in wanted.items()},
            {file.path: file.data for file in files.values()},
        )
    except (OSError, SetupError) as error:
        store.set_written_paths(run, earlier)
        if isinstance(error, SetupError):
            raise
        raise SetupError(f"{' and '.join(wanted)}: {error.strerror}") from None


def _as_seen(on_disk: Workspace, path: str, wanted: bytes) -> SourceFile:
    """Return what a file must still hold. A new test must be absent, or as the run wrote it earlier."""
    if on_disk.files.allows(path):
        return on_disk.files[path]
    return SourceFile(on_disk.root / path, wanted if contents(on_disk.root / path) == wanted else NO_FILE)


def without_new_tests(history: History) -> History:
    """Return a run's history with only what its patches did to the code."""

    def code(files: Mapping[str, bytes]) -> dict[str, bytes]:
        return {path: data for path, data in files.items() if path not in history.started.new_tests}

    versions = [replace(each, before=code(each.before), after=code(each.after)) for each in history.versions]
    return replace(history, versions=versions)


def apply_version(task: Task, store: Store, history: History, version: Version) -> Result:
    """Write a stored version if it passes on the files as they now are, and return the run's new result.

    The user's word overrules doubts, a review, and any guard that the task now allows.
    Raises Refused if nothing is written.
    """
    for source, reason in version.objections:
        if source != "review" and source not in task.allow:
            raise Refused(f"it was rejected: {reason}")
    run, on_disk = history.started.run, Workspace(task.root, task.edit, task.texts)
    code = without_new_tests(history)
    wanted = _with_later_edits(
        on_disk, code, code.version(version.number) or version, store.written_paths(run)
    )
    tests = {path: data for path, data in version.after.items() if path in task.new_tests}
    with judge_alone(task, log.info, on_disk) as judge:
        if not all(map(on_disk.files.allows, wanted)):
            raise Refused("it changes a file that has become a test, or a test's set-up")
        try:
            changes = on_disk.checked(_texts(wanted, on_disk))
        except (Unusable, *UNDECODABLE) as error:
            raise Refused(str(error)) from None
        if not changes:
            raise Refused("it is on disk already", exit_code=0)
        judge.sandbox.trust(changes)  # the user has chosen it
        checker = Checker(judge)
        candidate = _confirmed(checker, changes, version)
        stop: Stop = "solved" if candidate.verdict.meets(task.limits.threshold) else "exhausted"
        ended = Ended(stop, f"version {version.number} was written by `metafix apply`")
        result = with_versions(history.result, checker, Judged(version, candidate), None, ended)
    result = published(
        replace(
            result, written=True, rolled_back=False, support="You chose it.", refused="", refused_version=None
        ),
        checker.privacy,
    )
    log.info("writing")
    with uninterrupted():
        write_files(wanted | tests, on_disk, store, run)
        store.record(run, result)
    return result


def _with_later_edits(
    on_disk: Workspace, history: History, version: Version, written: list[str]
) -> dict[str, bytes]:
    """Return the wanted files with the user's later edits. What the run wrote earlier gives way."""
    originals = originals_of(history.versions)
    earlier = history.version(history.result.best_version) if written else None
    wanted = wanted_files(version, history.versions, written)
    for path, target in wanted.items():
        bases = [originals[path], earlier.after.get(path, originals[path])] if earlier else [originals[path]]
        if not on_disk.files.allows(path) or (
            on_disk.files[path].data == NO_FILE and NO_FILE not in (*bases, target)
        ):
            raise Refused(f"{path} is gone, or may no longer be edited")
        merged = with_edits_kept(on_disk.files[path].data, bases, target)
        if merged.conflicts:
            raise Refused(f"{path} has changed since the run, in the lines that the patch changes")
        wanted[path] = merged.data
    return wanted


def _confirmed(checker: Checker, changes: Patch, version: Version) -> Candidate:
    """Judge and confirm a stored version. Raises Refused unless it does as well as it did."""
    log.info("running every test on version %d", version.number)
    checker.note_inputs(checker.original)
    candidate, original = checker.assess(changes, version.origin), checker.judge.original
    if candidate.is_safe:
        candidate = checker.with_holdout(checker.confirm(candidate))
    verdict, known = candidate.verdict, {failure["name"] for failure in version.failures}
    if verdict.objections:
        raise Refused(verdict.objections[0].reason)
    if not candidate.is_safe or verdict.breaks(original):
        raise Refused(f"it breaks {next(iter(verdict.broken_since(original)), 'a case that passes')}")
    failing = [outcome.name for outcome in verdict.outcomes if not outcome.passed]
    new = [name for name in failing if name not in known]
    if (new and verdict.score < (version.score or 0)) or (failing and verdict.progress <= original.progress):
        raise Refused(f"it does not pass {(new or failing)[0]}")
    checker.note_inputs(candidate)
    return candidate


def as_it_began(history: History, on_disk: Workspace) -> Workspace | None:
    """Return a stored run's original files, or None if anyone but the run has changed them since."""
    run, digests = history.started.run, history.started.digests
    if not all(map(on_disk.files.allows, digests)):
        return None
    try:
        for version in history.versions:
            _texts(version.before, on_disk)
            _texts(version.after, on_disk)
    except (KeyError, *UNDECODABLE):
        raise SetupError(f"run {run} holds a version that is not a change to this task's source") from None
    workspace = Workspace(on_disk.root, ())
    for path in dict.fromkeys([*digests, *on_disk.files]):
        file = on_disk.files[path]
        if digest(file.data) != digests.get(path, digest(NO_FILE)):
            ours = (v for v in history.versions if v.score is not None and v.after.get(path) == file.data)
            if not (written := next(ours, None)):
                return None
            file = replace(file, data=written.before[path])
        workspace.files[path] = file
    return workspace


def _texts(files: Mapping[str, bytes], on_disk: Workspace) -> Patch:
    """Decode stored files. Raises KeyError for one that the task may not edit."""
    return {path: replace(on_disk.files[path], data=data).text for path, data in files.items()}
