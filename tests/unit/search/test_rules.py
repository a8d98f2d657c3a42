"""Each search rule makes the edit that it is there for. No code runs here."""

import ast
from datetime import UTC, datetime

import pytest

from metafix.judge.verdict import Outcome
from metafix.search import Site
from metafix.search.clues import Clues
from metafix.search.rules import RULES
from metafix.search.rules.patterns import _formats
from metafix.search.site import Surroundings
from metafix.source.document import Document
from metafix.worker.messages import RaisedError

VALUES = {"n": "3", "m": "4", "text": "'a'", "rows": "[1]"}
FAILURE = Outcome(
    "case",
    0,
    inputs=("+12 kg;", "3 Feb 2024"),
    error=RaisedError(["KeyError"], ""),
)

# By rule: a function's body, a part of it, and what should stand there.
EDITS = {
    "comparison": ("return n < m", "<", "<="),
    "connective": ("return n and m", "and", "or"),
    "flag": ("return True", "True", "False"),
    "arithmetic": ("return n + m", "+", "-"),
    "related-name": ("return text.lstrip()", "lstrip", "strip"),
    "date-format": ("return ('%Y-%m-%d', '%d/%m/%Y')", "/%Y'", "/%Y', '%d %b %Y'"),
    "separator": ("return csv.reader(rows), ''", "(rows)", "(rows, delimiter=';')"),
    "number": ("return n * 59", "59", "60"),
    "negation": ("return not rows", "not ", ""),
    "error-class": ("try:\n    g()\nexcept OSError:\n    pass", "OSError", "(OSError, KeyError)"),
    "keyword": ("for row in rows:\n    break", "break", "continue"),
    "unwrap": ("return abs(n)", "abs(n)", "n"),
    "regex-quantifier": ("return re.match('[0-9]', text)", "]", "]+"),
    "regex-set": ("return re.match('[0-9]', text)", "9]", "9+]"),
    "regex-anchor": ("return re.match('[0-9]', text)", "]", "]$"),
    "regex-order": ("return re.match('x(?!y)', text)", "x(?!y)", "(?!y)x"),
    "regex-alternative": ("return re.match('lb|oz', text)", "oz", "oz|kg"),
    "regex-character": ("return re.match(r'a.b', text)", "a.b", r"a\.b"),
    "regex-group": ("return re.match('(a)b', text)", "(a)", "(?:a)"),
    "regex-optional-part": ("return re.match('[0-9]', text)", "]", "];?"),
    "variable": ("return n + 1", "n + 1", "m + 1"),
    "text": ("return 'Yes'", "Yes", "yes"),
    "argument-order": ("return g(n, m)", "n, m", "m, n"),
    "operand-order": ("return n - m", "n - m", "m - n"),
    "offset": ("return range(m)", "(m)", "(m + 1)"),
    "widen-test": ("return 0 if not n else 1", "not n", "n is None"),
    "attribute": ("return p.left + p.left + p.right", "+ p.left", "+ p.right"),
    "drop-statement": ("n += 1\nreturn n", "n += 1\n", ""),
    "drop-argument": ("return g(n, loop=m)", ", loop=m", ""),
    "add-argument": ("return sorted(rows)", "rows", "rows, reverse=True"),
    "add-member": ("return text in ('lb', 'oz')", "'oz'", "'oz', 'kg'"),
    "drop-member": ("return [1, 2, 3]", "2, ", ""),
    "index": ("return rows[1:]", "1:", "1:-1"),
    "grouping": ("return n + m * 2", "n + m", "(n + m)"),
    "wrap": ("return text", "text", "text.lower()"),
    "move-statement": ("g(n)\nn += 1", "g(n)\nn += 1", "n += 1\ng(n)"),
    "simpler-value": ("return n * 2", "n * 2", "0"),
    "clean-text": ("return text, ''", "text", "text.rstrip(';')"),
    "part-of": ("return rows", "rows", "rows[:m]"),
    "add-statement": ("return rows", "return", "rows.sort()\nreturn"),
    "other-expression": ("return m", " m", " len(rows)"),
    "extend-condition": ("return n > 1", "n > 1", "rows and n > 1"),
    "filter": ("return [x for x in rows]", "rows]", "rows if x]"),
    "guard": ("g(rows)\nreturn 0", "g(", "if not rows:\n    return 0\ng("),
    "only-if": ("g(rows)", "g(", "if rows:\n    g("),
    "other-condition": ("return n > 1", "n > 1", "n == 0"),
}


def function(body):
    return "def f(n, m, text, rows):\n" + "".join(f"    {line}\n" for line in body.split("\n"))


@pytest.mark.parametrize("rule", RULES, ids=lambda rule: rule.name)
def test_a_rule_makes_its_edit(rule):
    body, old, new = EDITS[rule.name]
    document = Document("m.py", text := function(body))
    scope = Surroundings(document, document.tree.body[0], VALUES)
    sites = [Site(node, scope, Clues("", [FAILURE])) for node in scope.nodes if isinstance(node, rule.nodes)]
    made = [
        text[: each.start] + each.text + text[each.end :] for site in sites for each in rule.propose(site)
    ]
    assert function(body.replace(old, new, 1)) in made
    assert all(map(ast.parse, made))


@pytest.mark.parametrize(
    "format",
    ["%d/%m/%Y", "%Y%m%d", "%b %d, %Y %I:%M %p", "%Y-%m-%dT%H:%M:%S.%f%z", "%a %d %B %y %H:%M:%S"],
)
def test_a_dates_format_is_read_from_its_text(format):
    assert format in _formats(datetime(2024, 2, 13, 15, 4, 5, 6, UTC).strftime(format))
