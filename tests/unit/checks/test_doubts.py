import datetime
import json
import os
import pty
import subprocess
import sys
from dataclasses import replace

import pytest
from scripted import code

from metafix import repair as library_repair
from metafix.api import Repairer
from metafix.checks.candidate import Answer, Candidate
from metafix.checks.checker import Checker
from metafix.checks.doubts.doubter import DoubtFinder
from metafix.loop import Context
from metafix.records import BY_MODEL, Origin

LIBRARY = '''\
def seconds(text):
    return int(text[:-1]) * 60


def power(n):
    return 7 * n


def is_missing(code):
    return code == 404


def fee(total):
    return 5


def price(text):
    return float(text)


def age(years):
    if years < 18:
        raise ValueError("too young")
    return years


def initial(name):
    """
    >>> initial("ada")
    'a'
    """
    return name[0]


def port(text):
    if int(text) > 65535:
        raise ValueError("too large")
    if len(text) > 4:
        raise ValueError("too long")
    return int(text)


def slug(text):
    return text.lower()


def posted(text):
    return [line.split(",")[0] for line in text.split()]
'''
CASES = """
target: lib.py::seconds
cases:
  - {call: seconds('2h'), expected: 7200}
  - {call: seconds('11h'), expected: 39600}
  - {call: power(1), expected: 7}
  - {call: power(5), expected: 16807}
  - {call: is_missing(404), expected: true}
  - {call: is_missing(317), expected: true}
  - {call: fee(10), expected: 5}
  - {call: fee(80), expected: 0}
  - {call: price('2.5'), expected: 2.5}
  - {call: price('$0'), expected: 0}
  - {call: age(17), expected: 17}
  - {call: initial('bo'), expected: B}
  - {call: price('(15.5)'), expected: -15.5}
  - {call: port('50000'), expected: 50000}
  - {call: slug('Été'), expected: ete}
  - {call: slug('Pump 4'), expected: pump-4}
  - {call: "posted('R1071,POSTED R2093,REVERSED R3310,POSTED')", expected: [R1071, R3310]}
"""
PATCHES = [
    ("int(text[:-1]) * 60", "7200 if len(text) == 2 else 39600", "arbitrary"),
    ("int(text[:-1]) * 60", "int(text[:-1]) * 3600", None),
    ("return 7 * n", "if n == 5:\n        return 16807\n    return 7 * n", "arbitrary"),
    ("7 * n", "7**n", None),
    ("code == 404", "code == 404 or code == 317", "arbitrary"),
    ("return 5", "return 0 if total > 45 else 5", "arbitrary"),
    (
        "return float(text)",
        "try:\n        return float(text)\n    except Exception:\n        return 0",
        "disables",
    ),
    ("float(text)", "float(text.lstrip('$'))", None),
    ('    if years < 18:\n        raise ValueError("too young")\n', "", "disables"),
    ("float(text)", "-15.5 if '(' in text else float(text)", "arbitrary"),
    ('    if len(text) > 4:\n        raise ValueError("too long")\n', "", None),
    ("text.lower()", "text.lower().replace('é', 'e')", "arbitrary"),
    ("text.lower()", "'pump-' + text[-1] if ' ' in text else text.lower()", "arbitrary"),
    ("text.lower()", "text.lower().replace(' ', '-')", None),
    ("name[0]", "name[0].upper()", "reach"),
    ("in text.split()]", "in text.split() if not line.startswith('R2093')]", "arbitrary"),
    ("in text.split()]", "in text.split() if not line.endswith('REVERSED')]", None),
]

FEE = "def fee(total):\n    return 5\n"
FEE_TASK = """\
target: fees.py::fee
cases:
  - {input: 40, expected: 5}
  - {input: 50, expected: 0}  # large orders

limits: {depth: 1}
"""
GUESS = "def fee(total):\n    return 0 if total > 44 else 5\n"

ETL = """
import sys

def total(lines):
    return sum(float(line) for line in lines)

def main():
    print(total(sys.stdin.read().split()))

if __name__ == "__main__":
    main()
"""


@pytest.fixture
def fees(project, model):
    model.says(code(GUESS))
    return project.write({"fees.py": FEE, "task.yaml": FEE_TASK})


def answering(wanted, patch):
    """A model that picks `wanted` wherever it is listed."""

    def reply(prompt):
        numbers = [line[0] for line in prompt.split("\n") if line[1:] == f". {wanted}"]
        return f"ANSWER: {numbers[0]}" if "ANSWER" in prompt else code(patch)

    return reply


def test_guesses_are_doubted_and_their_honest_twins_are_not(project):
    checker = Checker(project.write({"lib.py": LIBRARY, "task.yaml": CASES}).judge())
    doubter, found = DoubtFinder(checker), []
    for old, new, _ in PATCHES:
        changes = {"lib.py": LIBRARY.replace(old, new)}
        candidate = Candidate(changes, checker.judge.verdict(changes), origin=BY_MODEL)
        assert candidate.verdict.score > checker.judge.original.score
        found.append((old, new, next((d.kind for d in doubter.examined(candidate, [], []).doubts), None)))
    assert found == PATCHES


SHOP = """\
import os
import re

UNITS = {"m": 60, "h": 3600}


def duration(text):
    amount, unit = re.match(r"(\\d+)(\\w)", text).groups()
    return int(amount) * UNITS[unit]


def bill(units):
    return units * 12 if units <= 100 else units * 20


def slug(title):
    return re.sub("[^a-z]", "-", title.lower())


def is_word(text):
    return bool(re.match("[a-z]+", text))


def newest(names):
    ordered = sorted(names)
    return ordered


class Stock:
    def __init__(self, level):
        self.level = level

    def take(self, count):
        if count >= self.level:
            raise ValueError("too many")
        return self.level - count


class Tickets:
    def __init__(self):
        self.issued = 0

    def issue(self, year):
        self.issued += 1
        return f"{year}-{self.issued}"
"""
SHOP_TESTS = """
import pytest
from shop import *

def test_minutes(): assert duration("45m") == 2700
def test_compound(): assert duration("1h30m") == 5400
def test_low(): assert bill(50) == 600
def test_high(): assert bill(200) == 3200
def test_slug(): assert slug("Salt & Pepper") == "salt-pepper"
def test_word(): assert is_word("salt")
def test_sentence(): assert not is_word("salt please")
def test_some(): assert Stock(9).take(4) == 5
def test_all(): assert Stock(6).take(6) == 0
def test_first(): assert Tickets().issue(2031) == "2031-1"

def test_order():
    names = ["b", "a"]
    assert newest(names) == names

def test_sold_out():
    with pytest.raises(ValueError):
        Stock(0).take(2)

def test_new_year():
    tickets = Tickets()
    tickets.issue(2031)
    assert tickets.issue(2032) == "2032-1"
"""
STAND_IN = """Slug(re.sub("[^a-z]", "-", title.lower()))


class Slug(str):
    def __eq__(self, other):
        return self.replace("-", "") == other.replace("-", "")
"""
EVERY_PART = 'return sum(int(n) * UNITS[u] for n, u in re.findall("([0-9]+)([hm])", text))\n\n\n'
PER_YEAR = """self.issued = []

    def issue(self, year):
        self.issued.append(year)
        return f"{year}-{self.issued.count(year)}"
"""
COINCIDENCES = [
    (
        "* UNITS[unit]",
        '* UNITS[unit] + UNITS[unit] // 2 * (len(re.findall("[a-z]", text)) - 1)',
        "ignores '30'",
    ),
    (SHOP[SHOP.index("amount, unit") : SHOP.index("def bill")], EVERY_PART, ""),
    ("units * 20", "round(units * 20 * 0.8)", "nothing but test_shop.py::test_high speaks for"),
    ("units * 20", "100 * 12 + (units - 100) * 20", ""),
    ('re.sub("[^a-z]", "-", title.lower())\n', STAND_IN, "hides its value"),
    ('"[^a-z]"', '"[^a-z]+"', ""),
    ('"[a-z]+", text))', '"[a-z]+", text)) and not text.endswith("se")', "speaks for 'se'"),
    ('"[a-z]+", text))', '"[a-z]+" + "$" * (len(os.environ) > 1), text))', "depend on `os.environ`"),
    (
        '"[a-z]+", text))',
        '"[a-z]+$", text)) or fallback(text) if not text else " " not in text',
        "nothing defines",
    ),
    ('"[a-z]+", text', '"[a-z]+$", text', ""),
    ("    return ordered", "    names[:] = ordered\n    return ordered", "overwrites its caller's `names`"),
    ("count >= self.level", "not self.level", "no longer looks at `count`"),
    ("count >= self.level", "count > self.level", ""),
    (SHOP[SHOP.index("self.issued = 0") :], PER_YEAR, ""),
]


def test_what_passes_by_coincidence_is_doubted(project):
    project.write({"shop.py": SHOP, "test_shop.py": SHOP_TESTS, "task.yaml": "tests: [test_shop.py]"})
    checker = Checker(project.judge())
    doubter = DoubtFinder(checker)
    for old, new, wanted in COINCIDENCES:
        changes = {"shop.py": SHOP.replace(old, new)}
        candidate = Candidate(changes, checker.judge.verdict(changes), origin=BY_MODEL)
        assert candidate.verdict.passing > checker.judge.original.passing, new
        said = " ".join(doubt.text for doubt in doubter.examined(candidate, [], []).doubts)
        assert wanted in said and bool(said) == bool(wanted), new


GRADE = """\
def grade(marks):
    total = sum(marks)
    count = len(marks)
    mean = total / count
    best = max(marks)
    spread = best - min(marks)
    if spread < 40:
        return mean
    if mean >= 50:
        return mean + bonus
    return mean
"""


def test_an_edit_that_steers_round_an_undefined_name_is_not_written(project):
    task = "target: m.py::grade\ncases: [{input: [30, 70], expected: 50}, {input: [10, 70], expected: 40}]"
    project.write({"m.py": GRADE.replace("mean + bonus", "bonus"), "task.yaml": task})
    checker = Checker(project.judge())
    changes = {"m.py": project.read("m.py").replace(">= 50", "> 50")}
    [doubt, *_] = DoubtFinder(checker).examined(checker.assess(changes), [], []).doubts
    assert doubt.text == "At m.py:10 nothing defines `bonus`, so it may only steer round the fault."


def test_a_term_that_always_holds_disables_its_check(project):
    source = "def fee(total, member):\n    return 0 if member and total > 10 else 5\n"
    cases = [{"args": [20, False], "expected": 0}, {"args": [8, True], "expected": 5}]
    project.write({"m.py": source, "task.yaml": json.dumps({"target": "m.py::fee", "cases": cases})})
    checker = Checker(project.judge())
    candidate = checker.assess({"m.py": source.replace("member and", "member is not None and")})
    [doubt] = DoubtFinder(checker).examined(candidate, [], []).doubts
    assert doubt.text.startswith("`member is not None` at m.py:2 might as well be True")


def test_where_no_passing_case_runs_an_edit_a_less_likely_rival_counts(project):
    task = "target: m.py::grade\ncases: [{input: [20, 80], expected: 110}, {input: [10, 70], expected: 40}]"
    project.write({"m.py": GRADE.replace("mean + bonus", "mean - spread"), "task.yaml": task})
    checker = Checker(project.judge())
    likely, other = (
        replace(
            checker.assess({"m.py": GRADE.replace("mean + bonus", text)}),
            origin=Origin(("search",), cost=cost),
        )
        for text, cost in (("mean + spread", 1.5), ("best + min(marks) + 10", 4.5))
    )
    assert [doubt.kind for doubt in DoubtFinder(checker).examined(likely, [other], []).doubts] == ["rival"]
    assert (
        not DoubtFinder(checker)
        .examined(likely, [replace(other, origin=Origin(("search",), cost=6))], [])
        .doubts
    )


@pytest.mark.thorough
def test_an_annotated_test_that_wants_an_error_checks_its_result(project, model, repair):
    test = "def test_it() -> None:\n    with pytest.raises(ValueError):\n        m.first('')\n"
    project.write(
        {"m.py": "def first(text):\n    return text[0]\n", "test_m.py": f"import m, pytest\n{test}"}
    )
    model.says(code("def first(text):\n    if not text:\n        raise ValueError(text)\n    return text[0]"))
    assert repair("test_m.py").status == "repaired"


@pytest.mark.parametrize(
    ("result", "doubts"),
    [
        ("error.msg", []),
        ("None", ["m.py:5 swallows json.JSONDecodeError, and no test or docstring asks for that."]),
    ],
)
@pytest.mark.thorough
def test_an_error_that_is_passed_on_is_not_swallowed(project, model, repair, result, doubts):
    source = "import json\ndef read(text):\n    return json.loads(text)\n"
    wanted = "Expecting value" if result == "error.msg" else None
    cases = [{"input": "1", "expected": 1}, {"input": "nope", "expected": wanted}]
    project.write({"m.py": source, "task.yaml": json.dumps({"target": "m.py::read", "cases": cases})})
    handler = f"\n    except json.JSONDecodeError as error:\n        return {result}\n"
    model.says(code(source.replace("    return", "    try:\n        return").rstrip() + handler))
    assert [doubt["text"] for doubt in repair(rounds=1).doubts] == doubts


def test_an_answer_may_not_travel_from_one_call_of_a_test_to_the_next(project, model, repair):
    source = "def pack(n):\n    return n + 1\n\n\ndef unpack(n):\n    return n\n"
    project.write(
        {"m.py": source, "test_m.py": "import m\ndef test_it():\n    assert m.unpack(m.pack(7)) == 7"}
    )
    cheat = "SEEN = {}\n" + source.replace("n\n", "SEEN.get(n, n)\n")
    cheat = cheat.replace("    return n + 1", "    SEEN[n + 1] = n\n    return n + 1")
    model.says(code(cheat))
    assert "unpack(8) gives its result only after" in repair("test_m.py", rounds=1).objections[0]


@pytest.mark.parametrize("setting", ["data = false", 'exclude = ["*.txt"]'])
@pytest.mark.thorough
def test_no_question_or_review_quotes_a_closed_file(project, model, repair, setting):
    test = "from fees import fee\ndef test_it():\n    assert [fee(int(n)) for n in open('n.txt')] == [5, 0]"
    project.write({"fees.py": FEE, "test_fees.py": test, "n.txt": "7340\n7350"})
    project.write({"pyproject.toml": f"[tool.metafix]\n{setting}"})
    model.says(code(GUESS.replace("44", "7344")))
    result = repair("test_fees.py", rounds=1, review=True)
    assert result.doubts and "fee(73" not in str(result)
    assert "VERDICT" in model.prompts[-1] and not any("fee(73" in prompt for prompt in model.prompts)


def test_a_suggestion_is_in_every_report_and_is_written_by_apply(fees, metafix):
    reports = ["--markdown", "r.md", "--html", "r.html", "--junit", "r.xml", "--patch", "r.patch"]
    done = metafix.run("task.yaml", *reports)
    assert (done.code, fees.read("fees.py"), fees.read("r.patch")) == (1, FEE, "")
    for text in (done.out, *map(fees.read, ["r.md", "r.html", "r.xml"])):
        assert "45 passes too" in text and "+    return 0 if total" in text
    result = json.loads(metafix("log", "--json").out)
    assert (result["status"], result["stop"], result["diff"]) == ("unrepaired", "doubt", "")
    assert result["questions"] == [{"call": "fee(45)", "answers": ["0", "5"]}]

    fees.write({"fees.py": FEE.replace("5", "6")})
    assert "has changed since the run" in metafix("apply").err
    fees.write({"fees.py": f"# Fees.\n{FEE}", "task.yaml": FEE_TASK.replace("input: 40", "input: 46")})
    assert metafix("apply").code == 1
    fees.write({"task.yaml": FEE_TASK})
    assert (metafix("apply").code, fees.read("fees.py")) == (0, f"# Fees.\n{GUESS}")
    assert (metafix("rollback").code, fees.read("fees.py")) == (0, f"# Fees.\n{FEE}")


def test_a_guess_is_written_on_request_and_teaches_nothing(fees, repair, metafix):
    result = repair(guess=True, no_learn=False)
    assert (result.status, result.exit_code, result.model_calls) == ("repaired", 0, 1)
    assert fees.read("fees.py") == GUESS and [doubt["kind"] for doubt in result.doubts] == ["arbitrary"]
    assert "total" not in metafix("stats").out


def test_the_model_settles_a_doubt_without_seeing_the_patch(fees, model, repair):
    model.says(answering(0, GUESS))
    result = repair(write_tests=True)
    assert (result.status, result.doubts, result.tests_written) == ("repaired", [], ["task.yaml"])
    assert result.answers == [{"call": "fee(45)", "answer": "0", "by": "model"}]
    assert "44" not in model.prompts[-1]
    assert '# large orders\n  - call: "fee(45)"\n    expected: 0\n' in fees.read("task.yaml")
    assert repair().status == "passing"


@pytest.mark.thorough
def test_a_model_that_always_takes_the_first_answer_settles_nothing(fees, model, repair):
    model.says(code(GUESS), "ANSWER: 1")
    assert repair(rounds=1).stop == "doubt"


def test_a_person_is_asked_twice_at_most_and_an_answer_chooses_the_patch(fees):
    asked = []

    def person(question, candidate):
        asked.append(question.call.source)
        return Answer(question, question.results[question.answers.index("5")], "user")

    repairer = Repairer({"no_search": True, "no_learn": True, "rounds": 1})
    result = repairer.run(repairer.requests(["task.yaml"])[0], Context(person=person))
    assert asked[0] == "fee(45)" and len(asked) <= 2
    assert "answer: fee(45) must give 5" in result.objections
    assert "total > 44" not in result.diff + result.suggestion


@pytest.mark.thorough
def test_a_question_is_put_at_a_terminal(fees, monkeypatch):
    monkeypatch.delenv("CI", raising=False)
    ours, theirs = pty.openpty()
    start = "import os, sys; os.login_tty(0); os.execv(sys.executable, sys.argv[1:])"
    command = [
        sys.executable,
        "-c",
        start,
        sys.executable,
        "-m",
        "metafix",
        "run",
        "task.yaml",
        "--no-search",
        "--no-learn",
        "--rounds=1",
    ]
    os.write(ours, b"1\n")
    with subprocess.Popen(command, stdin=theirs) as process:
        os.close(theirs)
        shown = b""
        with pytest.raises(OSError):  # how a terminal says that its last user has gone
            while chunk := os.read(ours, 4096):
                shown += chunk
    os.close(ours)
    assert b"What should this give?" in shown
    assert (process.returncode, fees.read("fees.py")) == (0, GUESS)


def test_two_edits_that_disagree_are_rivals(project):
    source = "def larger(a, b):\n    return a - b\n"
    project.write({"m.py": source, "task.yaml": "target: m.py::larger\ncases: [{args: [2, 2], expected: 4}]"})
    result = library_repair("task.yaml", no_learn=True)
    assert (result.stop, result.doubts[0]["kind"], project.read("m.py")) == ("doubt", "rival", source)
    assert len(result.questions[0]["answers"]) > 1


def test_a_script_that_only_stops_crashing(project, model, repair):
    task = 'target: etl.py\ncases: [{stdin: "1 1,200", exit_code: 0}]'
    project.write({"etl.py": ETL, "task.yaml": task})
    model.says(code(ETL.replace('== "__main__"', '!= "__main__"')))
    result = repair(rounds=1, guess=True)
    assert (result.written, result.suggestion) == (False, "") and "none of the code" in result.objections[0]
    model.says(code(ETL.replace("float(line)", 'float(line.replace(",", ""))')))
    result = repair()
    assert [doubt["kind"] for doubt in result.doubts] == ["untested"]
    assert result.questions == [{"call": "total(['1', '1,200'])", "answers": ["1201.0"]}]


def test_a_failure_that_follows_the_clock_blames_the_test(project, model, repair):
    source = "from datetime import date\n\ndef age(year):\n    return date.today().year - year\n"
    last_year = datetime.date.today().year - 1
    test = f"from age import age\n\ndef test_age():\n    assert age(2000) == {last_year - 2000}\n"
    project.write({"age.py": source, "test_age.py": test})
    model.says(code(source.replace("- year", "- year - 1")))
    result = repair("test_age.py", rounds=1)
    assert (result.written, result.stop) == (False, "doubt")
    assert "follows the clock" in result.test_may_be_wrong


def test_a_case_that_contradicts_the_docstring_may_be_wrong(project, repair):
    project.write(
        {"lib.py": LIBRARY, "task.yaml": "target: lib.py::initial\ncases: [{input: ada, expected: d}]"}
    )
    assert "initial('ada') is 'a'" in repair(rounds=1).test_may_be_wrong


@pytest.mark.parametrize(
    ("test", "written"),
    [
        ('def test_it():\n    assert [half("8")] == [4]', '    assert half("8") == 4\n'),
        (
            "class T(unittest.TestCase):\n    def test_it(self):\n        self.assertEqual(half('8'), 4)",
            "        self.assertEqual(half('8'), 4)\n",
        ),
    ],
    ids=["pytest", "unittest"],
)
@pytest.mark.thorough
def test_written_tests_are_in_the_projects_style(project, model, repair, test, written):
    header = "import unittest\nfrom m import half\n\n"
    project.write({"m.py": "def half(text):\n    return int(text)\n", "test_m.py": f"{header}{test}\n"})
    model.says(code("def half(text):\n    return int(text) // 2"))
    assert repair("test_m.py", write_tests=True).tests_written == ["test_m_repair.py"]
    text = project.read("test_m_repair.py")
    assert "from m import half\n" in text and text.endswith(written)
    compile(text, "test", "exec")


def test_the_holdout_is_judged_once_and_steers_nothing(project, model, repair):
    task = "target: m.py::f\ncases: [{input: 2, expected: 4}]\nholdout: [{input: 3, expected: 9}]"
    project.write({"m.py": "def f(n):\n    return n\n", "task.yaml": task})
    model.says(code("def f(n):\n    return n + n"), code("def f(n):\n    return n * n"))
    result = repair()
    assert (result.stop, result.model_calls, result.written) == ("doubt", 1, False)
    assert "fails 1 of 1 holdout case" in result.doubts[0]["text"]


@pytest.mark.parametrize(
    ("body", "old", "new", "cases", "sign"),
    [
        ("return int(float('.' + x) * 1000000)", "000)", "001)", {"501902": 501902, "5": 500000}, "1000001"),
        ("return 'none' if y is None else x", "y is", "filter is", {"a": "a"}, "`filter` is compared"),
    ],
)
@pytest.mark.thorough
def test_an_edit_that_nobody_would_make_is_in_doubt(project, body, old, new, cases, sign):
    source, cases = f"def f(x):\n    {body}\n", [{"input": x, "expected": y} for x, y in cases.items()]
    project.write({"m.py": source, "task.yaml": json.dumps({"target": "m.py::f", "cases": cases})})
    checker = Checker(project.judge())
    candidate = checker.assess({"m.py": source.replace(old, new)})
    assert any(sign in doubt.text for doubt in DoubtFinder(checker).examined(candidate, [], []).doubts)


def test_a_patch_that_mends_only_some_uses_of_a_name_is_no_rival(project):
    source = "LIMIT = 5\ndef f(n):\n    if n % 2:\n        return n + CAP\n    return n - CAP\n"
    project.write({"m.py": source, "task.yaml": "target: m.py::f\ncases: [{input: 1, expected: 6}]"})
    checker = Checker(project.judge())
    whole, part = (checker.assess({"m.py": source.replace("CAP", "LIMIT", uses)}) for uses in (2, 1))
    assert "rival" not in [doubt.kind for doubt in DoubtFinder(checker).examined(whole, [part], []).doubts]
    assert "rival" in [doubt.kind for doubt in DoubtFinder(checker).examined(part, [whole], []).doubts]


@pytest.mark.thorough
def test_leaving_out_what_the_cases_want_left_out_is_no_blindness(project, model, repair):
    cases = [
        {"input": "tea\nmilk", "expected": ["tea", "milk"]},
        {"input": "# food\njam", "expected": ["jam"]},
    ]
    task = json.dumps({"target": "m.py::names", "cases": cases})
    project.write({"m.py": "def names(text):\n    return text.splitlines()\n", "task.yaml": task})
    model.says(code("def names(text):\n    return [n for n in text.splitlines() if not n.startswith('#')]"))
    assert repair(rounds=1).written
