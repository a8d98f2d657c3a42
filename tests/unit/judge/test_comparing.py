"""What counts as the expected value."""

SOURCE = """
    import collections, dataclasses, datetime, enum

    @dataclasses.dataclass
    class Point:
        x: int
        y: int

    class Plain:
        def __init__(self, n): self.n = n

    class Other(Plain): ...

    class Agreeable:
        def __eq__(self, other): return True

    class Sly(str):
        def __eq__(self, other): return True

    class Colour(enum.Enum):
        RED = "red"

    Pair = collections.namedtuple("Pair", "a b")
    LIMIT = 3

    def f(): return LIMIT
"""


def wrongly_judged(project, table):
    cases = "".join(f"  - call: >-\n      {call}\n    {expectation}\n" for call, expectation, _ in table)
    judge = project.write({"code.py": SOURCE, "task.yaml": f"target: code.py::f\ncases:\n{cases}"}).judge()
    return [
        row for row, outcome in zip(table, judge.original.outcomes, strict=True) if outcome.score != row[2]
    ]


def test_expected_is_compared_with_the_plain_form(project):
    table = [
        ("(1, (2, 3))", "expected: [1, [2, 3]]", 1),
        ("(n for n in (1, 2))", "expected: [1, 2]", 1),
        ("[2, 1]", "expected: [1, 2]", 0),
        ("{2, 1}", "expected: [1, 2]", 1),
        ("datetime.date(2024, 7, 1)", "expected: 2024-07-01", 1),
        ("datetime.datetime(2024, 7, 1, tzinfo=datetime.timezone.utc)", "expected: 2024-07-01T00:00:00Z", 1),
        ("datetime.datetime(2024, 7, 1)", "expected: 2024-07-01T00:00:00Z", 0),
        ("Point(1, 2)", "expected: {y: 2, x: 1}", 1),
        ("Point(1, 2)", "expected: {x: 1}", 0),
        ("Pair(1, 2)", "expected: {a: 1, b: 2}", 1),
        ("Colour.RED", "expected: red", 1),
        ("decimal.Decimal('1.10')", "expected: 1.1", 1),
        ("True", "expected: 1", 0),
        ("[0]", "expected: [false]", 0),
        ("'1'", "expected: 1", 0),
        ("None", "expected: null", 1),
        ("[]", "expected: {}", 0),
        ("2.0", "expected: 2", 1),
        ("0.1 + 0.2", "expected: 0.3", 1),
        ("0.301", "expected: 0.3", 0),
        ("0.301", "expected: 0.3\n    tolerance: 0.01", 1),
        ("10 ** 20 + 1", "expected: 100000000000000000000", 0),
        ("Agreeable()", "expected: 1", 0),
        ("Sly('no')", "expected: text", 0),
    ]
    assert wrongly_judged(project, table) == []


def test_expected_py_is_compared_strictly(project):
    table = [
        ("(1, 2)", "expected_py: (1, 2)", 1),
        ("[1, 2]", "expected_py: (1, 2)", 0),
        ("True", "expected_py: 1", 0),
        ("1.0", "expected_py: 1", 0),
        ("b'a'", "expected_py: b'a'", 1),
        ("math.nan", "expected_py: math.nan", 1),
        ("'2024-07-01'", "expected_py: datetime.date(2024, 7, 1)", 0),
        ("datetime.timedelta(hours=24)", "expected_py: datetime.timedelta(days=1)", 1),
        ("Plain(1)", "expected_py: Plain(1)", 1),
        ("Plain(2)", "expected_py: Plain(1)", 0),
        ("Other(1)", "expected_py: Plain(1)", 0),
        ("Agreeable()", "expected_py: Plain(1)", 0),
    ]
    assert wrongly_judged(project, table) == []


def test_errors_and_checks(project):
    table = [
        ("{}['a']", "raises: KeyError", 1),
        ("{}['a']", "raises: LookupError", 1),
        ("{}['a']", "raises: ValueError", 0),
        ("1", "raises: ValueError", 0),
        ("'[1]'", "checks: {json: true, contains: '1', excludes: '2', max_chars: 3}", 1),
        ("'abc'", "checks: {json: true, matches: ^a}", 0.5),
        ("1 / 0", "checks: {excludes: a}", 0),
    ]
    assert wrongly_judged(project, table) == []


def test_expected_py_is_evaluated_on_the_original_alone(project):
    task = "target: code.py::f\ncases: [{args: [], expected_py: LIMIT}]"
    judge = project.write({"code.py": SOURCE, "task.yaml": task}).judge()
    [failure] = judge.verdict({"code.py": "LIMIT = 4\ndef f(): return LIMIT"}).failures
    assert (failure.expected, failure.actual) == ("3", "4")
