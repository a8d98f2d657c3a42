"""Putting a stored version's files back on disk."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from metafix.errors import SetupError
from metafix.records import History, Version
from metafix.source.files import write_atomically
from metafix.store import signals
from metafix.store.store import Store


def restore(store: Store, root: Path, history: History, version: Version) -> tuple[list[str], int | None]:
    """The files that changed, and the version under which what they held was saved first."""
    run = history.started.run
    originals = {path: data for each in history.versions for path, data in each.before.items()}
    # Files that only a dropped candidate touched are the user's, and are left alone.
    paths = {*store.written_paths(run), *version.after} & originals.keys()
    wanted = {path: version.after.get(path, originals[path]) for path in sorted(paths)}
    try:
        on_disk = {path: (root / path).read_bytes() for path in wanted if (root / path).exists()}
        changing = [path for path in wanted if on_disk.get(path) != wanted[path]]
        if not changing:
            return [], None
        note = f"what was on disk before the rollback to version {version.number}"
        before = {path: originals[path] for path in on_disk}
        saved = store.add_version(
            run, Version(0, history.result.rounds, None, "saved", note, before=before, after=on_disk)
        )
        store.set_written_paths(run, paths)
        write_atomically({root / path: wanted[path] for path in changing})
    except OSError as error:
        raise SetupError(f"cannot restore {' and '.join(wanted)}: {error.strerror}") from None
    _note_opinion(store, history, wanted)
    return changing, saved


def _note_opinion(store: Store, history: History, restored: Mapping[str, bytes]) -> None:
    """Taking a run's patch back speaks against it, until the patch is brought back."""
    best, run = history.version(history.result.best_version), history.started.run
    with suppress(SetupError):  # the files are restored, which is what was asked for
        if best and all(restored.get(path) == data for path, data in best.after.items()):
            signals.withdraw(store.database, run)
        else:
            signals.send(store.database, run, "rollback", is_good=False)
