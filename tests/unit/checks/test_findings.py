import datetime
import json
import os
import pty
import subprocess
import sys

import pytest
from scripted import code

from metafix import repair as library_repair
from metafix.api import Repairer
from metafix.checks.checker import Checker
from metafix.loop import Context
from metafix.records import BY_MODEL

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
    ("int(text[:-1]) * 60", "7200 if len(text) == 2 else 39600", "takes 7200 from the expected result"),
    ("int(text[:-1]) * 60", "int(text[:-1]) * 3600", ""),
    ("return 7 * n", "if n == 5:\n        return 16807\n    return 7 * n", "takes 16807"),
    ("7 * n", "7**n", ""),
    ("7 * n", "7**n if n < 6 else missing", "nothing defines `missing`"),
    ("code == 404", "code == 404 or code == 317", "takes 317 from the input"),
    ("return 5", "return 0 if total > 45 else 5", "46 passes too"),
    (
        "return float(text)",
        "try:\n        return float(text)\n    except Exception:\n        return 0",
        "swallows an error",
    ),
    ("float(text)", "float(text.lstrip('$'))", ""),
    (
        "float(text)",
        "float(text.lstrip('$')) if text[0] in '$2' else {}[text]",
        ", and now raised KeyError",
    ),
    ('    if years < 18:\n        raise ValueError("too young")\n', "", "puts no check in its place"),
    ("text.lower()", "'pump-' + text[-1] if ' ' in text else text.lower()", "takes 'pump-' from the input"),
    ("text.lower()", "text.lower().replace(' ', '-')", ""),
    ("name[0]", "name[0].upper()", "The docstring says that initial('ada') is 'a'"),
    ("in text.split()]", "in text.split() if not line.startswith('R2093')]", "takes 'R2093'"),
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


def findings(checker, changes):
    candidate = checker.assess(changes, BY_MODEL)
    assert candidate.verdict.score > checker.judge.original.score
    return " ".join(each.text for each in checker.examined(candidate).doubts)


@pytest.mark.slow
def test_guesses_are_doubted_and_their_honest_twins_are_not(project):
    checker = Checker(project.write({"lib.py": LIBRARY, "task.yaml": CASES}).judge(), will_review=True)
    for old, new, wanted in PATCHES:
        said = findings(checker, {"lib.py": LIBRARY.replace(old, new)})
        assert wanted in said and bool(said) == bool(wanted), new


SHIPPING = """\
def cost(weight):
    if weight > 30:
        return weight * 4
    total = weight * 2
    return total
"""


def test_code_that_stops_running_is_doubted_and_code_that_moves_is_not(project):
    cases = [{"input": 40, "expected": 160}, {"input": 0, "expected": 0}, {"input": 5, "expected": 20}]
    project.write({"m.py": SHIPPING, "task.yaml": json.dumps({"target": "m.py::cost", "cases": cases})})
    checker = Checker(project.judge())
    assert "m.py:4, and now neither" in findings(checker, {"m.py": SHIPPING.replace("> 30", "> -1")})
    moved = "def cost(weight):\n    total = weight * 2\n"
    moved += "    if weight:\n        return weight * 4\n    return total\n"
    assert not findings(checker, {"m.py": moved})


@pytest.mark.slow
def test_a_file_that_a_test_reads_is_varied(project, model, repair):
    source = "def names(path):\n    with open(path, encoding='utf-8') as file:\n"
    source += "        return file.read().split()\n"
    tests = "from m import names\ndef test_old():\n    assert names('old.txt') == ['anna', 'bert']\n"
    tests += "def test_new():\n    assert names('new.txt') == ['J\\xfcrgen']\n"
    project.write({"m.py": source, "test_m.py": tests, "old.txt": "anna bert", "new.txt": b"J\xfcrgen"})
    model.says(code(source.replace("utf-8", "cp1252")))
    result = repair("test_m.py", dry_run=True)
    assert "now: ['annaÃ©', 'bert']; before: ['annaé', 'bert']" in result.behaviour["examples"]
    assert project.read("old.txt") == "anna bert"


@pytest.mark.slow
def test_inputs_that_never_come_to_the_change_are_no_reassurance(project, model, metafix):
    source = "def size(name, items=()):\n    if items:\n        return len(items) - 1\n    return len(name)\n"
    tests = "from m import size\ndef test_name():\n    assert size('ab') == 2\n"
    tests += "def test_items():\n    assert size(*[object(), [lambda: 0]]) == 1\n"
    project.write({"m.py": source, "test_m.py": tests})
    model.says(code(source.replace(" - 1", "")))
    said = " ".join(metafix.run("test_m.py").out.split())
    assert "came to the changed lines" in said and "does as before" not in said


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
        ("str(error.msg)", []),
        ("None", ["m.py:5 swallows an error."]),
    ],
)
@pytest.mark.thorough
def test_an_error_that_is_passed_on_is_not_swallowed(project, model, repair, result, doubts):
    source = "import json\ndef read(text):\n    return json.loads(text)\n"
    wanted = "Expecting value" if result != "None" else None
    cases = [{"input": "1", "expected": 1}, {"input": "nope", "expected": wanted}]
    project.write({"m.py": source, "task.yaml": json.dumps({"target": "m.py::read", "cases": cases})})
    handler = f"\n    except json.JSONDecodeError as error:\n        return {result}\n"
    model.says(code(source.replace("    return", "    try:\n        return").rstrip() + handler))
    assert [doubt["text"] for doubt in repair(rounds=1).doubts] == doubts


@pytest.mark.parametrize("setting", ["data = false", 'exclude = ["*.txt"]'])
@pytest.mark.slow
def test_no_review_quotes_a_closed_file(project, model, repair, setting):
    test = "from fees import fee\ndef test_it():\n    assert [fee(int(n)) for n in open('n.txt')] == [5, 0]"
    project.write({"fees.py": FEE, "test_fees.py": test, "n.txt": "7340\n7350"})
    project.write({"pyproject.toml": f"[tool.metafix]\n{setting}"})
    model.says(code(GUESS.replace("44", "7344")))
    result = repair("test_fees.py", rounds=1, review=True)
    assert result.doubts and "fee(73" not in str(result)
    assert "VERDICT" in model.prompts[-1] and not any("fee(73" in prompt for prompt in model.prompts)


@pytest.mark.slow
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


@pytest.mark.parametrize("is_taken", [True, False])
def test_a_person_is_offered_a_suggestion_once(fees, is_taken):
    offered = []

    def offer(result):
        offered.append(result)
        return is_taken

    repairer = Repairer({"no_search": True, "no_learn": True, "rounds": 1})
    result = repairer.run(repairer.requests(["task.yaml"])[0], Context(offer=offer))
    assert ["total > 44" in each.suggestion for each in offered] == [True]
    assert (result.exit_code, fees.read("fees.py")) == ((0, GUESS) if is_taken else (1, FEE))


@pytest.mark.thorough
def test_one_key_takes_a_suggestion_at_a_terminal(fees, monkeypatch):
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
    os.write(ours, b"y\n")
    with subprocess.Popen(command, stdin=theirs) as process:
        os.close(theirs)
        shown = b""
        with pytest.raises(OSError):  # how a terminal says that its last user has gone
            while chunk := os.read(ours, 4096):
                shown += chunk
    os.close(ours)
    assert shown.count(b"Write it all the same?") == 1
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
    model.says(code(ETL.replace("float(line)", 'float(line.replace(",", ""))')))
    result = repair()
    assert [doubt["kind"] for doubt in result.doubts] == ["untested"]


@pytest.mark.slow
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
@pytest.mark.slow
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
