"""Writes a version to the user's files, for a run and for `apply`."""

from collections.abc import Mapping

from metafix.archive import Archive, Judged
from metafix.errors import SetupError
from metafix.source.safe_write import write_if_unchanged
from metafix.source.workspace import Workspace
from metafix.store.store import Store, originals_of


def write_version(best: Judged, archive: Archive, on_disk: Workspace, store: Store, run: str) -> None:
    # A resumed run also takes back what it wrote earlier and no longer wants.
    originals = originals_of([node.version for node in archive.nodes])
    taken_back = {path: originals[path] for path in store.written_paths(run) if path in originals}
    write_files(taken_back | dict(best.version.after), on_disk, store, run)


def write_files(wanted: Mapping[str, bytes], on_disk: Workspace, store: Store, run: str) -> None:
    """Write the files if each is still as `on_disk` remembers it; else raise SetupError and write none."""
    earlier = store.written_paths(run)
    store.set_written_paths(run, wanted)
    try:
        write_if_unchanged(
            {on_disk.files[path].path: data for path, data in wanted.items()},
            {on_disk.files[path].path: on_disk.files[path].data for path in wanted},
        )
    except (OSError, SetupError) as error:
        store.set_written_paths(run, earlier)
        if isinstance(error, SetupError):
            raise
        raise SetupError(f"{' and '.join(wanted)}: {error.strerror}") from None
