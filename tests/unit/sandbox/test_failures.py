"""The names that the worker offers in place of one that code asked for in vain."""

from collections import defaultdict

import pytest

from metafix.worker.failures import describe

SET_UP = """
import datetime

class Table:
    def keys(self): return ["amount", 1]
    def __getitem__(self, key): raise KeyError(key)

def fare(distance): pass

def f(table=Table(), day=datetime.date(2020, 1, 1), total=1):
    return {}

f()
"""


@pytest.mark.parametrize(
    ("expression", "kind", "nearest"),
    [
        ("totl", "variable", "total"),
        ("day.yaer", "attribute", "year"),
        ("datetime.timedelt", "global", "timedelta"),
        ("table['Amount']", "key", "amount"),
        ("fare(distanc=1)", "keyword", "distance"),
        ("sorted([], revers=True)", "keyword", "reverse"),
        ("datetime.timedelta(hour=1)", "keyword", "hours"),
        ("day.replace(years=1)", "keyword", "year"),
    ],
)
def test_the_nearest_name_comes_first(expression, kind, nearest):
    with pytest.raises((NameError, AttributeError, KeyError, TypeError)) as raised:
        exec(compile(SET_UP.format(expression), "mine.py", "exec"), {})
    missing = describe(raised.value, defaultdict(str, {"mine.py": "mine.py"})).missing
    assert (missing.kind, missing.choices[0][0]) == (kind, nearest)
