"""The commands that read stored runs, and write their versions."""

import shlex
import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer

from metafix import project
from metafix.cli import flags
from metafix.cli.flags import OPTIONS, REPORTS, Given, argument, only, takes, variable_flag
from metafix.errors import Refused, SetupError
from metafix.report.screen import err, out
from metafix.text import counted

if TYPE_CHECKING:
    from metafix.records import History, Version
    from metafix.store import Store

RunName = Annotated[str | None, argument("RUN", "A run's id, a unique prefix of it, or `last`.")]
VersionName = Annotated[str | None, argument("VERSION", "A version's number.")]


@takes(reports=only(REPORTS, "html"))
def log(
    reports: Given,
    run: RunName = None,
    as_json: flags.Json = False,
    limit: Annotated[int, variable_flag(None, "--limit N", "List the newest N runs (50); 0 is all.")] = 50,
    snapshots: flags.Snapshots = None,
) -> None:
    """List runs, or show one run's versions and rounds.

    The newest run comes first. --html saves a page of the runs that are shown.
    """
    from metafix.report.documents import Report
    from metafix.report.files import ReportFiles
    from metafix.report.history import account_of_rounds, show_runs

    if limit < 0:
        raise SetupError("--limit must be at least 0")
    with _open_store(snapshots) as store, store.database.displaying():
        files = ReportFiles(reports, store.folder)
        history = store.history(store.find(run)) if run else None
        runs = [(history.started, history.result)] if history else store.runs(limit)
        results = [result for _, result in runs]
        if as_json:
            out().json(*(result.to_json() for result in results))
        elif history:
            out().account(account_of_rounds(history))
        else:
            show_runs(out(), runs, store.count())
        seconds = sum(result.seconds for result in results)
        if not files.write(Report(results, seconds, lambda: [store.history(each.run) for each, _ in runs])):
            raise typer.Exit(2)


@takes(reports=only(REPORTS, "markdown html"))
def show(
    reports: Given, run: RunName = None, version: VersionName = None, snapshots: flags.Snapshots = None
) -> None:
    """Show a run's account, or one version with its prompt and reply.

    By default, the account of the last run.
    """
    from metafix.report.account import account_of
    from metafix.report.documents import Report
    from metafix.report.files import ReportFiles
    from metafix.report.history import account_of_version

    with _open_store(snapshots) as store, store.database.displaying():
        files = ReportFiles(reports, store.folder)
        history = store.history(store.find(run or "last"))
        result, original = history.result, history.version(0)
        if original and not result.failed:  # a store of format 1 has the failures only in version 0
            count = sum(score < 1 for score in original.scores)
            result = replace(result, failed=original.failures, failed_count=count)
        if version is not None:
            out().account(account_of_version(history, _version(history, version, 0)))
        elif not reports:
            out().account(account_of(result))
        if not files.write(Report([result], result.seconds, lambda: [history])):
            raise typer.Exit(2)
    for path in reports.values():
        err().line(f"Wrote {path}.")


def diff(run: RunName = None, version: VersionName = None, snapshots: flags.Snapshots = None) -> None:
    """Print a patch that `git apply` accepts.

    By default, the best version of the last run that found one.
    """
    from metafix.source.diff import from_here, unified
    from metafix.store.trust import check_paths

    with _open_store(snapshots) as store:
        history = _with_patch(store, run)
    check_paths(history, project.find_root(), store.folder)
    chosen = _version(history, version, history.result.best_version)
    patch, advice = from_here(unified(chosen.before, chosen.after), project.find_root())
    if not patch:
        nothing_to_do(f"Version {chosen.number} of run {history.started.run} changes nothing.")
    if advice:
        err().warning(advice)
    if sys.stdout.isatty():
        out().diff(patch.decode(errors="replace"))
    else:
        sys.stdout.buffer.write(patch)


@takes(options=only(OPTIONS, "python env service no_sandbox snapshots"))
def apply(
    options: Given,
    run: RunName = None,
    version: VersionName = None,
    as_json: flags.Json = False,
    verbose: flags.Verbose = False,
) -> None:
    """Write a suggestion, or any stored version.

    By default, that of the last run that found a patch. It is written only if it still applies and passes.
    """
    from metafix.api import Repairer
    from metafix.report.account import account_of
    from metafix.report.live import showing_log

    with _open_store(options.get("snapshots")) as store, showing_log(verbose, err()):
        history = _with_patch(store, run)
        chosen = _version(history, version, history.result.suggestion_version or history.result.best_version)
        name = f"version {chosen.number} of run {history.started.run}"
        if not chosen.after:
            advice = "; `metafix rollback` restores it" if version == "0" else ""
            raise SetupError(f"{name} changes nothing{advice}")
        try:
            result = Repairer(options).apply(store, history, chosen)
        except Refused as refusal:
            err().line(f"Did not write {name}: {refusal}")
            raise typer.Exit(refusal.exit_code) from None
    if as_json:
        out().json(result.to_json())
    else:
        told = account_of(result).only("checked", "still fails", "set aside", "next")
        out().account(told._replace(status=result.status, headline=f"wrote {', '.join(result.files)}"))
    raise typer.Exit(result.exit_code)


def rollback(
    run: RunName = None,
    version: VersionName = None,
    merge: Annotated[bool, variable_flag(None, "--merge", "Write both sides of each conflict.")] = False,
    snapshots: flags.Snapshots = None,
) -> None:
    """Put a version's files back on disk.

    By default, the original of the last run that wrote. Later edits stay; if one conflicts, nothing changes.
    """
    from metafix.store.rollback import restore

    with _open_store(snapshots) as store:
        run = store.find(run) if run else store.last(that_wrote=True)
        history = store.history(run or nothing_to_do("No run has written a file yet."))
        chosen = _version(history, version, 0)
        if chosen.number and not chosen.after:
            raise SetupError(f"version {chosen.number} of run {run} has no files: {chosen.note}")
        done = restore(store, project.find_root(), history, chosen, merge)
    elsewhere = f" --snapshots {shlex.quote(str(snapshots))}" if snapshots else ""
    if done.conflicts and not done.paths:
        err().line(f"Nothing was changed: your later edits overlap the patch at {', '.join(done.conflicts)}.")
        err().line(f"To see the patch: metafix diff {run}{elsewhere}")
        command = f"metafix rollback {run} {chosen.number} --merge{elsewhere}"
        err().line(f"To roll back the rest, and get both sides of each conflict between markers: {command}")
        raise typer.Exit(1)
    if not done.paths:
        nothing_to_do(
            f"Nothing to restore: what run {run} wrote does not differ from version {chosen.number}."
        )
    out().line(f"Restored {', '.join(done.paths)} to version {chosen.number} of run {run}.")
    if done.with_edits:
        out().line(f"Kept your later edits to {', '.join(done.with_edits)}.")
    if done.conflicts:
        out().line(f"Choose a side between the <<<<<<< and >>>>>>> markers near {', '.join(done.conflicts)}.")
    out().line(f"To bring back what was there: metafix rollback {run} {done.saved}{elsewhere}")
    raise typer.Exit(1 if done.conflicts else 0)


def prune(snapshots: flags.Snapshots = None) -> None:
    """Free disk by dropping old versions.

    Each run keeps its original, its best and its last ten versions.
    """
    with _open_store(snapshots) as store:
        before = store.database.path.stat().st_size
        dropped = store.prune()
        freed = before - store.database.path.stat().st_size
    print(f"Dropped {counted(dropped, 'version')} and freed {max(freed, 0) / 1e6:.1f} MB.")


def _open_store(snapshots: Path | None) -> "Store":
    """Open the store, or end the command if nothing has been run yet."""
    from metafix.store import Store

    root = project.find_root()
    folder = project.store_folder(root, snapshots)
    if Store.exists(folder):
        store = Store(folder, root)
        if store.count():
            return store
        store.database.close()
    nothing_to_do("No runs yet. Start one with `metafix run`.")


def nothing_to_do(message: str) -> NoReturn:
    """End the command with exit code 0."""
    print(message, file=sys.stderr)
    raise typer.Exit


def _with_patch(store: "Store", name: str | None) -> "History":
    run = store.find(name) if name else store.last(with_patch=True)
    return store.history(run or nothing_to_do("No run has found a patch yet."))


def _version(history: "History", name: str | None, default: int) -> "Version":
    wanted = str(default) if name is None else name.lower().removeprefix("v")
    known = {str(version.number): version for version in history.versions}
    if wanted not in known:
        raise SetupError(
            f"run {history.started.run} has no version {wanted}; it has {', '.join(known) or 'none'}"
        )
    return known[wanted]
