"""A new user's first commands: init, schema, help and completion."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import typer
import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator
from places import ROOT

from metafix.cli import make_app
from metafix.task.reader import read
from metafix.task.scaffold import write_task
from metafix.task.schema import Options, meaning

EXAMPLES = ROOT / "tasks"

# The function gives back what it gets, so each doctest holds unless a value changes on its way through YAML.
ECHO = r'''
def echo(value=None, *more, label: str = "", fail=False):
    r"""Give it back:
    unchanged.

    >>> echo("1.10")
    '1.10'
    >>> echo(1.10)
    1.1
    >>> echo(["NO", "null", "", None, True, 1e-09, 1e22, {"1": "a: b #c"}])
    ['NO', 'null', '', None, True, 1e-09, 1e+22, {'1': 'a: b #c'}]
    >>> echo('C:\\new "it\'s"\n\x85\u2028 7月')
    'C:\\new "it\'s"\n\x85\u2028 7月'
    >>> echo((1, b"2", {3: "\ud800"}))
    (1, b'2', {3: '\ud800'})
    >>> echo(float("inf"))
    inf
    >>> echo()
    >>> echo(1, 2, label=3)
    3
    >>> echo(fail=True)
    Traceback (most recent call last):
    KeyError: 'failed'
    >>> print(echo("a\n\nb"))
    a
    <BLANKLINE>
    b
    >>> from decimal import Decimal as D
    >>> echo(D("1.50"))
    Decimal('1.50')
    >>> from uuid import UUID
    >>> nil = UUID(int=0)
    >>> echo(nil)
    UUID('00000000-0000-0000-0000-000000000000')
    >>> items = []
    >>> items.append(1)
    >>> echo(items)
    [1]
    >>> echo(object())  # doctest: +ELLIPSIS
    <object object at ...>
    """
    if fail:
        raise KeyError("failed")
    return label or value
'''


@pytest.fixture
def validator(metafix):
    schema = json.loads(metafix("schema").out)
    Draft202012Validator.check_schema(schema)
    return Draft202012Validator(schema)


def test_doctests_become_cases_that_mean_the_same(project, metafix, validator):
    project.write({"src/echo.py": ECHO})
    done = metafix("init", "src/echo.py::echo", "--output", "tasks/echo/task.yaml")
    assert done.code == 0 and "12 cases from doctests" in done.out and "3 doctests left out" in done.out

    checked = metafix("check", "tasks", "--json").results["tasks/echo/task.yaml"]
    assert (checked["error"], checked["failing"], checked["total"]) == (None, [], 12)
    assert project.task("tasks/echo/task.yaml").goal == "Give it back: unchanged."
    text = project.read("tasks/echo/task.yaml")
    assert "Not turned into a case: >>> echo(items)" in text
    validator.validate(yaml.safe_load(text))


PLAIN = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=8), inner, max_size=3),
    max_leaves=6,
)


@given(PLAIN)
@settings(max_examples=60, deadline=None, database=None, suppress_health_check=list(HealthCheck))
@pytest.mark.slow
def test_any_plain_value_loads_as_it_was_typed(project, value):
    project.write({"f.py": f"def f(x):\n    {f'>>> f({value!a})' + chr(10) + ascii(value)!a}\n"})
    path = write_task("f.py::f", None)[0]
    [case] = meaning(read(path, "task"))["cases"]
    path.unlink()
    assert repr(eval(case["expected_py"])) == repr(eval(case["call"], {"f": lambda x: x})) == repr(value)


def test_a_method_with_a_failing_doctest_can_be_repaired_at_once(project, metafix):
    source = '''
        class Scale:
            def __init__(self, factor):
                self.factor = factor

            def apply(self, n):
                """
                >>> scale = Scale(3)
                >>> scale.apply(5)
                15
                >>> Scale(4).apply(7)
                28
                """
                return n + self.factor
    '''
    project.write({"scale.py": source})
    assert "metafix run Scale.apply.task.yaml" in metafix("init", "scale.py::Scale.apply").out
    assert metafix("run", ".", "--no-learn").code == 0
    assert "n * self.factor" in project.read("scale.py")


def test_init_runs_nothing_and_replaces_nothing(project, metafix):
    project.write({"m.py": "open('ran', 'w')\ndef f(a, b=1, *, c): ..."})
    assert "no cases yet" in metafix("init", "m.py::f").out
    template = project.read("f.task.yaml")
    assert "# - call: f(a, b=1, *, c)" in template and not Path("ran").exists()

    project.write({"f.task.yaml": "mine"})
    done = metafix("init", "m.py::f")
    assert done.code == 2 and "already exists" in done.err and project.read("f.task.yaml") == "mine"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("m.py", "name a file and a function"),
        ("gone.py::f", "No such file"),
        ("m.py::prase", "did you mean 'parse'?"),
        ("m.py::odd", "doctests of odd are malformed"),
        ("broken.py::f", "broken.py:1"),
        ("m.py::parse --output notes.txt", "must end in .yaml"),
        ("m.py::parse --output m.py/task.yaml", "Not a directory"),
    ],
)
def test_init_explains_bad_input(project, metafix, arguments, cause):
    project.write({"m.py": "def parse(): ...\ndef odd(): '>>>odd()'", "broken.py": "def f(:"})
    done = metafix("init", *arguments.split())
    assert done.code == 2 and cause in done.err and not list(Path().rglob("*.yaml"))


def test_the_schema_accepts_the_examples_and_catches_mistakes(validator):
    paths = list(EXAMPLES.rglob("*task.yaml"))
    assert paths
    for path in paths:
        validator.validate(meaning(read(path, path.name)))
    good = {"target": "a.py::f", "cases": [{"input": 1, "expected": 2}]}
    assert validator.is_valid(good) and validator.is_valid({"tests": "tests/"})
    mistakes = [{"cases": [{"expect": 2}]}, {"limits": {"rounds": 0}}, {"allow": ["all"]}, {"base_url": "x"}]
    assert not any(validator.is_valid(good | mistake) for mistake in mistakes)
    assert not validator.is_valid({"target": "a.py::f"})


def test_every_flag_of_run_has_its_variable():
    for option in typer.main.get_command(make_app()).commands["run"].params:
        if option.opts[0].startswith("--") and option.name not in Options.model_fields:
            assert option.envvar == f"METAFIX_{option.opts[0][2:].replace('-', '_').upper()}"


def test_help_is_in_sections(metafix):
    batches = metafix("run", "--help").out.partition("Batches:\n")[2].partition("\n\n")[0]
    assert "--jobs N" in batches and "--rounds" not in batches
    assert "..." not in metafix("--help").out.partition("Commands:")[2]


@pytest.mark.parametrize("command", ["--help", "run --help", "log"])
def test_quick_commands_load_no_heavy_library(labels, metafix, cli, command):
    metafix("run", "task.yaml", "--no-learn", "--threshold", 0.1)
    done = cli(*command.split(), env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert done.returncode == 0 and done.stdout and "typer" in loaded
    assert loaded.isdisjoint({"openai", "pytest", "jinja2"})
    assert command == "log" or "pydantic" not in loaded  # typer converts arguments with it


def test_bash_completes_commands_and_flags(project):
    script = """
        eval "$(metafix --show-completion)"
        offer() { COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _metafix_completion metafix; }
        offer metafix ro; echo "${COMPREPLY[@]}"
        offer metafix run --total; echo "${COMPREPLY[@]}"
    """
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        ["bash", "-c", script], env=os.environ | {"PATH": path}, capture_output=True, text=True
    )
    assert done.stdout.splitlines() == ["rollback", "--total-cost --total-seconds"]


def test_the_changelog_starts_with_the_version(metafix):
    changelog = (EXAMPLES.parent / "CHANGELOG.md").read_text(encoding="utf-8")
    assert metafix("--version").out.split() == ["metafix", re.search(r"^## (.*)", changelog, re.M)[1]]


ON_WINDOWS = """
import os, signal, sys
del os.fork, os.sysconf, os.geteuid, os.killpg, signal.SIGKILL, signal.SIGALRM
sys.modules.update(dict.fromkeys(["fcntl", "resource", "termios", "pwd", "grp"]))
import metafix.cli
for sys.argv[1:] in map(str.split, sys.argv[1:]):
    try:
        metafix.cli.main()
    except SystemExit as end:
        print("exit", end.code)
try:
    metafix.repair
except metafix.SetupError as error:
    print(error, file=sys.stderr)
"""


def test_on_windows_every_command_says_to_use_wsl(project):
    commands = typer.main.get_command(make_app()).commands
    lines = [" ".join([name, *("x" for p in each.params if p.required)]) for name, each in commands.items()]
    command = [sys.executable, "-c", ON_WINDOWS, "--version", "run --help", *lines]
    done = subprocess.run(command, capture_output=True, text=True)
    assert re.findall(r"^exit (\d+)", done.stdout, re.M) == ["0", "0"] + ["2"] * len(lines)
    assert done.stderr.count("use WSL") == len(done.stderr.splitlines()) == len(lines) + 1
