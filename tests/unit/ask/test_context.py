"""What a model is shown, how it looks around, and how its first step is built upon."""

import json
import subprocess

import pytest
from scripted import code

from metafix.ask.inputs import sample
from metafix.ask.prompter import LONGEST_OUTPUT

ROWS = [f"{day:02d}/03/2026,{day * 7},open" for day in range(1, 29)] * 10
LEDGER = "\n".join(["day,amount,state", *ROWS[:150], "2026-03-30,5,open", *ROWS[150:], "31/03/2026,9,void"])
READER = """
    import csv

    from books.days import parse_day


    def total(path):
        with open(path) as file:
            return sum(int(row["amount"]) for row in csv.DictReader(file) if parse_day(row["day"]))
    """
DAYS = """
    from datetime import datetime

    FORMATS = ["%d/%m/%Y"]


    def parse_day(text):
        for each in FORMATS:
            try:
                return datetime.strptime(text, each)
            except ValueError:
                pass
        raise ValueError(f"no format fits {text!r}")
    """
NEW_FORMAT = code('FORMATS = ["%d/%m/%Y", "%Y-%m-%d"]')
SKIP_VOID = code("""
    def total(path):
        with open(path) as file:
            rows = [row for row in csv.DictReader(file) if row["state"] != "void"]
        return sum(int(row["amount"]) for row in rows if parse_day(row["day"]))
    """)


@pytest.fixture
def books(project):
    return project.write(
        {
            "books/__init__.py": "",
            "books/reader.py": READER,
            "books/days.py": DAYS,
            "books/money.py": "def to_pence(text):\n    return round(float(text) * 100)\n",
            "tests/ledger.csv": LEDGER,
            "tests/conftest.py": """
                from pathlib import Path

                import pytest

                @pytest.fixture
                def ledger():
                    return next(Path(__file__).parent.glob("*.csv"))
                """,
            "tests/test_reader.py": """
                from books.reader import total

                def test_total(ledger):
                    assert total(ledger) == 28425
                """,
        }
    )


def probe(source):
    return f"```probe\n{source}\n```"


def commit(subject):
    identity = ["-c", "user.name=a", "-c", "user.email=a@example.org", "-c", "commit.gpgsign=false"]
    for command in (["init", "-q"], ["add", "-A"], [*identity, "commit", "-qm", subject]):
        subprocess.run(["git", *command], check=True)


@pytest.mark.slow
def test_a_first_step_is_built_upon_and_check_prints_what_is_sent(books, model, repair, metafix, last_run):
    printed = metafix("check", "tests", "--prompt").out
    assert not model.requests
    model.says(NEW_FORMAT, SKIP_VOID)
    result = repair("tests")
    first, second = model.prompts
    assert printed == first + "\n" and len(first) < 6000
    for part in ("day,amount,state", "2026-03-30,5,open", "9,void", "money.py: to_pence", "def ledger()"):
        assert part in first
    assert '"%Y-%m-%d"]' in second and "28434" in second and "got further" in second
    assert result.status == "repaired" and result.files == ["books/days.py", "books/reader.py"]
    assert last_run().versions[2].parent == 1


@pytest.mark.thorough
def test_a_step_that_passes_nothing_is_not_written(books, model, repair):
    model.says(NEW_FORMAT)
    result = repair("tests", rounds=1)
    assert result.status == "unrepaired" and "%Y-%m-%d" not in books.read("books/days.py")


@pytest.mark.parametrize(
    ("attempt", "note"),
    [
        ("return [int(word.rstrip('k')) for word in text.split()]", "got further"),
        ("return [int(word + 'k') for word in text.split()]", "no better"),
    ],
)
@pytest.mark.thorough
def test_more_of_the_input_is_progress_and_less_is_not(project, model, repair, last_run, attempt, note):
    project.write(
        {
            "m.py": "def numbers(text):\n    return [int(word) for word in text.split()]\n",
            "task.yaml": "target: m.py::numbers\ncases:\n  - {input: 1 2 3k 4 5m, expected: [1, 2, 3, 4, 5]}",
        }
    )
    model.says(code(f"def numbers(text):\n    {attempt}"))
    repair(rounds=1)
    assert last_run().versions[1].note == note


@pytest.mark.slow
def test_the_commit_and_the_other_caller_are_shown(books, metafix):
    books.write(
        {"books/other.py": "from books.days import parse_day\n\ndef first(x):\n    return parse_day(x)\n"}
    )
    commit("Start")
    books.write({"books/days.py": DAYS.replace("(text):", "(text, *, zone):")})
    commit("Demand a zone")
    books.write({"NOTES.txt": "tea at four\n"})
    commit("Take notes")
    prompt = metafix("check", "tests", "--prompt").out
    assert "Demand a zone" in prompt and "-def parse_day(text):" in prompt and "def first(x)" in prompt
    assert "tea at four" not in prompt
    assert "tea at four" in metafix("check", "tests", "--prompt", "--since", "HEAD~2").out
    refused = metafix("check", "tests", "--since", "nowhere")
    assert refused.code == 2 and "no such commit" in refused.err


def test_a_long_argument_is_cut_to_where_it_failed(project, metafix):
    project.write(
        {
            "m.py": "def total(text):\n    return sum(int(line) for line in text.splitlines())\n",
            "test_m.py": """
                from m import total

                def test_total():
                    lines = [str(1000 + n) for n in range(3000)]
                    lines[1700:1700] = ["n/" + "a"]
                    assert total("\\n".join(lines))
                """,
        }
    )
    prompt = metafix("check", "test_m.py", "--prompt").out
    assert "\n2699\nn/a\n2700\n" in prompt and len(prompt) < 4000


@pytest.mark.slow
def test_the_prompt_fits_a_small_window(books, metafix):
    helpers = "".join(f"\n\ndef helper{n}(x):\n    return x + {'1 + ' * 150}{n}\n" for n in range(60))
    calls = "".join(f"    helper{n}(1)\n" for n in range(60))
    books.write(
        {"books/reader.py": books.read("books/reader.py").replace("    with", calls + "    with") + helpers}
    )
    sizes = []
    for window in (128_000, 2048):
        books.write({"pyproject.toml": f"[tool.metafix]\nmodel = {{ window = {window} }}\n"})
        prompt = json.loads(metafix("check", "tests", "--prompt", "--json").out)["prompt"]
        assert "def parse_day" in prompt and "2026-03-30,5,open" in prompt
        sizes.append(len(prompt))
    assert sizes[1] < 2048 * 1.75 < sizes[0]


def test_a_minified_input_is_cut_too():
    text = json.dumps([{"id": n, "cost": "free" if n == 900 else n} for n in range(2000)])
    shown = sample(text, ["free"], 1500)
    assert shown.startswith('[{"id": 0') and '"cost": "free"' in shown and len(shown) < 1700


@pytest.mark.thorough
def test_code_is_left_out_only_where_the_prompt_says_what_it_must_do(books, model, repair):
    repair("tests", rounds=4, patience=4)
    assert len(model.prompts) == 4 and all("def parse_day(text):\n    for" in each for each in model.prompts)


@pytest.mark.slow
@pytest.mark.parametrize("back_end", ["namespaces", "landlock"], indirect=True)
def test_a_probe_sees_the_version_being_repaired_and_changes_nothing(books, model, repair, back_end):
    look = "from books import days\nprint(days.FORMATS[-1][::-1])\nopen('left.txt', 'w')\nprint('x' * 10**6)"
    model.says(NEW_FORMAT, probe(look), SKIP_VOID)
    result = repair("tests")
    assert (result.status, result.rounds, result.model_calls) == ("repaired", 2, 3)
    *_, asked, printed = model.requests[2]["messages"]
    assert asked["role"] == "assistant" and "d%-m%-Y%" in printed["content"]
    assert "the middle is left out" in printed["content"] and len(printed["content"]) < LONGEST_OUTPUT + 200
    assert not (books.root / "left.txt").exists()


@pytest.mark.thorough
def test_a_probe_is_neither_offered_nor_run_where_no_kernel_confines_it(books, model, repair, portable):
    model.says(probe("print('ran'[::-1])"))
    repair("tests", rounds=2)
    assert "```probe" not in model.prompts[0] and "no more such requests" in model.prompts[1]
    assert "nar\n" not in model.prompts[1]


@pytest.mark.thorough
@pytest.mark.parametrize("probes", [2, 0])
@pytest.mark.slow
def test_probes_are_counted(books, model, repair, probes):
    model.says(probe("print(1)"))
    assert repair("tests", rounds=1, probes=probes).model_calls == probes + 1
    assert ("```probe" in model.prompts[0]) == bool(probes)


@pytest.mark.thorough
def test_a_script_finds_the_file_that_its_argument_names(project, model, repair):
    project.write(
        {
            "add.py": "import sys\n\nprint(sum(map(int, open(sys.argv[1]))))\n",
            "in/numbers.txt": "1\n2.5\n",
            "task.yaml": "target: add.py\ncases:\n  - {argv: [in/numbers.txt], stdout: '3.5'}\n",
        }
    )
    model.says(code("import sys\n\nprint(sum(map(float, open(sys.argv[1]))))"))
    assert repair().status == "repaired" and "1\n2.5\n" in model.prompts[0]


def test_what_runs_once_for_all_cases_is_not_the_likeliest_fault(project, metafix):
    project.write(
        {
            "m.py": """
                TABLE = {}

                def fill():
                    TABLE.update(a=1, b=2, c=3, d=4)

                def doubled(key):
                    if not TABLE:
                        fill()
                    return TABLE[key] * 2 % 7
                """,
            "task.yaml": "target: m.py::doubled\ncases:\n"
            + "".join(f"  - {{input: {key}, expected: {2 * n}}}\n" for n, key in enumerate("abcd", 1)),
        }
    )
    scores = {
        each["line"]: each["score"]
        for each in json.loads(metafix("check", "task.yaml", "--json").out)["suspects"]
    }
    assert scores[4] <= scores[9]


def test_a_document_that_came_with_the_failing_test_is_shown(project, metafix):
    test = "from logs import millis\n\n\ndef test_it():\n    assert millis({!r}) == 5\n".format
    for files in (
        {"logs.py": "def millis(text):\n    return int(text)\n", "test_logs.py": test("5")},
        {"docs/office.md": "The kitchen closes at five.\n"},
        {"test_logs.py": test("5ms"), "docs/format.md": "A time ends in us, ms or s.\n"},
    ):
        project.write(files)
        commit("Go on")
    prompt = metafix("check", "--prompt", "test_logs.py").out
    assert "+A time ends in us, ms or s." in prompt and "kitchen" not in prompt
