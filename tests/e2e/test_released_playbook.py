"""What an earlier release evolved, mined and trained still loads and runs.

The fixture is written against that release's seams, templates and records, so it must never follow a rename.
"""

import hashlib
import json
import shutil
import sqlite3
from contextlib import closing

import pytest
from places import FIXTURES
from scripted import code

ROWS = json.loads((FIXTURES / "evolved/rows.json").read_text())
FILES = {path.name: path.read_text() for path in (FIXTURES / "evolved/playbook").glob("*.*")}
LETTERS = "def letters(text):\n    return text\n"
MENDED = 'def letters(text):\n    return "-".join(sorted(set(text)))\n'
CASES = [("bab", "a-b"), ("zcx", "c-x-z"), ("qq", "q"), ("tea", "a-e-t")]


def task(source, function, cases, folder="."):
    cases = [{"input": given, "expected": wanted} for given, wanted in cases]
    settings = {"target": f"m.py::{function}", "goal": "Do as the cases say.", "cases": cases}
    return {f"{folder}/m.py": source, f"{folder}/task.yaml": json.dumps(settings)}


@pytest.fixture
def store(project):
    """A store of format 2 with nothing learned in it."""
    folder = project.root / "snapshots/metafix"
    folder.mkdir(parents=True)
    path = shutil.copy(FIXTURES / "stores/2.sqlite", folder / "metafix.sqlite")
    with closing(sqlite3.connect(path, isolation_level=None)) as database:
        for table in ("rules", "lessons", "playbooks", "switches", "adapters", "signals"):
            database.execute(f"DELETE FROM {table}")
        yield database


def adopt(store, files):
    store.execute("INSERT INTO playbooks VALUES (1, ?)", [json.dumps(ROWS["playbook"] | {"files": files})])
    store.execute("INSERT INTO switches VALUES (1, 0, 1)")


def repaired(metafix, *flags):
    result = json.loads(metafix("run", "task.yaml", "--json", *flags).out)
    assert (result["status"], result["warnings"]) == ("repaired", [])
    return result


def test_its_search_pass_repairs(project, store, metafix):
    adopt(store, FILES)
    project.write(task(LETTERS, "letters", CASES))
    repaired(metafix, "--no-model")
    assert project.read("m.py") == MENDED


def test_its_policy_asks_with_its_strategies_and_templates(project, store, metafix, model):
    adopt(store, FILES)
    project.write(task(LETTERS, "letters", CASES))
    model.says(code(LETTERS), code(MENDED))
    assert repaired(metafix, "--no-search")["model_calls"] == 2
    first, second = model.prompts
    assert "for $1 a line" in first and "Write `letters` anew." in first and "return text" not in first
    assert model.requests[0]["temperature"] == 0.25
    for text in ("Every section.", "Do as the cases say.", "return text", "'a-b'", "Mend `letters`."):
        assert text in second


def test_its_improver_asks_for_the_next_version(project, store, metafix, model, monkeypatch):
    monkeypatch.setattr("metafix.lab.evolve._why_unfit", lambda task: None)  # a worker for each task
    adopt(store, {name: FILES[name] for name in ("improver.py", "improve.md")})
    for n in range(6):
        project.write(task(LETTERS, "letters", CASES, f"t{n}"))
    done = metafix("evolve", ".", "--no-search", "--calls", 1, "--proposals", 1)
    assert done.code == 0 and "warning" not in done.err
    assert "Second generation: missed, after 1 proposal." in model.prompts[-1]


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("kind", "body", "cases"),
    [
        (
            "a free hole",
            "kept = []\n    for line in x:\n        kept.append(line)\n    return kept",
            [(["#a", "b"], ["b"]), (["c#", "#", "d"], ["c#", "d"]), (["e", "#fg"], ["e"]), (["h"], ["h"])],
        ),
        ("a value", "return x.upper()", [("a&amp;", "A&"), ("&lt;b", "<B"), ("&eacute;", "É"), ("c", "C")]),
        ("a callee", "return list(set(x))", [([3, 1, 3], [3, 1]), ([9, 2, 5], [9, 2, 5]), ([2, 0], [2, 0])]),
        (
            "any arguments",
            "return max(x)",
            [(["1.9", "1.10"], "1.10"), (["10.0", "9.1.1"], "10.0"), (["2.11", "2.2", "1.100"], "2.11")],
        ),
        (
            "a block",
            "total = 0\n    for n in x:\n        n *= 2\n        total += n\n    return total",
            [(["1", 2], 6), (["30"], 60), ([4, "5", "7"], 32)],
        ),
        (
            "a regex",
            "return re.findall(r'\\d+(?:\\.\\d+)?', x)",
            [("1e5 m", ["1e5"]), ("2.5E-3", ["2.5E-3"]), ("7e+2, 4", ["7e+2", "4"])],
        ),
        (
            "a format",
            "return f'{x} views'",
            [(1200, "1,200 views"), (10**6, "1,000,000 views"), (7, "7 views")],
        ),
        (
            "rules.toml",
            "return x.split(';')",
            [('"a;b";c', ["a;b", "c"]), ('"d"', ["d"]), ('e;";"', ["e", ";"])],
        ),
    ],
)
def test_its_rules_repair(project, store, metafix, model, kind, body, cases):
    if rule := ROWS["rules"].get(kind):
        content = repr((rule["before"], rule["after"], tuple(rule["imports"]), rule["in_string"]))
        name = f"rule-{hashlib.sha256(content.encode()).hexdigest()[:8]}"
        store.execute("INSERT INTO rules VALUES (?, ?, 1, 0, 0)", [name, json.dumps(rule)])
    else:
        adopt(store, {kind: FILES[kind]})
    project.write(task(f"import re\n\n\ndef f(x):\n    {body}\n", "f", cases))
    assert repaired(metafix, "--guess")["model_calls"] == 0
    if rule:
        assert [each["tried"] for each in json.loads(metafix("stats", "--json").out)["rules"]] == [1]


def test_its_adapter_is_in_force_until_reverted(project, store, metafix):
    store.execute("INSERT INTO adapters VALUES (1, ?)", [json.dumps(ROWS["adapter"])])
    (folder := project.root / "snapshots/metafix/adapters/1").mkdir(parents=True)
    listed = json.loads(metafix("train", "--list", "--json").out)
    assert (listed["number"], listed["in_force"], listed["folder"]) == (1, True, str(folder))
    assert json.loads(metafix("stats", "--json").out)["adapter"] == 1
    reverted = json.loads(metafix("train", "--revert", "--json").out)
    assert (reverted["status"], reverted["in_force"]) == ("reverted", False)
