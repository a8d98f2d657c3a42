"""A test that is too slow to be repeated, or traced to its end, still gives the same protection."""

import pytest
from scripted import code

from metafix.judge import verdict


@pytest.fixture(autouse=True)
def every_case_is_slow(monkeypatch):
    monkeypatch.setattr(verdict, "SLOW_SECONDS", 0)


def write(project, source, assertion):
    project.write({"m.py": source, "test_m.py": f"from m import f\ndef test_f():\n    assert {assertion}\n"})


def test_a_closed_file_that_only_the_patch_reads_is_not_quoted(project, model, repair, monkeypatch):
    monkeypatch.delenv("METAFIX_REVIEW")
    write(project, 'SOURCE = "debts" + ".csv"\ndef f(n):\n    return ""\n', '"," in f(1)')
    project.write(
        {"debts.csv": "Ada,1\nBo,2\nCyrus,3\n", "pyproject.toml": "[tool.metafix]\nexclude = ['*.csv']"}
    )
    model.says(code("def f(n):\n    return open(SOURCE).read().splitlines()[n]"), "VERDICT: ACCEPT")
    result = repair("test_m.py", rounds=1)
    assert result.status == "repaired"
    assert "Cyrus" not in str([*model.prompts, result])


def test_a_hard_coded_answer_is_refused(project, model, repair):
    write(project, "def f(n):\n    return n * 3\n", "f(1700 + 34) == 4907")
    model.says(code("def f(n):\n    return 4907 if n == 1734 else n * 3"))
    assert "hard-codes 1734" in repair("test_m.py", rounds=1).objections[0]


def test_a_patch_that_passes_only_with_the_last_hash_seed_is_not_written(project, model, repair):
    write(project, "def f():\n    return False\n", "f()")
    model.says(code("import sys\ndef f():\n    return bool(sys.flags.hash_randomization)"))
    assert not repair("test_m.py", rounds=1).written


def test_a_fix_that_tidying_would_undo_is_kept(project, model, repair):
    source = 'def f(first):\n    nme = first\n    return "Hello {name}".format(**locals())\n'
    write(project, source, 'f("Al") == "Hello Al"')
    model.says(code(source.replace("nme", "name")))
    assert repair("test_m.py", rounds=1).status == "repaired"
