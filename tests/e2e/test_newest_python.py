"""Projects on Python 3.14 and 3.15, whichever Python runs metafix."""

import shutil
from pathlib import Path

import pytest
from scripted import code

from metafix.source import syntax
from metafix.source.definitions import parse
from metafix.source.imports import with_import

MODULE = '''\
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from string.templatelib import Template


def render(template: Template, times: int):
    """
    >>> name = "x"
    >>> render(t"hi {name}", 1)
    'hi x'
    """
    return "".join(getattr(part, "value", part) for part in template) * (times + 1)


def greet(row):
    return render(t"Helo {row["#"]}", 0)
'''


@pytest.fixture
def use(monkeypatch):
    """Make the named Python the project's, without leaving its syntax accepted for other tests."""
    monkeypatch.setattr(syntax, "_newer", helper := syntax._NewerPython())

    def use(name):
        python = shutil.which(name) or pytest.skip(f"needs {name}")
        monkeypatch.setenv("METAFIX_PYTHON", python)
        return Path(python)

    yield use
    helper.stop()
    parse.cache_clear()


@pytest.fixture
def newest(use):
    syntax.accept_syntax_of(use("python3.15"), (3, 15))


def test_a_task_with_t_strings_is_written_and_repaired(use, project, metafix, model):
    use("python3.14")
    project.write({"m.py": MODULE})
    assert "1 case from doctests" in metafix("init", "m.py::render", "--output", "task.yaml").out
    more = """\n  - {call: "render(t'a{\\"b\\"}', 3)", expected: ababab}\n"""
    project.write({"task.yaml": project.read("task.yaml") + more})
    fixed = MODULE.replace("(times + 1)", "times")
    model.says(code(fixed))
    done = metafix.run("task.yaml")
    assert done.code == 0 and project.read("m.py") == fixed, done


def test_the_search_fixes_a_typo_in_a_t_string(use, project, metafix):
    use("python3.14")
    cases = "[{input: {'#': Al}, expected: Hello Al}, {input: {'#': Bo}, expected: Hello Bo}]"
    project.write({"m.py": MODULE, "task.yaml": f"target: m.py::greet\ncases: {cases}"})
    done = metafix("run", "task.yaml", "--no-learn", "--guess")
    assert done.code == 0 and project.read("m.py") == MODULE.replace("Helo", "Hello"), done


def test_the_search_fixes_a_keyword_of_a_function_written_in_c(use, project, metafix):
    use("python3.14")
    sound = "import csv\n\n\ndef f(line):\n    return next(csv.reader([line], delimiter=';'))\n"
    task = "target: m.py::f\ncases: [{input: a;b, expected: [a, b]}, {input: c, expected: [c]}]"
    project.write({"m.py": sound.replace("delimiter", "delimeter"), "task.yaml": task})
    assert metafix("run", "task.yaml", "--no-learn").code == 0 and project.read("m.py") == sound


@pytest.mark.parametrize(
    "source",
    [
        "x = f(1, t'a{b!r:>{c}}')",
        "lazy from a import b, c",
        "x = {**a for a in b}",
        "x = [*a for a in b]",
        "def f[T: int = int, *U](x: T):\n    pass",
    ],
)
def test_new_syntax_is_unparsed_whole(newest, source):
    assert syntax.unparse(parse(source)) == source


def test_a_lazy_import_is_added_as_one(newest):
    [statement] = parse("lazy import json, re").body
    assert with_import("import abc\n", statement, statement.names[0]) == "import abc\nlazy import json\n"


def test_names_are_undefined_by_the_projects_rules(newest):
    source = "def f[T](x: T, y: Later):\n    return frozendict(), t'{gone}'\nclass Later: ...\n"
    assert syntax.undefined_names(source) == [(2, "gone")]
