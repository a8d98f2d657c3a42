"""Source that only the project's Python can parse."""

import ast
import copy
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from metafix.ask.reply import patch_in
from metafix.source import syntax
from metafix.source.definitions import broken, definitions, names_read, parse
from metafix.source.layout import restored

MODULE = """\
type Pair[T = int] = tuple[T, T]


class Box[T: Sized, *Ts, **P](Base):
    def get(self) -> T:
        return self.item


def label[T](row: dict[str, T]) -> str:
    # The name comes first.
    head = f"{row["#"]!r:>{row["width"]}} {'\\\\'.join(row)} {"\\0".join(cells)}"
    return head + f"{
        len(row)  # how many
    }"
"""


@pytest.fixture(scope="module")
def python():
    pyenv = sorted(Path.home().glob(".pyenv/versions/3.13*/bin/python"))
    if not (found := pyenv[-1] if pyenv else shutil.which("python3.13")):
        pytest.skip("needs Python 3.13")
    return Path(found)


@pytest.fixture(autouse=True)
def newer(python, monkeypatch):
    monkeypatch.setattr(syntax, "_newer", helper := syntax._NewerPython())
    syntax.accept_syntax_of(python, (3, 13))
    yield helper
    helper.stop()
    parse.cache_clear()


def test_the_tree_can_be_walked_copied_dumped_and_unparsed():
    tree = parse(MODULE)
    assert [found.name for found in definitions(MODULE)] == ["Pair", "Box", "Box.get", "label"]
    assert {"Sized", "cells", "int"} <= names_read(tree)
    assert ast.dump(copy.deepcopy(tree)) == ast.dump(tree) and "def label" in syntax.unparse(tree)
    for old, new in [
        ("= int", "= str"),
        ("Sized", "Hashable"),
        ("cells", "row"),
        ("type Pair[T = int]", "Pair"),
    ]:
        assert ast.dump(parse(MODULE.replace(old, new))) != ast.dump(tree)


def test_old_code_has_the_same_tree_in_a_file_of_new_code():
    old = Path(syntax.__file__).read_text() + "x = f'{1:>{2}}', b'', 1j, ..., '\\ud800', 10**30\n"
    assert list(map(ast.dump, parse(old + MODULE).body[:-3])) == list(map(ast.dump, ast.parse(old).body))


def test_an_error_is_the_newer_pythons():
    text = MODULE.replace(" = int", "") + "def f(:\n    pass\n"
    with pytest.raises(SyntaxError) as refusal:
        parse(text)
    assert refusal.value.lineno == 15 and [found.name for found in broken(text)] == ["f"]


def test_replies_keep_type_parameters_and_comments():
    def replied(code):
        return patch_in(f"```\n{code}\n```", {"m.py": MODULE}, [("m.py", "Box.get")])["m.py"]

    assert replied("class Box(Other): ...") == MODULE.replace("Base", "Other")
    assert replied("class Box[T: Sized]: ...") == MODULE.replace(", *Ts, **P", "")
    assert replied("type Pair[T = str] = tuple[T, T]") == MODULE.replace("= int", "= str")
    changed = MODULE.replace('row["#"]', "row")
    assert restored(MODULE, changed.replace("    # The name comes first.\n", "")) == changed


def test_threads_share_the_helper_and_a_dead_one_is_replaced(newer):
    with ThreadPoolExecutor(8) as pool:
        names = pool.map(lambda n: definitions(f"type T{n}[A = int] = A")[0].name, range(50))
    assert list(names) == [f"T{n}" for n in range(50)]
    if newer._process:
        newer._process.kill()
    assert parse("type U[A = int] = A")


def test_the_helper_ends_when_metafix_is_killed(python):
    code = f"""
import os, pathlib, subprocess
from metafix.source import syntax
subprocess.DEVNULL = None  # so that the helper holds this test's pipe open for as long as it lives
syntax.accept_syntax_of(pathlib.Path({str(python)!r}), (3, 13))
syntax.tree_of("type X[T = int] = T")
os.kill(os.getpid(), 9)
"""
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, timeout=30).returncode == -9
