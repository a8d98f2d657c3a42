"""A patch may create and delete files, through everything that carries one."""

import os
import shutil
from contextlib import chdir
from pathlib import Path

import pytest

from metafix.ask.prompter import Prompter
from metafix.batch import CombinedPatch
from metafix.errors import SetupError, Unusable
from metafix.source import files
from metafix.source.diff import NO_FILE, from_here, unified
from metafix.source.workspace import NO_FILE_TEXT, Workspace, merge

BEFORE = {
    "shop.py": "from old import rate\n\n\ndef price(n):\n    return rate(n)\n",
    "old.py": "def rate(n):\n    return n + 1\n",
}
AFTER = {
    "shop.py": "from rates.new import rate\n\n\ndef price(n):\n    return rate(n)\n",
    "rates/new.py": "def rate(n):\n    return n + n\n",
}
MOVE = AFTER | {"old.py": NO_FILE_TEXT}
TASK = """\
target: shop.py::price
edit: [.]
allow: [signature]
cases: [{input: 1, expected: 2}, {input: 4, expected: 8}, {input: 7, expected: 14}, {input: 9, expected: 18}]
"""


def modules():
    return {str(path): path.read_text() for path in Path().rglob("*.py")}


@pytest.fixture
def shop(project):
    return project.write(BEFORE | {"task.yaml": TASK})


@pytest.fixture
def workspace(shop):
    return Workspace(shop.root, [shop.root / name for name in BEFORE])


@pytest.fixture
def move(shop, model, metafix, monkeypatch):
    """Runs a repair whose one proposal is MOVE, which no reply can yet describe."""

    def run(*flags):
        model.says("moved")
        monkeypatch.setattr(Prompter, "_edited", lambda *_: MOVE)
        done = metafix.run("task.yaml", "--guess", "--rounds", 1, *flags)
        assert done.code == 0, done.out + done.err
        return done

    return run


def test_a_move_is_judged_written_and_rolled_back(move, metafix):
    move()
    assert modules() == AFTER
    undo = metafix("rollback").out.rpartition("metafix ")[2].split()
    assert modules() == BEFORE
    assert (metafix(*undo).code, modules()) == (0, AFTER)


@pytest.mark.slow
def test_a_dry_run_is_applied_by_git_or_by_metafix(move, metafix, git_apply, shop):
    move("--dry-run", "--patch", "fix.patch")
    assert modules() == BEFORE
    with chdir(shutil.copytree(shop.root, shop.root.with_name("copy"))):
        assert (metafix("apply").code, modules()) == (0, AFTER)
        assert (metafix("rollback").code, modules()) == (0, BEFORE)
    git_apply(Path("fix.patch").read_bytes())
    assert modules() == AFTER


@pytest.mark.slow
def test_a_run_that_wrote_a_move_is_resumed(move, metafix, last_run):
    move()
    first = last_run()
    assert "starts afresh" not in move("--resume", "last").err
    assert (last_run().started.run, last_run().result.score_before) == (first.started.run, 0.25)
    assert modules() == AFTER
    assert (metafix("rollback").code, modules()) == (0, BEFORE)


def test_only_the_view_gains_and_loses_files(back_end, shop):
    judge = shop.judge()
    assert judge.verdict(MOVE).score == 1
    assert judge.verdict({"old.py": NO_FILE_TEXT}).score == 0
    assert judge.verdict({"shop.py": AFTER["shop.py"]}).score == 0  # the new file has not stayed
    assert judge.verdict({"shop.py": BEFORE["shop.py"] + "\n"}).score == 0.25  # and the old one is back
    assert modules() == BEFORE and not Path("rates").exists()


def test_no_file_is_created_through_a_folder_that_the_mirror_only_links(portable, shop):
    Path(".tox").mkdir()
    judge = shop.judge()
    judge.workspace.files[".tox/new.py"] = type(judge.workspace.files["new.py"])(Path(".tox/new.py"), NO_FILE)
    with pytest.raises(SetupError, match="no throwaway copy"):
        judge.verdict({".tox/new.py": "x = 1\n"})
    assert not os.listdir(".tox")


@pytest.mark.parametrize(
    "name",
    [
        "../x.py",
        "/x.py",
        "a/../x.py",
        ".git/x.py",
        "out/x.py",
        "conftest.py",
        "tests/x.py",
        "x.pth",
        "other.py",
        "env/x.py",
    ],
)
def test_only_a_new_module_of_the_project_may_be_created(shop, workspace, name):
    shop.write({"other.py": "", "env/pyvenv.cfg": ""})
    Path("out").symlink_to(shop.root.parent)
    with pytest.raises(Unusable, match="may not be changed or created"):
        workspace.checked({name: "x = 1\n"})


def test_a_deletion_does_not_merge_with_an_edit(workspace):
    assert merge(workspace, {"old.py": NO_FILE_TEXT}, {"old.py": BEFORE["old.py"] + "x = 1\n"}) is None
    assert merge(workspace, {"old.py": NO_FILE_TEXT}, {"new.py": ""}) == {
        "old.py": NO_FILE_TEXT,
        "new.py": "",
    }


def test_the_patches_of_a_batch_add_up_or_clash():
    create, delete = (
        CombinedPatch({"m.py": NO_FILE}, {"m.py": b"a\n"}),
        CombinedPatch({"m.py": b"a\n"}, {"m.py": NO_FILE}),
    )
    assert bytes(create.plus(delete)) == b""
    assert create.plus(CombinedPatch({"m.py": NO_FILE}, {"m.py": b"b\n"})) is None
    assert delete.plus(CombinedPatch({"m.py": b"a\n"}, {"m.py": b"a\nb\n"})) is None


def test_git_applies_the_diff_even_of_empty_files(project, git_apply):
    before = {"a gone.py": b"", "b.py": b"x", "c/__init__.py": NO_FILE, "d e.py": NO_FILE}
    after = {"a gone.py": NO_FILE, "b.py": NO_FILE, "c/__init__.py": b"", "d e.py": b"y\n"}
    project.write({"a gone.py": b"", "b.py": b"x"})
    git_apply(unified(before, after))
    assert modules() == {"c/__init__.py": "", "d e.py": "y\n"}
    with chdir("c"):
        assert b"--- /dev/null\n+++ b/__init__.py\n" in from_here(unified(before, after), project.root)[0]


def test_a_write_that_fails_part_way_is_undone(shop, workspace, monkeypatch):
    wanted = {Path(name): workspace.after(MOVE)[name] for name in ("old.py", "rates/new.py", "shop.py")}
    rename = Path.replace
    monkeypatch.setattr(
        Path, "replace", lambda old, new: 1 / 0 if new.name == "shop.py" else rename(old, new)
    )
    with pytest.raises(ZeroDivisionError):
        files.write_if_unchanged(wanted, {path: files.contents(path) for path in wanted})
    assert modules() == BEFORE


def test_a_link_is_not_deleted(shop):
    (link := Path("link.py")).symlink_to("old.py")
    with pytest.raises(SetupError, match="is a link"):
        files.write_if_unchanged({link: NO_FILE}, {link: link.read_bytes()})
    with pytest.raises(Unusable, match="may not be deleted"):
        Workspace(shop.root, [shop.root / link]).checked({"link.py": NO_FILE_TEXT})
