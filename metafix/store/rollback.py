"""Puts a stored version's files back on disk, and keeps what the user has edited since."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from metafix.errors import SetupError
from metafix.records import History, Version
from metafix.source.diff import NO_FILE, Merged, three_way, with_edits_kept
from metafix.source.files import contents, write_if_unchanged
from metafix.store import Store, originals_of, send_signal, trust


@dataclass(frozen=True)
class Restored:
    paths: list[str] = field(default_factory=list)  # those that changed
    saved: int | None = None  # the version under which what they held was saved first
    with_edits: list[str] = field(default_factory=list)
    conflicts: list[str] = field(default_factory=list)  # as `path:line`, in the files as they were


def restore(store: Store, root: Path, history: History, version: Version, mark: bool = False) -> Restored:
    """Write the version's files. On a conflict write nothing, or with `mark` write both sides."""
    trust.check_files(history, root, store.folder)
    run, originals = history.started.run, originals_of(history.versions)
    # Files that only a dropped candidate touched are the user's, and are left alone.
    paths = {*store.written_paths(run), *version.after} & originals.keys()
    if version.fate == "saved":
        wanted = dict(version.after)
    else:
        wanted = {path: version.after.get(path, originals[path]) for path in sorted(paths)}
    try:
        on_disk = {path: contents(root / path) for path in wanted}
        merged = {path: _merged(history, version, path, on_disk[path], wanted[path]) for path in wanted}
        conflicts = [f"{path}:{line}" for path, each in merged.items() for line in each.conflicts]
        changing = {path: each.data for path, each in merged.items() if on_disk[path] != each.data}
        if not changing or (conflicts and not mark):
            return Restored(conflicts=conflicts)
        # Saved as the patch that undoes this rollback, so that undoing it keeps later edits too.
        present = {path: on_disk[path] for path in changing}
        note = f"what was on disk before the rollback to version {version.number}"
        draft = Version(0, history.result.rounds, None, "saved", note, fate="saved", restores=version.number)
        saved = store.add_version(run, replace(draft, before=changing, after=present))
        store.set_written_paths(run, paths)
        write_if_unchanged(
            {root / path: data for path, data in changing.items()},
            {root / path: data for path, data in on_disk.items()},
        )
    except OSError as error:
        raise SetupError(f"cannot restore {' and '.join(wanted)}: {error.strerror}") from None
    _record_outcome(store, history, {path: each.data for path, each in merged.items()})
    with_edits = [path for path, data in changing.items() if data != wanted[path]]
    return Restored(list(changing), saved, with_edits, conflicts)


def _merged(history: History, version: Version, path: str, on_disk: bytes, wanted: bytes) -> Merged:
    if on_disk == NO_FILE:
        return Merged(wanted)
    if version.fate == "saved":
        return three_way(version.before[path], on_disk, wanted)
    original = originals_of(history.versions)[path]
    return with_edits_kept(
        on_disk, [*(each.after.get(path, original) for each in _ever_written(history)), original], wanted
    )


def _ever_written(history: History) -> list[Version]:
    """Return the versions that the user may have been editing, the likeliest first."""
    restored = [each.restores for each in history.versions if each.restores is not None]
    # A resumed run may have written an earlier best.
    bests = [each.number for each in history.versions if each.is_best]
    numbers = [*reversed(restored), history.result.best_version, *bests]
    versions = filter(None, map(history.version, dict.fromkeys(numbers)))
    return [each for each in versions if each.fate != "saved"]


def _record_outcome(store: Store, history: History, on_disk: Mapping[str, bytes]) -> None:
    """Mark the run as rolled back, which counts against its patch, until the patch is brought back."""
    run, best = history.started.run, history.version(history.result.best_version)
    has_patch = best is not None and all(_holds(on_disk.get(path), best, path) for path in best.after)
    with suppress(SetupError):  # the files are restored, which is what was asked for
        store.record(run, replace(history.result, rolled_back=not has_patch))
        if has_patch:
            store.database.rows("DELETE FROM signals WHERE run = ? AND NOT is_good", run)
        else:
            send_signal(store.database, run, "rollback", is_good=False)


def _holds(data: bytes | None, version: Version, path: str) -> bool:
    """Return whether the version's patch is in `data`, perhaps among other edits."""
    before, after = version.before[path], version.after[path]
    return data is not None and with_edits_kept(data, [after, before], after).data == data
