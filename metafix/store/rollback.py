"""Putting a stored version's files back on disk, and keeping what the user has edited since."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from metafix.errors import SetupError
from metafix.records import History, Version
from metafix.source.files import write_atomically
from metafix.source.three_way import Merged, base_of, three_way
from metafix.store import signals
from metafix.store.store import Store

SAVED = "saved"
_NOTE = "what was on disk before the rollback to version "


@dataclass(frozen=True)
class Restored:
    paths: list[str] = field(default_factory=list)  # those that changed
    saved: int | None = None  # the version under which what they held was saved first
    with_edits: list[str] = field(default_factory=list)
    replaced: dict[str, list[str]] = field(default_factory=dict)  # edited lines that could not stay


def restore(store: Store, root: Path, history: History, version: Version) -> Restored:
    run = history.started.run
    originals = {path: data for each in history.versions for path, data in each.before.items()}
    # Files that only a dropped candidate touched are the user's, and are left alone.
    paths = {*store.written_paths(run), *version.after} & originals.keys()
    wanted = {path: version.after.get(path, originals[path]) for path in sorted(paths)}
    try:
        on_disk = {path: (root / path).read_bytes() for path in wanted if (root / path).exists()}
        merged = {path: Merged(data) for path, data in wanted.items()}
        # What was saved comes back exactly: that is the way out of a merge that went wrong.
        for path, data in on_disk.items() if version.strategy != SAVED else ():
            known = [each.after.get(path, originals[path]) for each in _ever_written(history)]
            merged[path] = three_way(base_of(data, known), data, wanted[path])
        changing = {path: each for path, each in merged.items() if on_disk.get(path) != each.data}
        if not changing:
            return Restored()
        note, before = f"{_NOTE}{version.number}", {path: originals[path] for path in on_disk}
        saved = store.add_version(
            run, Version(0, history.result.rounds, None, SAVED, note, before=before, after=on_disk)
        )
        store.set_written_paths(run, paths)
        write_atomically({root / path: each.data for path, each in changing.items()})
    except OSError as error:
        raise SetupError(f"cannot restore {' and '.join(wanted)}: {error.strerror}") from None
    _note_opinion(store, history, wanted)
    return Restored(
        list(changing),
        saved,
        [path for path, each in changing.items() if each.data != wanted[path]],
        {path: each.replaced for path, each in changing.items() if each.replaced},
    )


def _ever_written(history: History) -> list[Version]:
    """Those that the user may have been editing, the likeliest first."""
    restored = [int(each.note.removeprefix(_NOTE)) for each in history.versions if each.strategy == SAVED]
    # A resumed run may have written an earlier best.
    bests = [each.number for each in history.versions if each.is_best]
    numbers = [*reversed(restored), history.result.best_version, *bests, 0]
    versions = filter(None, map(history.version, dict.fromkeys(numbers)))
    return [each for each in versions if each.strategy != SAVED]


def _note_opinion(store: Store, history: History, restored: Mapping[str, bytes]) -> None:
    """Taking a run's patch back speaks against it, until the patch is brought back."""
    best, run = history.version(history.result.best_version), history.started.run
    with suppress(SetupError):  # the files are restored, which is what was asked for
        if best and all(_holds(restored.get(path), best, path) for path in best.after):
            signals.withdraw(store.database, run)
        else:
            signals.send(store.database, run, "rollback", is_good=False)


def _holds(data: bytes | None, version: Version, path: str) -> bool:
    """Whether the version's patch is in `data`, perhaps among other edits."""
    return data is not None and three_way(version.before[path], data, version.after[path]).data == data
