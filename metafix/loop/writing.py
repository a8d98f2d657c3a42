"""The one moment at which a run touches the user's files."""

import os
from collections.abc import Mapping

from metafix.archive import Archive, Judged
from metafix.errors import SetupError
from metafix.source.files import write_atomically
from metafix.source.workspace import Workspace
from metafix.store.store import Store


def write_version(best: Judged, archive: Archive, on_disk: Workspace, store: Store, run: str) -> None:
    # A resumed run also takes back what it wrote earlier and no longer wants.
    originals = {path: data for node in archive.nodes for path, data in node.version.before.items()}
    taken_back = {path: originals[path] for path in store.written_paths(run) if path in originals}
    write_files(taken_back | dict(best.version.after), on_disk, store, run)


def write_files(wanted: Mapping[str, bytes], on_disk: Workspace, store: Store, run: str) -> None:
    """Raises SetupError, with nothing written, unless each file is still as `on_disk` remembers it."""
    earlier = store.written_paths(run)
    try:
        for path in wanted:
            file = on_disk.files[path]
            if file.path.read_bytes() != file.data:
                raise SetupError(f"{path} changed during the run")
            if not os.access(file.path, os.W_OK):
                raise SetupError(f"{path} is read-only")
        store.set_written_paths(run, wanted)
        write_atomically({on_disk.files[path].path: data for path, data in wanted.items()})
    except OSError as error:
        store.set_written_paths(run, earlier)
        raise SetupError(f"{' and '.join(wanted)}: {error.strerror}") from None
