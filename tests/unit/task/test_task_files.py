"""What a task file means, and what it is told when it is wrong."""

import ast
import codecs
import json
import unicodedata
from itertools import pairwise

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from metafix.errors import SetupError
from metafix.task.reader import MAX_BYTES
from metafix.task.schema import Case, TaskFile, meaning

ECHO = "def echo(value, other=None):\n    return value\n"
HEAD = "target: m.py::echo\ncases:\n"


@pytest.fixture
def load(project):
    def load(text, **flags):
        return project.write({"m.py": ECHO, "task.yaml": text}).task(**flags)

    return load


@pytest.mark.parametrize(
    ("typed", "value"),
    [
        *((text, text) for text in ("2024-07-01", "14:30", "NO", "on", "010", "+1555", "0x1F", "1_000")),
        *((text, text) for text in (".5", "1.", ".inf", "NULL", "TRUE", "=", "2024年7月1日")),
        *((text, None) for text in ("~", "null", "None")),
        ("true", True),
        ("False", False),
        ("1e-9", 1e-9),
        ("-12", -12),
        ("1.10", 1.1),
        ('"12"', "12"),
        ("!!str 12", "12"),
        ("[1, 01, {2: no}]", [1, "01", {2: "no"}]),
    ],
)
def test_values_mean_what_was_typed(load, typed, value):
    [case] = load(f"{HEAD}  - input: {typed}\n    expected: x\n").cases
    assert repr(meaning(case.input)) == repr(value)


@pytest.mark.parametrize("annotation", ["str | None", "str", '"str"', "Optional[str]"])
@pytest.mark.thorough
def test_a_number_stays_as_typed_where_text_is_wanted(project, annotation):
    source = (
        f"from typing import Optional\ndef echo(value: {annotation}) -> {annotation}:\n    return value\n"
    )
    project.write({"m.py": source, "task.yaml": f"{HEAD}  - {{input: 1.10, expected: 1.10}}\n"})
    [outcome] = project.judge().original.outcomes
    assert (outcome.given, outcome.expected, outcome.score) == ("echo('1.10')", "'1.10'", 1)


def test_a_number_that_is_used_as_text_gets_advice(project, metafix):
    source = "def echo(value):\n    return value.strip()\n"
    project.write({"m.py": source, "task.yaml": f"{HEAD}  - {{input: 1.10, expected: x}}\n"})
    assert 'task.yaml:3: 1.10 is a number, but the function uses text; quote it: "1.10"' in (
        metafix("check", "task.yaml").err
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "task.yaml: the file is empty"),
        ("- a\n", "must be a mapping"),
        ("target: m.py::echo\n", "no cases"),
        ("target: m.py::echo\ncases: []\n", "task.yaml:2: the task has no cases"),
        ("cases:\n  - {input: a, expected: a}\n", "need a 'target'"),
        ("target: m.py:echo\ncases: [{input: a, expected: a}]\n", "task.yaml:1: .*FILE.py::FUNCTION"),
        ("Target: m.py::echo\n", "task.yaml:1: unknown key 'Target'; did you mean 'target'"),
        (
            f"{HEAD}  - input: a\n    expect: a\n",
            "task.yaml:4: unknown key 'expect'; did you mean 'expected'",
        ),
        (f"{HEAD}  - input: a\n    input: b\n", r"task.yaml:4: duplicate key 'input' \(first on line 3\)"),
        (f"{HEAD}  - input: a\n", "task.yaml:3: this case expects nothing"),
        (f"{HEAD}  - expected: a\n", "task.yaml:3: this case has no input"),
        (f"{HEAD}  - input: #fff\n    expected: a\n", "task.yaml:3: .*quote a value with #"),
        (f"{HEAD}  - {{input: a, expected: a, raises: E}}\n", "both 'expected' and 'raises'"),
        (f"{HEAD}  - {{call: 'echo(', expected: a}}\n", "'call' is not a Python expression"),
        (f"{HEAD}  - {{input: a, stdout: a}}\n", "'stdout' does not apply to a function"),
        (f"{HEAD}  - {{input: a, checks: {{matches: '('}}}}\n", "not a regular expression"),
        (f"{HEAD}\t- input: a\n", "task.yaml:3: .*indent with spaces"),
        (f'{HEAD}  - input: "C:\\data"\n', "task.yaml:3: .*single quotes"),
        (f"{HEAD}  - input: note: a\n", "task.yaml:3: .*text that holds ': '"),
        (f"{HEAD}  - input: !!python/object:os.system x\n", "task.yaml:3: the tag"),
        (f"{HEAD}  - input: *bold*\n", "task.yaml:3: "),
        ("target:\xa0m.py::echo\ncases: []\n", "task.yaml:2: "),
        (f"```yaml\n{HEAD}```\n", "task.yaml:1: "),
        (f"rounds: 3\n{HEAD}", "the keys here are .*limits"),
        (f"limits: {{rounds: 0}}\n{HEAD}", "task.yaml:1: 'rounds' must be greater than or equal to 1"),
        (f"model: {{base_url: x}}\n{HEAD}", "never comes from a file"),
        (f"no-sandbox: true\n{HEAD}", "never comes from a file"),
        (f"edit: nothing/*.py\n{HEAD}  - {{input: a, expected: a}}\n", "task.yaml:1: .*matches no file"),
        (f"{HEAD}  - {{input: caf\xe9, expected: a}}\n".encode("cp1252"), "task.yaml:3: .*as UTF-8"),
    ],
)
def test_an_error_gives_file_line_and_cause(load, text, message):
    with pytest.raises(SetupError, match=message):
        load(text)


ALIASES = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b"#" * (MAX_BYTES + 1), "larger than 20 MB"),
        (b"goal: " + b"[" * 100_000, "nest"),
        (ALIASES.encode(), "more than 1,000,000 values"),
        (b"a: &a [*a]", "names no finished anchor"),
    ],
    ids=["size", "depth", "aliases", "cycle"],
)
def test_a_file_past_a_limit_is_refused(load, text, message):
    with pytest.raises(SetupError, match=message):
        load(text)


FORMS = {
    "function": ("m.py::echo", "  - name: café\n    input: |\n      né\n      日本\n    expected: Ελλάδα\n"),
    "script": ("m.py", "  - stdin: |\n      né\n      日本\n    argv: [Ελλάδα]\n    stdout: é\n"),
    "prompt": ("p.txt", "  - input: >\n      né\n      日本\n    checks: {contains: Ελλάδα}\n"),
}
SAVED = {
    "mark": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 big-endian": lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "document marks": lambda text: f"---\n# A task\n{text}...\n".encode(),
    "stray spaces": lambda text: text.replace("::", " ::").replace("cases:", "cases :  ").encode(),
    "tab after a colon": lambda text: text.replace("target: ", "target:\t").encode(),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("saved", SAVED)
def test_a_task_means_the_same_however_it_was_saved(project, load, form, saved):
    project.write({"p.txt": "Be brief."})
    text = "target: {}\ncases:\n{}".format(*FORMS[form])
    clean, other = load(text), load(SAVED[saved](text))
    assert (other.target, other.cases) == (clean.target, clean.cases)


def test_accents_are_not_normalised(load):
    decomposed = unicodedata.normalize("NFD", "é")
    assert load(f"{HEAD}  - {{input: {decomposed}, expected: é}}\n").cases[0].input == decomposed


@pytest.mark.parametrize("folder", ["my project", "données 日本", "a[1]*", "-x", "it's $HOME", "v1.2"])
@pytest.mark.thorough
def test_an_odd_folder_name_is_repaired_and_its_patch_applies(project, model, repair, git_apply, folder):
    source, fixed = "def echo(value):\n    return 0\n", "def echo(value):\n    return value\n"
    task = f"edit: '*.py'\n{HEAD}  - {{input: a, expected: a}}\n"
    project.write({f"{folder}/m.py": source, f"{folder}/task.yaml": task})
    model.says(f"```python\n{fixed}```")
    git_apply(repair(f"{folder}/task.yaml", dry_run=True).diff.encode())
    assert project.read(f"{folder}/m.py") == fixed


def test_flag_beats_variable_beats_task_beats_pyproject(project, load, monkeypatch):
    project.write(
        {"pyproject.toml": "[tool.metafix]\nrounds = 2\npatience = 2\ndepth = 2\ncase-seconds = 2\n"}
    )
    monkeypatch.setenv("METAFIX_DEPTH", "4")
    monkeypatch.setenv("METAFIX_CASE_SECONDS", "4")
    text = f"limits: {{patience: 3, depth: 3, case_seconds: 3}}\n{HEAD}  - {{input: a, expected: a}}\n"
    limits = load(text, case_seconds=5).limits
    assert (limits.rounds, limits.patience, limits.depth, limits.case_seconds) == (2, 3, 4, 5)
    assert limits.round_seconds == 120


@pytest.mark.parametrize("setting", ['base-url = "http://127.0.0.1:9/v1"', "no-sandbox = true"])
def test_pyproject_cannot_move_the_key_or_lift_the_sandbox(project, load, setting):
    project.write({"pyproject.toml": f"[tool.metafix]\n{setting}\n"})
    with pytest.raises(SetupError, match="never comes from a file"):
        load(f"{HEAD}  - {{input: a, expected: a}}\n")


KEYS = st.sampled_from([*TaskFile.model_fields, *Case.model_fields, "matches", "rounds", "extra_body", "<<"])
SCALARS = st.sampled_from(["m.py::echo", "m.py", "", "*", "/", "\0", "x" * 300, -1, 1e999, None, True])
VALUES = st.recursive(
    SCALARS | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=5,
)
SEEDED = settings(
    derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck), max_examples=80
)


def loads_or_is_refused(load, text):
    try:
        assert load(text).edit
    except SetupError as error:
        assert str(error).startswith("task.yaml")


@SEEDED
@given(st.dictionaries(KEYS, VALUES, max_size=2), st.dictionaries(KEYS, VALUES, max_size=2))
def test_no_structure_gives_a_traceback(load, top, case):
    task = {"target": "m.py::echo", "cases": [{"input": 1, "expected": 1} | case]} | top
    loads_or_is_refused(load, json.dumps(task).encode())


@SEEDED
@given(
    st.integers(0, 60),
    st.integers(0, 5),
    st.binary(max_size=3) | st.text("&*!|>'\"%@`[]{},:-?#\n ").map(str.encode),
)
def test_no_damage_gives_a_traceback(load, at, cut, inserted):
    text = f"{HEAD}  - input: [a]\n    expected: {{b: 1}}\n".encode()
    loads_or_is_refused(load, text[:at] + inserted + text[at + cut :])


PLAIN_DATA = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text() | st.binary(),
    lambda inner: (
        st.lists(inner) | st.tuples(inner, inner) | st.dictionaries(st.text() | st.integers(), inner)
    ),
    max_leaves=6,
)


@pytest.mark.slow
def test_values_survive_the_trip_from_the_worker(project):
    """Each value equals itself, and no other that Python can tell from it."""
    values = []
    settings(SEEDED, max_examples=100)(given(PLAIN_DATA)(lambda value: values.append(value)))()
    sources = list(dict.fromkeys(ast.unparse(ast.parse(ascii(v).replace("inf", "1e999"))) for v in values))
    pairs = [(one, other) for one, later in pairwise(sources) for other in (one, later)]
    cases = [{"call": f"echo({one}, {n})", "expected_py": other} for n, (one, other) in enumerate(pairs)]
    task = json.dumps({"target": "m.py::echo", "tolerance": 0, "cases": cases}, ensure_ascii=False)
    outcomes = project.write({"m.py": ECHO, "task.yaml": task.encode()}).judge().original.outcomes
    assert [outcome.score for outcome in outcomes] == [one == other for one, other in pairs]
