import pytest

from metafix.source.index import ProjectIndex

TEXTS = {
    "src/shop/__init__.py": "from .tax import *\n",
    "src/shop/tax.py": "BASE = 1\nRATES = {'low': BASE}\nRATES['high'] = 2\nOTHER = [n for n in (1, 2)]\n",
    "src/shop/json.py": "dumps = 1\n",
    "src/shop/base.py": "class Base:\n    LIMIT = 3\n",
    "tools/helper.py": "SIZE = 1\n",
}


@pytest.mark.parametrize(
    ("code", "lines"),
    [
        ("from shop.tax import RATES as R\nR", {("tax", 1), ("tax", 2), ("tax", 3)}),
        ("import shop\nshop.BASE", {("tax", 1)}),
        ("from shop import tax\ntax.BASE", {("tax", 1)}),
        ("import helper\nhelper.SIZE", {("helper", 1)}),
        ("from shop.base import Base\ndef f(thing): return thing.LIMIT", {("base", 2)}),
        ("def f(size=\n4):\n    return size", {("use", 2)}),
        ("N = 1\ndef f():\n    global N\n    N = N + 1", {("use", 1)}),
        ("from shop import BASE\ndef f(BASE): return BASE", set()),
        ("A = [n for n in (1, 2)]\nB = [n for n in (3, 4)]", set()),
        ("import json\njson.dumps", set()),
        ("from use import A\nA", set()),
    ],
)
def test_what_a_line_reads(code, lines):
    read = ProjectIndex(TEXTS | {"tools/use.py": code}).read_by(("tools/use.py", code.count("\n") + 1))
    assert {(path.rpartition("/")[2].removesuffix(".py"), line) for path, line in read} == lines


def test_only_the_files_that_a_question_leads_to_are_parsed():
    index = ProjectIndex(TEXTS | {"use.py": "from shop.base import Base\nBase.LIMIT\n"})
    assert {found.name for _, found in index.used("use.py", [2])} == {"Base", "Base.LIMIT"}
    assert index.module.cache_info().currsize == 2
