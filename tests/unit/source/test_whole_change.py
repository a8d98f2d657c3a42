"""A patch mends or names the callers that no test covers, and comes out in the project's format."""

import pytest

from metafix.source.layout import with_changes_formatted
from metafix.source.stale_uses import left_stale, stale_uses

LIBRARY = """\
from dataclasses import dataclass

def parse(text, *, locale): ...

@register
def wrapped(a, b): ...

@dataclass
class Row:
    day: int
    note: str = ""
    def as_record(self, flat): ...
    @classmethod
    def load(cls, path): ...

class Other(Row):
    def __init__(self, size):
        self.size = size
    def dump(self): ...
"""
NAMES = {"parse", "read", "wrapped", "Row", "Other", "as_record", "to_dict", "load", "dump", "size", "items"}


@pytest.mark.parametrize(
    ("code", "problem"),
    [
        ("from .lib import read\nread()", "p/lib.py has no `read`"),
        ("from . import lib\nlib.read()", "p/lib.py has no `read`"),
        ("import p.lib\np.lib.parse('')", "'locale'"),
        ("from p.lib import parse as go\ngo('', 'uk')", "too many positional"),
        ("from p import parse\nparse('', locale=1, zone=2)", "'zone'"),
        ("read()", "p/use.py has no `read`"),
        ("def f(rows): return [row.to_dict() for row in rows]", "the project has no `to_dict`"),
        ("def f(row): row.as_record()", "'flat'"),
        ("from .lib import Row\ndef f(row: Row): row.dump()", "Row has no `dump`"),
        ("from .lib import Row\nRow(date=1)", "does not fit `Row`"),
        ("from .lib import Row\nRow.load()", "'path'"),
        ("from .lib import Other\nOther()", "'size'"),
        ("from .lib import Row\nclass Mine(Row):\n    def f(self): self.as_record()", "'flat'"),
        ("from .lib import *\nread()", None),
        ("from .lib import parse\nparse('', **options)", None),
        ("from .lib import wrapped\nwrapped()", None),
        ("from .lib import parse\ndef f(parse): parse()", None),
        ("from .lib import Other, Row\nit = Other(1)\nit.size, it.as_record(1), Row(1), Row.load(1)", None),
        ("from json import load\nimport ast\nload(), ast.parse(), ast.read, thing.items()", None),
        ("try:\n    from .lib import read\nexcept ImportError:\n    pass", None),
        ("from .use import read\nclass Row(Row): pass\nRow().dump(), read()", None),
        ("def broken(:\n    pass", None),
    ],
)
def test_stale_uses(code, problem):
    texts = {"p/__init__.py": "from .lib import parse\n", "p/lib.py": LIBRARY, "p/use.py": code + "\n"}
    found = [use.problem for use in stale_uses(texts, NAMES, NAMES, texts)]
    assert [problem in each for each in found] == [True] * bool(problem), found


@pytest.mark.parametrize(
    ("old", "new", "is_stale"),
    [
        ("row.to_dict()", "row.as_record(1)", True),
        ("lib.read('')", "lib.parse('', locale=1)", True),
        ("lib.parse('')", "lib.parse('', locale=1)", True),
        ("row.gone()", "row.other()", True),
        ("row.gone() + row.gone()", "2 * row.inner.gone()", False),
        ("row.mean()", "row.median()", False),
        ("row.mean()", "row.mean(axis=1)", False),
        ("lib.parse('') + 1", "lib.parse('') + 2", False),
    ],
)
def test_only_what_the_patch_mends_elsewhere_is_left_stale(old, new, is_stale):
    use = "import lib\ndef f(row):\n    return {}\n".format
    left = left_stale({"lib.py": LIBRARY, "a.py": use(old), "b.py": use(old)}, {"a.py": use(new)}, {"gone"})
    assert [(each.path, each.line) for each in left] == [("b.py", 3)] * is_stale


def test_a_patch_that_changes_a_signature_leaves_its_callers_stale():
    texts = {"a.py": "def f(x): ...\n", "b.py": "from a import f\nf(1)\n"}
    assert [str(use)[:7] for use in left_stale(texts, {"a.py": "def f(x, y): ...\n"})] == ["b.py:2:"]


def search(path, old, new):
    return f"{path}\n<<<<<<< SEARCH\n{old}\n=======\n{new}\n>>>>>>> REPLACE\n"


def test_an_untested_caller_is_mended_or_named(project, model, repair):
    caller = "from units import scale\n\n\ndef size(n):\n    return scale(n)\n"
    project.write(
        dict.fromkeys(["tested.py", "mended.py", "forgotten.py"], caller)
        | {
            "units.py": "def scale(n, factor):\n    return n * factor\n",
            "task.yaml": "target: tested.py::size\nedit: [tested.py, mended.py]\n"
            "cases: [{input: 2, expected: 20}]",
        }
    )
    model.says(
        search("tested.py", "scale(n)", "scale(n, 10)") + search("mended.py", "scale(n)", "scale(n, 12)")
    )
    result = repair(guess=True)  # no test settles the 12
    assert "scale(n, 12)" in project.read("mended.py") and result.uncovered == ["mended.py:5"]
    [warning] = [each for each in result.warnings if "stale" in each]
    assert "forgotten.py:5" in warning and "'factor'" in warning


UNTIDY = 'def label(n):\n    unit  =  "kB"\n    return n\n\n\nOTHER = [ 1,2 ]\n'
TASK = "target: m.py::label\ncases: [{input: 2, expected: 2 kB}]\n"
REPLY = search("m.py", "    return n", '    return " ".join( [str(n),unit] )')


@pytest.mark.thorough
def test_only_the_changed_lines_are_formatted(project, model, repair, back_end):
    project.write({"m.py": UNTIDY, "task.yaml": TASK, "ruff.toml": "format.quote-style = 'single'"})
    model.says(REPLY)
    assert repair().written
    assert project.read("m.py") == UNTIDY.replace("return n", "return ' '.join([str(n), unit])")


@pytest.mark.thorough
def test_a_gate_sees_the_formatted_patch(project, model, repair):
    source = 'def label(n):\n    unit = "kB"\n    return n\n'
    project.write({"m.py": source, "task.yaml": TASK + "gates: [ruff format --check m.py]", "ruff.toml": ""})
    model.says(REPLY)
    assert repair().model_calls == 1 and '" ".join([str(n), unit])' in project.read("m.py")


@pytest.mark.thorough
def test_a_formatter_that_fails_costs_no_repair(project, model, repair):
    project.write({"m.py": UNTIDY, "task.yaml": TASK, "ruff.toml": "line-length = 'wide'"})
    model.says(REPLY)
    result = repair()
    assert result.written and any("ruff failed" in each for each in result.warnings)


@pytest.mark.parametrize(
    ("before", "text", "formatted", "expected"),
    [
        ("f(1,\n 2)\ng(3)\n", "f(1,\n 2)\ng(3,\n 4)\n", "f(1, 2)\ng(3, 4)\n", "f(1,\n 2)\ng(3, 4)\n"),
        (
            "[\n  1+1,\n  2,\n]\n",
            "[\n  1+1,\n  2+2,\n]\n",
            "[\n  1 + 1,\n  2 + 2,\n]\n",
            "[\n  1+1,\n  2 + 2,\n]\n",
        ),
        ("if a:\n  b\n  c\n", "if a:\n  b\n  d\n", "if a:\n    b\n    d\n", "if a:\n  b\n  d\n"),
        ("a\n", "a+1\n", "a + 2\n", "a+1\n"),
        ("a\n", "a+1\n", "no such option", "a+1\n"),
    ],
)
def test_formatting_leaves_other_lines_and_the_meaning_alone(before, text, formatted, expected):
    assert with_changes_formatted(before, text, formatted) == expected
