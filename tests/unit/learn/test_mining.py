"""The rules that a patch teaches, and what they write into other code."""

import ast

import pytest

from metafix.learn.mining import mine
from metafix.learn.patterns import Pattern, pattern_of
from metafix.search.site import Site, Surroundings
from metafix.source.document import Document, splice


def function(body, head=""):
    return f"{head}def f(x, y):\n" + "".join(f"    {line}\n" for line in body.split("\n"))


def mined(before, after, head=""):
    return mine({"m.py": function(before).encode()}, {"m.py": function(after, head).encode()})


def rewritten(pattern, text):
    """Every text that the rule makes of a file's last definition."""
    rule, document = pattern.as_rule(1), Document("m.py", text)
    scope = Surroundings(document, document.tree.body[-1], {})
    sites = (Site(node, scope, None) for node in scope.nodes if isinstance(node, rule.nodes))
    return [splice(text, [rewrite[:3]]) for site in sites for rewrite in rule.propose(site)]


def test_what_an_edit_matched_becomes_holes():
    [rule] = mined("return x.split(y)", "return next(csv.reader([x], delimiter=y))", "import csv\n")
    assert rule == Pattern("_1.split(_2)", "next(csv.reader([_1], delimiter=_2))", ("import csv",))


@pytest.mark.parametrize(
    ("before", "after", "rule"),
    [
        ("return int(x)", "clean = x.strip()\nreturn int(clean)", ("_1", "_1.strip()")),
        ("return max(x)", "return max(x, key=len)", ("_1(...)", "_1(..., key=len)")),
        ("return list(set(x))", "return list(dict.fromkeys(x))", ("set", "dict.fromkeys")),
        ("return x[0]", "return x[0] if x else None", ("_1", "_1 if _2 else None")),
        ("return x[0]", "if not y:\n    return 0\nreturn x[0]", ("_1", "if not _2:\n    return 0\n_1")),
        ("return f'{x:>{y}}'", "return repr(x) + f'{y:>{y}}'", ("f'{_1:>{_2}}'", "repr(_1) + f'{_2:>{_2}}'")),
    ],
)
def test_a_rule_is_the_smallest_edit_that_means_something(before, after, rule):
    assert [(each.before, each.after) for each in mined(before, after)] == [rule]


@pytest.mark.parametrize(
    "after",
    [
        "return x + 1  # as it is",
        "return x - 2",  # the built-in rules know operators and numbers
        "return helper(x) + 1",  # no other file has this name
    ],
)
def test_these_teach_nothing(after):
    assert mined("return x + 1", after, "def helper(x):\n    return x\n") == []


@pytest.mark.parametrize(
    ("rule", "before", "after"),
    [
        (("_1", "_1.strip('a')"), 'return x or y["k"]', 'return (x or y["k"]).strip("a")'),
        (("_1(...)", "_1(..., key=len)"), "x.sort()", "x.sort(key=len)"),
        (("_1(...)", "_1(..., key=len)"), "max(*x, default=0xFF)", "max(*x, default=0xFF, key=len)"),
        (
            ("for _1 in _2:\n    _3", "if _2:\n    for _1 in _2:\n        _3"),
            "for n in x:\n    y(n)  # first\n    # then\n    y(0)  # last",
            "if x:\n    for n in x:\n        y(n)  # first\n        # then\n        y(0)  # last",
        ),
    ],
)
def test_a_rule_keeps_the_style_and_the_comments_of_the_file(rule, before, after):
    texts = rewritten(Pattern(*rule), function(before))
    assert function(after) in texts and all(map(ast.parse, texts))


@pytest.mark.parametrize("text", [function("return x", "html = 1\n"), "def f(html):\n    return html\n"])
def test_a_rule_is_not_used_where_its_import_would_clash(text):
    assert rewritten(Pattern("_1", "html.unescape(_1)", ("import html",)), text) == []


@pytest.mark.parametrize(
    "rule",
    [
        {"before": "_1"},
        {"before": "_1", "after": "f("},
        {"before": "_1", "after": "f(_1)", "imports": ["exit()"]},
    ],
)
def test_a_rule_that_is_not_plain_data_is_refused(rule):
    with pytest.raises(ValueError):
        pattern_of(rule)
