"""Runs each bug of a corpus from its task file and from an ordinary pytest file, and compares how they end.

Usage: python benchmarks/released_as_pytest.py CORPUS.jsonl FOLDER [FLAG...]

The tests hold no case that only the grader knows. Flags go to `metafix run`, after --no-model.
"""

import ast
import builtins
import os
import subprocess
import sys
from pathlib import Path
from typing import Any, NamedTuple

import corpus
from grader import module_of
from measure import METAFIX, cost, rules_of


class Ending(NamedTuple):
    status: str
    grade: str
    cpu: float
    rules: str


def as_pytest(task: dict[str, Any]) -> str:
    file, function = task["target"].split("::")
    tests = "\n\n".join(
        f"def test_case_{number}():\n{body(case, function)}\n" for number, case in enumerate(task["cases"], 1)
    )
    names = {node.id for node in ast.walk(ast.parse(tests)) if isinstance(node, ast.Name)}
    imported = sorted(names - {"pytest", *dir(builtins)} | {function})
    return f"import pytest\n\nfrom {module_of(file)} import {', '.join(imported)}\n\n\n{tests}"


def body(case: dict[str, Any], function: str) -> str:
    keywords = [f"{name}={value!r}" for name, value in case.get("kwargs", {}).items()]
    call = case.get("call") or f"{function}({', '.join([*map(repr, case['args']), *keywords])})"
    if "raises" in case:
        return f"    with pytest.raises({case['raises']}):\n        {call}"
    expected = case.get("expected_py") or repr(case["expected"])
    return f"    assert {call} {'is' if expected in ('True', 'False', 'None') else '=='} {expected}"


def make_with_tests(record: corpus.Record, project: Path) -> None:
    corpus.make(record, project)
    (project / "task.yaml").unlink()
    (project / "tests").mkdir(exist_ok=True)
    (project / "tests" / "test_bug.py").write_text(as_pytest(corpus.task_of(record)), encoding="utf-8")


def ending(record: corpus.Record, project: Path, use_pytest: bool, flags: tuple[str, ...]) -> Ending:
    (make_with_tests if use_pytest else corpus.make)(record, project)
    run = cost(
        [METAFIX, "run", "tests/" if use_pytest else "task.yaml", "--json", "--no-model", *flags], project
    )
    if suggestion := run.result.get("suggestion"):  # graded as if it had been written
        subprocess.run(["git", "apply"], input=suggestion.encode(), cwd=project)
    return Ending(run.result["status"], corpus.grade(record, project), run.cpu, " ".join(rules_of(project)))


def main(records: str, folder: str, *flags: str) -> None:
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    print(f"{'':32}{'task file':59}pytest")
    alike = []
    for record in corpus.read(Path(records)):
        from_yaml = ending(record, Path(folder, "yaml", record["id"]), False, flags)
        from_pytest = ending(record, Path(folder, "pytest", record["id"]), True, flags)
        cells = ("{:11}{:11}{:5.1f} s of CPU {:17}".format(*each) for each in (from_yaml, from_pytest))
        print(f"{record['id']:32}{'     '.join(cells)}", flush=True)
        alike.append(from_yaml[:2] == from_pytest[:2])
    print(f"{sum(alike)} of {len(alike)} end alike")


if __name__ == "__main__":
    main(*sys.argv[1:]) if sys.argv[2:] else sys.exit(__doc__)
