"""Files that do not parse, and imports that fail: what a model is shown, and what its reply does."""

import ast

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from metafix.ask.excerpt import choose
from metafix.ask.reply import patch_in
from metafix.errors import Unusable
from metafix.source.definitions import broken, definitions, enclosing, outline, parse
from metafix.source.workspace import Workspace

MODULE = '''\
"""Totals."""

import re
from math import ceil, floor

RATES = {"low": 1, "high": 2}


def total(prices):
    """Of all."""
    amount = sum(prices)
    print("adding", amount)
    return ceil(amount)


class Till(dict):
    limit = 3

    @property
    def cash(self):
        return floor(self["cash"])

    def add(self, name):
        if re.match("a", name):
            self[name] = RATES["low"]
        return self


def last():
    """Text."""
    return """
select
"""


RATES.update(none=total([]))
'''


def conflict(ours, theirs):
    return f"<<<<<<< HEAD\n{ours}\n=======\n{theirs}\n>>>>>>> topic"


def shown_for(texts, path, line):
    return choose(texts, [(path, enclosing(texts[path], line))], 8000)


def replied(code, texts, line=1, path="m.py"):
    names = shown_for(texts, path, line).names
    return texts | patch_in(f"```python\n{code}\n```", texts, names)


def error_line(text):
    with pytest.raises(SyntaxError) as refusal:
        compile(text, "m.py", "exec")
    return refusal.value.lineno


AMOUNT, IMPORT, UPDATE = (
    "    amount = sum(prices)",
    "from math import ceil, floor",
    "RATES.update(none=total([]))",
)
# The sound code, what became of it, and a line of the definition that mends it.
FAULTS = {
    "colon": ("def total(prices):", "def total(prices)", 9),
    "colon in a method": ("name):\n            self", "name)\n            self", 23),
    "colon above a string": ("def last():", "def last()", 29),
    "bracket": ("sum(prices)", "sum(prices", 9),
    "bracket in a constant": ('"high": 2}', '"high": 2', 6),
    "bracket in a property": ('["cash"])', '["cash"]', 20),
    "bracket in an import": (IMPORT, "from math import (ceil, floor", 4),
    "bracket in a loose statement": (UPDATE, UPDATE[:-1], 36),
    "keyword": ("import re", "imprt re", 3),
    "string": ('"adding"', '"adding', 9),
    "docstring": ('all."""', "all.", 9),
    "indent": (AMOUNT, "  " + AMOUNT, 9),
    "dedent": (AMOUNT, AMOUNT.strip(), 9),
    "stray return": ("    return ceil", "return ceil", 9),
    "dedent out of a class": ("            self[name]", "self[name]", 23),
    "indented method": ("    def add", "     def add", 23),
    "indented function": ("def last", " def last", 29),
    "indented import": (IMPORT, "  " + IMPORT, 4),
    "print": ('print("adding", amount)', 'print "adding", amount', 9),
    "conflict in a body": (AMOUNT, conflict(AMOUNT, "    amount = max(prices)"), 9),
    "conflict of imports": (IMPORT, conflict("from math import ceil", "from math import floor"), 4),
    "conflict of members": ("    limit = 3", conflict("    limit = 1", "    limit = 2"), 17),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_costs_one_definition_and_either_reply_mends_it(fault):
    sound, damaged, line = FAULTS[fault]
    text, wanted = MODULE.replace(sound, damaged), enclosing(MODULE, line)
    assert {found.name for found in definitions(text)} == {found.name for found in definitions(MODULE)}
    assert [found.name for found in broken(text)] == [wanted.name]
    assert damaged in shown_for({"m.py": text}, "m.py", error_line(text)).render()
    for reply in (wanted.source(MODULE), MODULE):
        assert replied(reply, {"m.py": text}, error_line(text))["m.py"] == MODULE


def test_two_faults_are_shown_and_mended_together():
    text = MODULE.replace("sum(prices)", "sum(prices").replace("def add(self, name):", "def add(self, name)")
    assert [name for _, name in shown_for({"m.py": text}, "m.py", 9).names] == ["total", "Till.add"]
    reply = f"{enclosing(MODULE, 9).source(MODULE)}\nclass Till:\n{enclosing(MODULE, 23).source(MODULE)}"
    assert replied(reply, {"m.py": text}, 9)["m.py"] == MODULE


def test_a_broken_class_line_needs_the_whole_class_and_a_quoted_fault_is_passed_over():
    text, whole = MODULE.replace("Till(dict):", "Till(dict"), enclosing(MODULE, 16).source(MODULE)
    assert (
        replied(f"class Till(dict\n```\nshould be\n```python\n{whole}", {"m.py": text}, 16)["m.py"] == MODULE
    )
    with pytest.raises(Unusable, match="add is part of"):
        replied("class Till(dict):\n    limit = 3", {"m.py": text}, 16)


def test_a_broken_definition_under_a_condition_needs_the_whole_statement():
    module = "try:\n    import a\nexcept:\n    def f():\n        pass\n    def g():\n        return 1\n"
    text = module.replace("g():", "g()")
    assert replied(module, {"m.py": text}, 6)["m.py"] == module
    with pytest.raises(Unusable, match="g is inside"):
        replied("def g():\n    return 1", {"m.py": text}, 6)


def test_a_conflict_over_two_functions_needs_both():
    one, two = "def f():\n    return {}", "def g():\n    return {}"
    text = conflict(*(f"{one}\n\n\n{two}".format(n, n) for n in (1, 2))) + "\n"
    both = f"{one}\n\n\n{two}\n".format(1, 2)
    assert replied(both, {"m.py": text})["m.py"] == both
    with pytest.raises(Unusable, match="g is part of"):
        replied(one.format(1), {"m.py": text})


PARTS = [
    *MODULE.split("\n"),
    *conflict("", "").split("\n"),
    "\0",
    "\x0c",
    "\\",
    "\t@",
    "else:",
    " class A",
    "(",
    "#",
]


@settings(derandomize=True, max_examples=250, deadline=None, database=None)
@given(st.lists(st.sampled_from(PARTS) | st.text(max_size=4), max_size=12))
def test_any_text_has_definitions_and_one_holds_the_error(lines):
    text = "\n".join(lines).replace("\r", "")
    assert ast.dump(outline(text)) and isinstance(ast.unparse(outline(text)), str)
    try:
        parse(text)
    except SyntaxError as error:
        assert broken(text) and (not error.lineno or enclosing(text, min(error.lineno, len(lines))))


def test_valid_code_has_one_tree():
    assert outline(MODULE) is parse(MODULE)


def test_a_workspace_holds_broken_files_and_lists_unreadable_ones(project):
    project.write({"m.py": "def f(:\n    pass\n", "old.py": b"name = 'caf\xe9'\n"})
    workspace = Workspace(project.root, sorted(project.root.glob("*.py")))
    assert list(workspace.files) == ["m.py"] and workspace.unreadable["old.py"][1] == "save it as UTF-8"
    assert workspace.fingerprint({"m.py": "def f():\n    pass\n"}) != workspace.fingerprint({})


RENAMED = "def new():\n    return 1\n\n\ndef other():\n    return 2\n"
USE = "\n\n\ndef f():\n    return {}\n".format


@pytest.mark.parametrize(
    ("before", "reply", "after"),
    [
        ("from a import old" + USE("old()"), "from a import new" + USE("new()"), None),
        (
            "from a import old" + USE("old()"),
            "from a import new as old",
            "from a import new as old" + USE("old()"),
        ),
        ("from a import old" + USE("new()"), "from a import new", "from a import new" + USE("new()")),
        (
            "from a import old, other" + USE("old(other)"),
            "from a import new, other" + USE("new(other)"),
            None,
        ),
        ("import jsonn" + USE("json.dumps(1)"), "import json", "import json" + USE("json.dumps(1)")),
        ("import os.pth" + USE("os.path.sep"), "import os.path", "import os.path" + USE("os.path.sep")),
        ("import jsonn" + USE("1"), "import json", "import json" + USE("1")),
        ("from aa import *" + USE("new()"), "from a import *", "from a import *" + USE("new()")),
        ("import ujson" + USE("ujson"), "try:\n    import ujson\nexcept ImportError:\n    ujson = None", ...),
        (
            "from a import (\n    old,\n    other,  # kept\n)" + USE("old(other)"),
            USE("other"),
            "from a import (\n    other,  # kept\n)" + USE("other"),
        ),
    ],
)
def test_a_failing_import_is_replaced(before, reply, after):
    after = reply + USE("ujson") if after is ... else after or reply
    assert replied(reply, {"a.py": RENAMED, "m.py": before}) == {"a.py": RENAMED, "m.py": after}


@pytest.mark.parametrize(
    ("path", "head", "others"),
    [
        ("m.py", "from a import other\n\n__all__ = ['other']", {}),
        ("m.py", "from a import other as other", {}),
        ("m.py", "from a import other", {"c.py": "from m import other\n"}),
        ("m.py", "from a import other\n\nx: 'list[other]'", {}),
        ("p/__init__.py", "from a import other", {}),
    ],
)
def test_a_re_export_outlives_its_last_use(path, head, others):
    texts = {"a.py": RENAMED, path: head + USE("other()"), **others}
    assert replied(USE("2"), texts, path=path)[path] == head + USE("2")


def test_a_package_drops_only_the_re_export_that_is_gone():
    texts = {"p/a.py": RENAMED, "p/__init__.py": "from .a import old, other\n"}
    assert (
        replied("from .a import new", texts, path="p/__init__.py")["p/__init__.py"]
        == "from .a import new, other\n"
    )


def test_a_wanted_import_is_shown_once():
    text = "from a import old" + USE("old()")
    shown = choose({"m.py": text}, [("m.py", found) for found in definitions(text)], 8000)
    assert shown.render().count("from a import old") == 1 and len(shown.chosen) == 2
