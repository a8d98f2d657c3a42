"""Rollback beside later edits, on generated files."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from metafix.records import Result, Started, Version
from metafix.source.diff import NO_FILE
from metafix.source.files import contents
from metafix.store import Store
from metafix.store.rollback import restore

ACTIONS = ["keep", "change", "delete", "insert"]
# A file is blocks with a fixed line between them. The patch and the user each do something to a block.
BLOCKS = st.lists(st.tuples(st.sampled_from(ACTIONS), st.sampled_from(ACTIONS)), min_size=1, max_size=6)
APART = BLOCKS.map(lambda blocks: [(ours, "keep" if ours != "keep" else theirs) for ours, theirs in blocks])
ENDINGS = st.sampled_from(["\n", "\r\n"])
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=40)


def text(blocks, ending, patched, edited):
    lines = []
    for number, (by_patch, by_user) in enumerate(blocks):
        block = [f"line {number}"]
        for who, action, is_done in (("patch", by_patch, patched), ("user", by_user, edited)):
            if is_done:
                new = [f"{who} {number}"]
                block = {"keep": block, "change": new, "delete": [], "insert": block + new}[action]
        lines += [f"fixed {number}", *block]
    return "".join(line + ending for line in lines).encode()


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    root = tmp_path_factory.mktemp("project")
    with Store(root / "store", root) as store:
        store.database.rows("PRAGMA synchronous = OFF")
        yield store


def rolled_back(store, original, patched, on_disk, mark=False):
    """Return the conflicts, the file after a rollback, and the file once that is undone."""
    root, run = store.folder.parent, str(store.count())
    name = f"m{run}.py"
    store.record(run, Started(run, "task", [], [], {}, 0))
    store.record(run, Version(1, 1, 0, "patch", "", before={name: original}, after={name: patched}))
    store.record(run, Result(run, "task", "repaired", "solved", best_version=1))
    store.set_written_paths(run, [name])
    (root / name).write_bytes(on_disk)
    done = restore(store, root, store.history(run), Version(0, 0, None, "original", ""), mark)
    restored = contents(root / name)
    if done.saved:
        restore(store, root, store.history(run), store.history(run).version(done.saved))
    return done.conflicts, restored, contents(root / name)


@seeded
@given(blocks=APART, ending=ENDINGS)
def test_only_the_patch_is_taken_out(store, blocks, ending):
    both = text(blocks, ending, True, True)
    outcome = rolled_back(store, text(blocks, ending, False, False), text(blocks, ending, True, False), both)
    assert outcome == ([], text(blocks, ending, False, True), both)


@seeded
@given(
    blocks=BLOCKS, ending=ENDINGS, kind=st.sampled_from(["edits", "creates", "deletes"]), mark=st.booleans()
)
def test_no_line_of_the_users_is_ever_lost(store, blocks, ending, kind, mark):
    original = NO_FILE if kind == "creates" else text(blocks, ending, False, False)
    patched = NO_FILE if kind == "deletes" else text(blocks, ending, True, False)
    on_disk = text(blocks, ending, True, True)
    conflicts, restored, undone = rolled_back(store, original, patched, on_disk, mark)
    assert {line for line in on_disk.splitlines() if line.startswith(b"user")} <= set(restored.splitlines())
    assert undone == on_disk
    assert restored == NO_FILE or NO_FILE.strip() not in restored
    if conflicts and not mark:
        assert restored == on_disk
