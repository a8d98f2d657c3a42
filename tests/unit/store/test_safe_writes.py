"""metafix writes only inside the project or where it was asked to, and never over someone else's work."""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
import warnings
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest
from samples import CLEAN, FILES, REPAIRED, RIGHT, TASK
from scripted import code

from metafix.checks.minimise import tidied
from metafix.errors import SetupError
from metafix.records import Result, Started, Version
from metafix.report.account import status_of
from metafix.source import files
from metafix.source.diff import Merged, unified, with_edits_kept
from metafix.source.layout import restored, whole_comment_hunks
from metafix.source.workspace import Workspace
from metafix.store import Store

STORE = Path("snapshots/metafix")
RUN = "abc123"
MORE = "\n\ndef first():\n    return 1\n\n\ndef second():\n    return 2\n"


def record(root, folder=STORE, path="labels.py", run=RUN, knows_root=True, **started):
    """Stores a run that repaired `path`, and writes its patch."""
    before, after = {path: CLEAN.encode()}, {path: REPAIRED.encode()}
    with Store(root / folder, root if knows_root else None) as store:
        store.record(run, replace(Started(run, "task.yaml", ["task.yaml"], [], {path: ""}, 0), **started))
        store.record(run, Version(0, 0, None, "original", ""))
        store.record(run, Version(1, 1, 0, "patch", "", before=before, after=after))
        diff = unified(before, after).decode()
        store.record(run, Result(run, "task.yaml", "repaired", "solved", best_version=1, diff=diff))
        store.set_written_paths(run, [path])
    (root / path).parent.mkdir(exist_ok=True)
    (root / path).write_text(REPAIRED)


def sql(statement, *parameters):
    with closing(sqlite3.connect(STORE / "metafix.sqlite", isolation_level=None)) as connection:
        connection.execute(statement, parameters)


@pytest.fixture
def outside(tmp_path):
    (folder := tmp_path.resolve() / "outside").mkdir()
    return folder


@pytest.fixture
def enter_copy(labels, monkeypatch):
    def enter(copy=lambda old, new: shutil.copytree(old, new, symlinks=True)):
        copy(labels.root, other := labels.root.with_name("other"))
        monkeypatch.chdir(other)
        return other

    return enter


@pytest.mark.parametrize("target", [".", "rc", "absent"])
@pytest.mark.parametrize(
    "name", ["..", ".", ".gitignore", "metafix.sqlite", "metafix.sqlite-journal", "adapters", "adapters/1"]
)
def test_the_store_follows_no_link(labels, metafix, outside, name, target):
    (outside / "rc").write_text("mine")
    link = Path(os.path.normpath(STORE / name))
    link.parent.mkdir(parents=True, exist_ok=True)
    link.symlink_to(outside / target)
    done = metafix("run", "task.yaml", "--dry-run", "--json")
    assert done.code == 2 and f"{link} is a link" in done.results["task.yaml"]["error"]
    assert {path.name: path.read_text() for path in outside.iterdir()} == {"rc": "mine"}


def test_a_folder_that_the_user_names_may_be_a_link(labels, metafix, outside):
    record(labels.root, outside / "metafix")
    Path("snapshots").symlink_to(outside)
    assert (metafix("rollback", "--snapshots", "snapshots").code, labels.read("labels.py")) == (0, CLEAN)


def test_a_planted_journal_deletes_nothing(labels, metafix, outside):
    record(labels.root)
    (outside / "rc").write_text("mine")
    name, magic = bytes(outside / "rc"), bytes.fromhex("d9d505f920a163d7")
    header = magic + b"".join(number.to_bytes(4) for number in (0, 0, 1000, 512, 4096))
    pointer = bytes(4) + name + len(name).to_bytes(4) + sum(name).to_bytes(4) + magic
    (STORE / "metafix.sqlite-journal").write_bytes(header.ljust(512, b"\0") + pointer)
    assert metafix("log").code == 2 and (outside / "rc").exists()


@pytest.mark.parametrize(
    "path", ["../outside/rc", "{outside}/rc", "link/rc", ".git/rc", ".GIT/rc", "hooks/rc"]
)
def test_a_cloned_store_writes_only_the_projects_files(labels, metafix, outside, enter_copy, path):
    Path(".git").mkdir()
    Path("link").symlink_to(outside)
    Path("hooks").symlink_to(".git")
    record(labels.root, path=(path := path.format(outside=outside)))
    enter_copy()
    for command in (["rollback"], ["apply"], ["diff"], ["run", "--resume", "last"]):
        done = metafix(*command)
        assert (done.code, done.out) == (2, "") and "not one of this project's files" in done.err
    assert Path(path).read_text() == REPAIRED


def test_a_path_that_was_changed_in_the_store_is_refused(labels, metafix, outside):
    record(labels.root)
    (outside / "rc").write_text(REPAIRED)
    sql("UPDATE files SET path = '../outside/rc'")
    sql("""UPDATE runs SET written_paths = '["../outside/rc"]',
           started = replace(started, 'labels.py', '../outside/rc')""")
    assert (metafix("rollback").code, (outside / "rc").read_text()) == (2, REPAIRED)


@pytest.mark.slow
def test_a_task_outside_the_project_is_repaired_and_rolled_back(project, model, metafix, outside):
    project.write({f"../outside/{name}": text for name, text in FILES.items()})
    model.says(RIGHT)
    metafix.run(outside / "task.yaml", "--dry-run")
    assert (metafix("apply").code, (outside / "labels.py").read_text()) == (0, REPAIRED)
    assert (metafix("rollback").code, (outside / "labels.py").read_text()) == (0, CLEAN)


def test_a_link_out_of_the_project_is_editable_only_if_named(labels, outside):
    (outside / "shared.py").touch()
    Path("shared.py").symlink_to(outside / "shared.py")
    labels.write({"all.yaml": f"{TASK}edit: [.]", "named.yaml": f"{TASK}edit: [shared.py]"})
    assert [path.name for path in labels.task("all.yaml").edit] == ["labels.py"]
    assert [path.name for path in labels.task("named.yaml").edit] == ["shared.py"]


@pytest.mark.parametrize("task", [{"command": ["bin/python", "x.py"]}, {"paths": ["../outside/task.yaml"]}])
def test_a_cloned_store_does_not_choose_what_is_run(labels, metafix, enter_copy, task):
    record(labels.root, **task)
    enter_copy()
    for command in (["apply"], ["run", "--resume", "last"]):
        done = metafix(*command)
        assert done.code == 2 and f"If you trust it: metafix run --resume {RUN} " in done.err


@pytest.mark.parametrize(
    "change",
    [
        ["CREATE TRIGGER t AFTER UPDATE ON runs BEGIN DELETE FROM blobs; END"],
        ["CREATE VIEW v AS SELECT 1"],
        ["UPDATE runs SET started = json_set(started, '$.paths', 7)"],
        ["UPDATE runs SET started = json_set(started, '$.run', 'other')"],
        ["UPDATE runs SET result = json_set(result, '$.best_version', 'x')"],
        ["UPDATE runs SET written_paths = '[[1]]'"],
        ["UPDATE versions SET record = json_set(record, '$.number', 0)"],
        ["UPDATE files SET path = ?", b"labels.py"],
    ],
)
def test_a_forged_store_is_called_damaged(labels, metafix, change):
    record(labels.root)
    sql(*change)
    done = metafix("rollback")
    assert (done.code, labels.read("labels.py")) == (2, REPAIRED) and "is damaged" in done.err


def test_a_record_that_lacks_a_key_is_called_damaged(labels, metafix):
    record(labels.root)
    sql("UPDATE runs SET result = json_remove(result, '$.cases.total')")
    assert "is damaged" in metafix("show").err


def test_a_stored_version_that_is_not_text_is_refused(labels, metafix):
    record(labels.root)
    labels.write({"labels.py": CLEAN})
    sql("UPDATE blobs SET data = ? WHERE digest IN (SELECT after FROM files)", zlib.compress(b"\xff"))
    assert [metafix("apply").code, metafix("run", "--resume", "last").code] == [1, 2]


def test_projects_that_share_a_store_keep_to_their_own_runs(labels, metafix, outside, enter_copy):
    other, shared = enter_copy(), ["--snapshots", outside]
    record(labels.root, outside / "metafix")
    (other / "labels.py").write_text(REPAIRED)
    for command in (["rollback"], ["apply"], ["run", "--resume", RUN]):
        done = metafix(*command, *shared)
        assert done.code == 2 and f"belongs to the project in {labels.root}" in done.err
    record(other, outside / "metafix", run="newer")
    os.chdir(labels.root)
    assert metafix("rollback", *shared).code == 0
    assert (labels.read("labels.py"), (other / "labels.py").read_text()) == (CLEAN, REPAIRED)


def test_a_shared_store_follows_a_renamed_project_and_no_other(labels, metafix, outside, enter_copy):
    record(labels.root, outside / "metafix")
    other = enter_copy()
    renamed = labels.root.rename(labels.root.with_name("renamed"))
    assert (metafix("rollback", "--snapshots", outside).code, (other / "labels.py").read_text()) == (
        2,
        REPAIRED,
    )
    os.chdir(renamed)
    assert (metafix("rollback", "--snapshots", outside).code, (renamed / "labels.py").read_text()) == (
        0,
        CLEAN,
    )


def test_a_report_that_was_edited_is_not_replaced(labels, metafix):
    record(labels.root)
    assert [metafix("show", "--markdown", "pull.md").code for _ in range(2)] == [0, 0]
    labels.write({"pull.md": (edited := labels.read("pull.md") + "My notes").encode()})
    assert (metafix("show", "--markdown", "pull.md").code, labels.read("pull.md")) == (2, edited)


@pytest.mark.parametrize("carry", [shutil.move, shutil.copytree])
def test_a_moved_or_copied_project_rolls_back(labels, metafix, enter_copy, carry):
    record(labels.root)
    file = enter_copy(carry) / "labels.py"
    file.write_text(REPAIRED + MORE)
    assert (metafix("rollback").code, file.read_text()) == (0, CLEAN + MORE)


def test_a_run_that_names_no_project_is_known_by_its_files(labels, metafix, outside, enter_copy):
    record(labels.root, outside / "metafix", knows_root=False)
    file = enter_copy() / "labels.py"
    file.write_text(theirs := REPAIRED.replace("clean", "slug"))
    assert (metafix("rollback", "--snapshots", outside).code, file.read_text()) == (2, theirs)
    file.unlink()
    assert metafix("rollback", "--snapshots", outside).code == 2 and not file.exists()
    os.chdir(labels.write({"labels.py": REPAIRED + MORE}).root)
    assert (metafix("rollback", "--snapshots", outside).code, labels.read("labels.py")) == (0, CLEAN + MORE)


def test_a_conflict_changes_nothing_and_says_what_to_type(labels, metafix):
    record(labels.root)
    labels.write({"labels.py": (edited := REPAIRED.replace("strip()", "strip('?')") + MORE)})
    refused = metafix("rollback")
    assert (refused.code, labels.read("labels.py")) == (1, edited) and "labels.py:6" in refused.err
    merged = metafix(*refused.err.rpartition("metafix ")[2].split())
    assert MORE + "=======\n    return text\n>>>>>>>" in labels.read("labels.py") and merged.code == 1
    metafix(*merged.out.rpartition("metafix ")[2].split())
    assert labels.read("labels.py") == edited


def test_undoing_a_rollback_keeps_later_edits(labels, metafix):
    record(labels.root)
    undo = metafix("rollback").out.rpartition("metafix ")[2].split()
    labels.write({"labels.py": CLEAN + MORE})
    assert (metafix(*undo).code, labels.read("labels.py")) == (0, REPAIRED + MORE)


def test_the_rest_of_a_patch_that_was_mostly_undone_by_hand_is_rolled_back():
    original, patched = b"a\nb\nc\nd\ne\n", b"A\nb\nC\nd\nE\n"
    assert with_edits_kept(b"a\nb\nc\nd\nE\n", [patched, original], original) == Merged(original)


def test_of_writers_that_saw_the_same_file_only_one_writes(project, monkeypatch):
    project.write({"m.py": "old"})
    path, write = project.root / "m.py", files.write_atomically
    monkeypatch.setattr(files, "WAIT_SECONDS", 0)

    def write_after_a_rival(wanted):
        monkeypatch.setattr(files, "write_atomically", write)
        with ThreadPoolExecutor(1) as pool:
            rival = pool.submit(files.write_if_unchanged, {path: b"second"}, {path: b"old"})
        assert "locked" in str(rival.exception())
        write(wanted)

    monkeypatch.setattr(files, "write_atomically", write_after_a_rival)
    files.write_if_unchanged({path: b"first"}, {path: b"old"})
    with pytest.raises(SetupError, match="changed during the run"):
        files.write_if_unchanged({path: b"second"}, {path: b"old"})
    assert (project.read("m.py"), sorted(os.listdir())) == ("first", ["m.py", "pyproject.toml"])


def test_a_refused_write_is_the_first_word_even_for_a_partial_fix():
    result = Result(RUN, "task.yaml", "improved", "rounds", write_error="nothing was written (m.py changed)")
    assert status_of(result) == "not written"


@pytest.mark.parametrize(
    ("flag", "name", "text"),
    [
        ("--html", "index.html", "<!doctype html>\n<html><title>Mine</title></html>"),
        ("--junit", "junit.xml", '<?xml version="1.0"?>\n<testsuites name="pytest tests"/>'),
        ("--patch", "mine.patch", "--- a/m.py\n+++ b/m.py\n@@ -1 +1 @@\n-a\n+b\n"),
        ("--proposals", "ideas.json", '{"proposals": ["Go to Rome"]}'),
    ],
)
def test_a_report_replaces_only_metafixs_own(project, metafix, flag, name, text):
    project.write({name: text, "first.yaml": ""})
    assert "other than an earlier report" in metafix("run", "first.yaml", flag, name).err
    assert project.read(name) == text
    os.remove(name)
    for _ in range(2):
        assert "other than an earlier report" not in metafix("run", "first.yaml", flag, name).err


def test_a_patch_replaces_an_unmarked_one_of_a_stored_run_and_applies(labels, model, metafix, git_apply):
    record(labels.root)
    labels.write({"labels.py": CLEAN, "fix.patch": metafix("diff").stdout})
    model.says(RIGHT)
    assert metafix.run("task.yaml", "--dry-run", "--patch", "fix.patch").code == 0
    git_apply(Path("fix.patch").read_bytes())
    assert labels.read("labels.py") == REPAIRED and labels.read("fix.patch").startswith("# Written by")


def test_an_export_replaces_only_an_export(labels, model, repair, metafix):
    model.says(RIGHT)
    repair(no_learn=False)
    assert [metafix("export", "out.jsonl").code, metafix("export", "out.jsonl").code] == [0, 0]
    chat = json.dumps({"messages": [{"role": "system", "content": "Be brief."}]})
    for mine in ('{"note": 1}\n', chat, labels.read("out.jsonl") + chat):
        labels.write({"notes.jsonl": mine})
        assert (metafix("export", "notes.jsonl").code, labels.read("notes.jsonl")) == (2, mine)


@pytest.mark.parametrize(
    ("link", "target", "command"),
    [
        ("page.html", "new.html", ["show", "--html", "page.html"]),
        ("out", ".", ["log", "--html", "out/deep/page.html"]),
        ("out", ".", ["init", "labels.py::clean", "--output", "out/task.yaml"]),
        (".github", ".", ["init", "--ci", "github"]),
    ],
)
def test_no_new_file_goes_through_a_planted_link(labels, metafix, outside, link, target, command):
    record(labels.root)
    Path(link).symlink_to(outside / target)
    done = metafix(*command)
    assert done.code == 2 and "leads out of the project" in done.err and not list(outside.iterdir())


def test_a_two_line_comment_is_written_whole(labels, model, repair):
    old, new = (
        "# Labels come from a form,\n    # and are kept.",
        "# Labels go into links,\n    # so no spaces.",
    )
    labels.write({"labels.py": CLEAN.replace("# Labels come from a form.", old)})
    wanted = REPAIRED.replace("# Labels come from a form.", new)
    model.says(code(wanted[wanted.index("def ") :]))
    repair()
    assert labels.read("labels.py") == wanted


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("# a\n# b\nx = 1\n", "# c\n# d\nx = 2\n"),
        ("x = f(\n    1,\n)\n", "# a\n# b\nx = f(\n    2,\n)\n"),
        ("x = 1  # a\n       # b\ny = 1\n", "x = 2  # c\n       # d\ny = 1\n"),
    ],
)
def test_a_comment_and_its_statement_are_one_hunk(before, after):
    assert len(whole_comment_hunks("m.py", before + "z = 1\n", after + "z = 2\n")) == 2


@pytest.mark.parametrize(
    "namesakes",
    [
        '@property\ndef x(self):\n    return 1\n@x.setter\ndef x(self, value):\n    """Set."""\n',
        '@overload\ndef x(a: int):\n    ...\ndef x(a):\n    """Do."""\n',
        'if NEW:\n    def x():\n        return 1\nelse:\n    def x():\n        """Old."""\n',
    ],
)
def test_tidying_changes_no_line_that_the_patch_left(project, namesakes):
    project.write({"m.py": (before := f"{namesakes}y = 1\n")})
    workspace = Workspace(project.root, [project.root / "m.py"])
    for after in (before.replace("y = 1", "y = 2"), before.replace("return 1", "return 2") + "z = 1\n"):
        assert tidied(workspace, {"m.py": after}) == {"m.py": after}


def test_a_lost_docstring_returns_to_its_own_definition():
    before = '@property\ndef x(s):\n    """Get."""\n    a\n@x.setter\ndef x(s, v):\n    """Set."""\n    b\n'
    after = "@property\ndef x(s):\n    a\n@x.setter\ndef x(s, v):\n    b\n"
    assert restored(before, after) == before


@pytest.mark.skipif(os.geteuid() == 0 and not shutil.which("setpriv"), reason="root may read anything")
def test_an_unreadable_store_is_named(labels):
    record(labels.root)
    as_user = ["setpriv", "--bounding-set=-all"] if os.geteuid() == 0 else []
    STORE.chmod(0)
    done = subprocess.run([*as_user, sys.executable, "-m", "metafix", "log"], capture_output=True, text=True)
    STORE.chmod(0o700)
    assert done.returncode == 2 and "cannot use the store" in done.stderr


def test_the_store_opens_with_no_deprecated_call(project):
    with warnings.catch_warnings(action="error"), Store(project.root / STORE) as store:
        assert store.count() == 0
