"""The commands that read the store."""

import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer
from typer import Argument

from metafix import project
from metafix.cli import flags
from metafix.errors import SetupError
from metafix.text import counted

if TYPE_CHECKING:
    from metafix.records import History, Version
    from metafix.store.store import Store

RunName = Annotated[str | None, Argument(metavar="RUN", help="A run's id, a unique prefix of it, or `last`.")]
VersionName = Annotated[str | None, Argument(metavar="VERSION", help="A version's number.")]


def log(
    run: RunName = None,
    as_json: flags.Json = False,
    html: flags.Html = None,
    limit: Annotated[
        int, flags.command_flag(None, "--limit N", "List the newest N runs (50); 0 is all.")
    ] = 50,
    snapshots: flags.Snapshots = None,
) -> None:
    """List runs, or show one run's versions and rounds.

    The newest run comes first. --html saves a page of the runs that are shown.
    """
    from metafix.report import history as views
    from metafix.report.files import Report, ReportFiles
    from metafix.report.screen import out

    if limit < 0:
        raise SetupError("--limit must be at least 0")
    with open_store(snapshots) as store, store.database.displaying():
        files = ReportFiles({"html": html}, store.folder)
        history = store.history(store.find(run)) if run else None
        runs = [(history.started, history.result)] if history else store.runs(limit)
        results = [result for _, result in runs]
        if as_json:
            for result in results:
                out().json(result.to_json())
        elif history:
            views.show_run(out(), history)
        else:
            views.show_runs(out(), runs, store.count())
        seconds = sum(result.seconds for result in results)
        if not files.write(Report(results, seconds, b"", lambda: [store.history(s.run) for s, _ in runs])):
            raise typer.Exit(2)


def show(
    run: RunName = None,
    version: VersionName = None,
    markdown: flags.Markdown = None,
    html: flags.Html = None,
    snapshots: flags.Snapshots = None,
) -> None:
    """Show a run's account, or one version with its prompt and reply.

    By default, the account of the last run.
    """
    from metafix.report.account import account_of
    from metafix.report.files import Report, ReportFiles
    from metafix.report.history import show_version, stored_result
    from metafix.report.screen import err, out
    from metafix.report.terminal import show_account

    with open_store(snapshots) as store, store.database.displaying():
        files = ReportFiles({"markdown": markdown, "html": html}, store.folder)
        history = store.history(store.find(run or "last"))
        result = stored_result(history)
        if version is not None:
            show_version(out(), history, find_version(history, version, 0))
        elif not markdown and not html:
            show_account(out(), account_of(result))
        if not files.write(Report([result], result.seconds, b"", lambda: [history])):
            raise typer.Exit(2)
    for path in filter(None, [markdown, html]):
        err().line(f"Wrote {path}.")


def diff(run: RunName = None, version: VersionName = None, snapshots: flags.Snapshots = None) -> None:
    """Print a patch that `git apply` accepts.

    By default, the best version of the last run that found one.
    """
    from metafix.report.screen import err, out
    from metafix.source.diff import from_here, unified
    from metafix.store import trust

    with open_store(snapshots) as store:
        found = (
            store.find(run)
            if run
            else store.last(with_patch=True) or nothing("No run has found a patch yet.")
        )
        history = store.history(found)
    trust.check_paths(history, project.find_root(), store.folder)
    chosen = find_version(history, version, history.result.best_version)
    patch = unified(chosen.before, chosen.after) or nothing(
        f"Version {chosen.number} of run {found} changes nothing."
    )
    patch, advice = from_here(patch, project.find_root())
    if advice:
        err().warning(advice)
    if sys.stdout.isatty():
        out().diff(patch.decode(errors="replace"))
    else:
        sys.stdout.buffer.write(patch)


def rollback(
    run: RunName = None,
    version: VersionName = None,
    merge: Annotated[
        bool,
        flags.command_flag(None, "--merge", "Where an edit conflicts, write both sides between markers."),
    ] = False,
    snapshots: flags.Snapshots = None,
) -> None:
    """Put a version's files back on disk.

    By default, the original of the last run that wrote. Later edits stay; if one conflicts, nothing changes.
    """
    from metafix.report.screen import err, out
    from metafix.store.rollback import restore

    with open_store(snapshots) as store:
        found = (
            store.find(run)
            if run
            else store.last(that_wrote=True) or nothing("No run has written a file yet.")
        )
        history = store.history(found)
        chosen = find_version(history, version, 0)
        if chosen.number and not chosen.after:
            raise SetupError(f"version {chosen.number} of run {found} has no files: {chosen.note}")
        done = restore(store, project.find_root(), history, chosen, merge)
    elsewhere = f" --snapshots {shlex.quote(str(snapshots))}" if snapshots else ""
    if done.conflicts and not done.paths:
        err().line(f"Nothing was changed: your later edits overlap the patch at {', '.join(done.conflicts)}.")
        err().line(f"To see the patch: metafix diff {found}{elsewhere}")
        err().line(
            "To roll back the rest, and get both sides of each conflict between markers: "
            f"metafix rollback {found} {chosen.number} --merge{elsewhere}"
        )
        raise typer.Exit(1)
    if not done.paths:
        nothing(f"Nothing to restore: what run {found} wrote does not differ from version {chosen.number}.")
    out().line(f"Restored {', '.join(done.paths)} to version {chosen.number} of run {found}.")
    if done.with_edits:
        out().line(f"Kept your later edits to {', '.join(done.with_edits)}.")
    if done.conflicts:
        out().line(f"Choose a side between the <<<<<<< and >>>>>>> markers near {', '.join(done.conflicts)}.")
    out().line(f"To bring back what was there: metafix rollback {found} {done.saved}{elsewhere}")
    raise typer.Exit(1 if done.conflicts else 0)


def prune(snapshots: flags.Snapshots = None) -> None:
    """Free disk by dropping old versions.

    Each run keeps its original, its best and its last ten versions.
    """
    with open_store(snapshots) as store:
        before = store.database.path.stat().st_size
        dropped = store.prune()
        freed = before - store.database.path.stat().st_size
    print(f"Dropped {counted(dropped, 'version')} and freed {max(freed, 0) / 1e6:.1f} MB.")


def open_store(snapshots: Path | None) -> "Store":
    """Ends the command, with exit code 0, if nothing has been run yet."""
    from metafix.store.store import Store

    root = project.find_root()
    folder = project.store_folder(root, snapshots)
    if Store.exists(folder):
        store = Store(folder, root)
        if store.count():
            return store
        store.database.close()
    nothing("No runs yet. Start one with `metafix run`.")


def nothing(message: str) -> NoReturn:
    print(message, file=sys.stderr)
    raise typer.Exit


def find_version(history: "History", name: str | None, default: int) -> "Version":
    wanted = str(default) if name is None else name.lower().removeprefix("v")
    for version in history.versions:
        if str(version.number) == wanted:
            return version
    known = ", ".join(str(version.number) for version in history.versions) or "none"
    raise SetupError(f"run {history.started.run} has no version {wanted}; it has {known}")
