"""Replies as diffs and SEARCH/REPLACE blocks, and the place of a new import."""

import difflib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from metafix.ask.reply import patch_in
from metafix.errors import Unusable

CART = '''\
from shop.tax import rate


def total(prices):
    """The sum,
    with tax.
    """
    net = sum(prices)

    return net * rate()


class Cart:
    def size(self):
        return 0

    def weight(self):
        return 0
'''
TAX = "def rate():\n    return 1.1\n"
TEXTS = {"src/shop/cart.py": CART, "src/shop/tax.py": TAX}
ROUNDED = {"src/shop/cart.py": CART.replace("net * rate()", "round(net * rate())")}
RAISED = {"src/shop/tax.py": TAX.replace("1.1", "1.2")}
OLD, NEW = "    return net * rate()", "    return round(net * rate())"
HUNK = f"     net = sum(prices)\n \n-{OLD}\n+{NEW}"


def fenced(text, language="python"):
    return f"```{language}\n{text}\n```\n"


def search(old, new):
    return f"<<<<<<< SEARCH\n{old}\n=======\n{new}\n>>>>>>> REPLACE"


def diff(body, path="src/shop/cart.py", header="@@ -70,2 +70,9 @@"):
    return fenced(f"--- a/{path}\n+++ b/{path}\n{header}\n{body}", "diff")


def read(reply, texts=TEXTS):
    return patch_in(reply, texts, [(next(iter(texts)), "total")])


def rate(value):
    return fenced(f"def rate():\n    return {value}")


def rated(value):
    return {"src/shop/tax.py": TAX.replace("1.1", str(value))}


@pytest.mark.parametrize(
    "reply",
    [
        diff(HUNK),
        diff(HUNK, "cart.py", "@@ ... @@"),
        diff(HUNK).replace("a/src", "src").replace("b/src", "src"),
        diff(HUNK).replace("--- ", "diff --git a/x b/x\nindex 12ab..34cd 100644\n--- "),
        diff(HUNK.replace("\n \n", "\n\n")),
        diff(HUNK.replace("\n \n", "\n")),
        diff(HUNK.replace("     net", "    net")),
        diff(f" # not there\n{HUNK}"),
        diff(f'     """\n{HUNK}') + "It prints:\n" + fenced("12 %", ""),
        fenced(f"-{OLD}\n+{NEW}", "diff"),
        fenced(
            f"*** Begin Patch\n*** Update File: src/shop/cart.py\n@@ def total\n{HUNK}\n*** End Patch", ""
        ),
        f"Try this.\n--- cart.py\n+++ cart.py\n@@ -1 +1 @@\n{HUNK}\n\nThat rounds it.",
        search(OLD, NEW),
        f"src/shop/cart.py\n{fenced(search(OLD, NEW))}",
        fenced(f"# cart.py\n{search(OLD, NEW)}"),
        fenced(search(OLD.strip(), NEW.strip())),
        fenced(search("net * rate()", "round(net * rate())")),
        "The fault:\n" + fenced(CART.split("\n\n\n")[1]) + "The fix:\n" + diff(HUNK),
        diff(HUNK) + "It now reads:\n" + fenced(ROUNDED["src/shop/cart.py"].split("\n\n\n")[1]),
    ],
)
def test_ways_of_giving_one_edit(reply):
    assert read(reply) == ROUNDED


@pytest.mark.parametrize(
    "reply",
    [
        diff(f"{HUNK}\n--- a/tax.py\n+++ b/tax.py\n@@ -2 +2 @@\n-    return 1.1\n+    return 1.2"),
        fenced(f"cart.py\n{search(OLD, NEW)}\n\ntax.py\n{search('1.1', '1.2')}"),
        f"Fix 1:\n{diff(HUNK)}Fix 2, or the rate is wrong:\n**tax.py**\n{rate(1.2)}",
        rate(1.2) + search(OLD, NEW),
        diff(HUNK) + fenced(search("1.1", "1.5")) + fenced(search("1.5", "1.2")),
    ],
)
def test_blocks_over_several_files_are_one_change(reply):
    assert read(reply) == ROUNDED | RAISED


@pytest.mark.parametrize("header", ["@@ -18 +18 @@", "@@ -40 +40 @@", "@@ -1 +1 @@ def weight(self):"])
def test_a_hunks_header_chooses_between_like_lines(header):
    changes = read(diff("-        return 0\n+        return 1", header=header))
    assert changes["src/shop/cart.py"] == CART.removesuffix("0\n") + "1\n"


def test_a_search_block_may_quote_a_merge_conflict():
    conflict = "<<<<<<< HEAD\n    return 1\n=======\n    return 2\n>>>>>>> theirs"
    texts = {"m.py": f"def total():\n{conflict}\n"}
    assert read(fenced(search(conflict, "    return 3")), texts) == {"m.py": "def total():\n    return 3\n"}


def test_a_diff_in_a_string_is_code():
    code = 'def total():\n    return """\n--- a\n+++ b\n@@ -1 +1 @@\n"""\n'
    assert read(fenced(code), {"m.py": "def total():\n    return 1\n"}) == {"m.py": code}


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (
            search("    net = sum(prices)\n    return net", NEW),
            "has `return net` where src/shop/cart.py:10 has `return net * rate()`",
        ),
        (diff("-    net = sum(price)\n+    net = 0"), "where src/shop/cart.py:8 has `net = sum(prices)`"),
        (diff("-    launch()\n+    pass"), "`launch()` is not in src/shop/cart.py"),
        (search("        return 0", "        return 1"), "2 places: src/shop/cart.py:15 (Cart.size), "),
        (diff(HUNK, "tests/cart.py"), "tests/cart.py is not a file that may be changed; those are src/"),
        (diff(HUNK, "../cart.py"), "not a file that may be changed"),
        (f"setup.cfg\n{search(OLD, NEW)}", "setup.cfg is not a file that may be changed"),
        (fenced("--- /dev/null\n+++ b/new.py\n@@ -0,0 +1 @@\n+X = 1", "diff"), "new.py is not a file"),
        (diff("+    net += 1"), "quotes no line"),
        (f"<<<<<<< SEARCH\n{OLD}\n=======\n{NEW}", "REPLACE"),
        (search(OLD, "    return (net"), "cart.py has a syntax error"),
        (search(OLD, "    # ... rest of the function"), "placeholder"),
    ],
)
def test_an_edit_that_cannot_be_applied_says_why(reply, cause):
    with pytest.raises(Unusable) as refusal:
        read(reply)
    assert cause in str(refusal.value)


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(*[st.lists(st.sampled_from(["a()", "b()", "c()", "", "# d"]), max_size=10)] * 2)
def test_a_true_diff_gives_its_result(one, other):
    old, new = ("".join(f"{line}\n" for line in ["start()", *lines, "end()"]) for lines in (one, other))
    if patch := "".join(difflib.unified_diff(old.splitlines(True), new.splitlines(True), "m.py", "m.py")):
        assert read(fenced(patch, "diff"), {"m.py": old}) == {"m.py": new}


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        (rate(2) + rate(3), rated(3)),
        (rate(2) + rate(1.1), rated(2)),
        (rate(2) + rate(3) + diff(HUNK), rated(3) | ROUNDED),
    ],
)
def test_the_last_new_version_of_a_definition_counts(reply, expected):
    assert read(reply) == expected


@pytest.mark.parametrize(
    "imports",
    [
        "import csv\n+import re\nfrom os import sep\n\nimport attrs\n\nfrom .tax import rate\n",
        "import csv\n+from decimal import Decimal\n\nimport attrs\n",
        "import csv\n\nimport attrs\n+import yaml\n\nfrom shop import tax\n",
        "import csv\n\n+import yaml\n+\nfrom shop import tax\n",
        "import csv\n\nimport yaml\n+\n+from shop.tax import rate\n",
        '"""Doc."""\n+import re\n+\nfrom .tax import rate\n',
        "from __future__ import annotations\n+\n+import re\n",
        "from ..money import parse\n+from .base import Base\nfrom .tax import rate\n",
        "from collections import deque\n+from decimal import Decimal\nimport os\n",
        "import os\n+import re\nimport attrs\n",
        '"""Doc."""\n+import csv\n# For the exit code.\nimport sys\n',
        '__version__ = "1"\n\nimport csv\n+import re\n',
        "import sys\n+from os import sep\n\nsys.path.append('.')\n\nimport zlib\n",
        "from os import getcwd\n+from os import linesep\nfrom os import sep\n",
        '#!/usr/bin/env python\n"""Doc."""\n+\n+import re\n\nLIMIT = 1\n',
    ],
)
@pytest.mark.parametrize("form", ["definition", "search"])
def test_a_new_import_lands_where_the_file_would_have_it(imports, form):
    lines = imports.splitlines(keepends=True)
    [new] = [line[1:].strip() for line in lines if line.startswith("+") and line[1:].strip()]
    before = "".join(line for line in lines if not line.startswith("+")) + "\n\ndef total():\n    return 0\n"
    use = f"    return {new.split()[-1]}"
    reply = (
        fenced(f"{new}\ndef total():\n{use}")
        if form == "definition"
        else search("    return 0", use) + "\n" + fenced(new)
    )
    changes = read(reply, {"src/shop/cart.py": before, "src/shop/__init__.py": ""})
    assert changes["src/shop/cart.py"] == imports.replace("+", "") + f"\n\ndef total():\n{use}\n"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("from x import LIMIT, Zoo, a, c", "from x import LIMIT, Zoo, a, b, c"),
        ("from x import (c, a)  # noqa", "from x import (c, a, b)  # noqa"),
        ("from x import (\n    a,  # why\n)", "from x import (\n    a,  # why\n    b,\n)"),
        ("from x import (\n    a,\n    c,\n)", "from x import (\n    a,\n    b,\n    c,\n)"),
    ],
)
def test_a_new_name_joins_its_statement(before, after):
    reply = fenced("from x import b\ndef total():\n    return b")
    changes = read(reply, {"m.py": f"{before}\n\n\ndef total():\n    return 0\n"})
    assert changes["m.py"] == f"{after}\n\n\ndef total():\n    return b\n"


def test_an_import_that_a_diff_misplaces_is_moved():
    changes = read(
        diff(f" from shop.tax import rate\n+import math\n@@\n-{OLD}\n+    return math.ceil(net * rate())")
    )
    assert changes["src/shop/cart.py"].startswith("import math\n\nfrom shop.tax import rate\n\n\ndef total")


def test_a_files_first_constant_goes_below_its_imports():
    changes = read(fenced("EMPTY = 1\n\nclass Cart:\n    def size(self):\n        return EMPTY"))
    assert changes["src/shop/cart.py"].startswith("from shop.tax import rate\n\nEMPTY = 1\n\n\ndef total")


WHOLE_RATE = TAX.replace("1.1", "1.2")


@pytest.mark.parametrize(
    "block",
    [
        f"# src/shop/cart.py\n@@\n{HUNK}\n\n# src/shop/tax.py\n@@\n-    return 1.1\n+    return 1.2",
        f"# src/shop/tax.py\n{WHOLE_RATE}\n# src/shop/cart.py\n@@\n{HUNK}",
        f"# src/shop/cart.py\n@@\n{HUNK}\n\n# src/shop/tax.py\n{WHOLE_RATE}",
        f"@@\n{HUNK}\n\n{WHOLE_RATE}",
        f"{WHOLE_RATE}\n{search(OLD, NEW)}",
        f"{search(OLD, NEW)}\n{WHOLE_RATE}",
        f"# src/shop/tax.py\n{WHOLE_RATE}\n--- a/src/shop/cart.py\n+++ b/src/shop/cart.py\n@@\n{HUNK}",
    ],
)
def test_one_block_may_mix_files_hunks_and_whole_definitions(block):
    assert read(fenced(block)) == ROUNDED | RAISED


def test_a_whole_definition_above_a_hunk_of_the_same_file_is_kept():
    changes = read(
        fenced(f"# src/shop/cart.py\nclass Cart:\n    def size(self):\n        return 1\n\n@@\n{HUNK}")
    )
    assert changes == {"src/shop/cart.py": ROUNDED["src/shop/cart.py"].replace("return 0", "return 1", 1)}


def test_a_comment_that_mentions_a_file_does_not_name_the_blocks():
    code = f"# src/shop/tax.py\nimport os\n\n# adapted from other/lib.py\n{WHOLE_RATE}"
    assert "1.2" in read(fenced(code))["src/shop/tax.py"]


def test_an_import_above_a_hunk_is_kept():
    changes = read(
        fenced(f"# src/shop/cart.py\nimport math\n@@\n-{OLD}\n+    return math.ceil(net * rate())")
    )
    assert changes["src/shop/cart.py"].startswith("import math\n")
