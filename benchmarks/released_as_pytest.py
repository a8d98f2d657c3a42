"""Runs each released bug from its task file and from an ordinary pytest file, and compares how they end.

Usage: python benchmarks/released_as_pytest.py CORPUS.jsonl FOLDER [FLAG...]

`corpus.py`, beside the corpus, lays the records out and grades them. The tests are made from the task files,
so they hold no case that only the grader knows. Flags go to `metafix run`, after --no-model.
"""

import ast
import builtins
import json
import subprocess
import sys
from pathlib import Path
from typing import Any

import yaml

METAFIX = Path(sys.executable).with_name("metafix")


def as_pytest(task: dict[str, Any]) -> str:
    file, function = task["target"].split("::")
    tests = "\n\n".join(
        f"def test_case_{number}():\n{body(case, function)}\n" for number, case in enumerate(task["cases"], 1)
    )
    names = {node.id for node in ast.walk(ast.parse(tests)) if isinstance(node, ast.Name)}
    imported = sorted(names - {"pytest", *dir(builtins)} | {function})
    module = file.removesuffix(".py").removesuffix("/__init__").replace("/", ".")
    return f"import pytest\n\nfrom {module} import {', '.join(imported)}\n\n\n{tests}"


def body(case: dict[str, Any], function: str) -> str:
    keywords = [f"{name}={value!r}" for name, value in case.get("kwargs", {}).items()]
    call = case.get("call") or f"{function}({', '.join([*map(repr, case['args']), *keywords])})"
    if "raises" in case:
        return f"    with pytest.raises({case['raises']}):\n        {call}"
    expected = case.get("expected_py") or repr(case["expected"])
    return f"    assert {call} {'is' if expected in ('True', 'False', 'None') else '=='} {expected}"


def endings(
    corpus: Path, folder: Path, use_pytest: bool, flags: tuple[str, ...]
) -> dict[str, tuple[str, str, float]]:
    """By record: metafix's status, the grader's word and the seconds taken."""
    tool = [sys.executable, corpus.with_name("corpus.py")]
    subprocess.run([*tool, "make", corpus, folder], check=True)
    reports = {}
    for task in sorted(folder.glob("*/task.yaml")):
        if use_pytest:
            (task.parent / "tests").mkdir(exist_ok=True)
            tests = as_pytest(yaml.safe_load(task.read_bytes()))
            (task.parent / "tests" / "test_bug.py").write_text(tests, encoding="utf-8")
            task.unlink()
        command = [METAFIX, "run", "tests/" if use_pytest else task.name, "--json", "--no-model", *flags]
        run = subprocess.run(command, cwd=task.parent, capture_output=True, text=True)
        reports[task.parent.name] = json.loads(run.stdout or '{"status": "error", "seconds": 0}')
    graded = subprocess.run([*tool, "grade", corpus, folder], check=True, capture_output=True, text=True)
    grades = dict(line.split() for line in graded.stdout.splitlines()[:-1])
    return {name: (report["status"], grades[name], report["seconds"]) for name, report in reports.items()}


def main(corpus: str, folder: str, *flags: str) -> None:
    from_yaml = endings(Path(corpus), Path(folder, "yaml"), False, flags)
    from_pytest = endings(Path(corpus), Path(folder, "pytest"), True, flags)
    print(f"{'':32}{'task file':34}pytest")
    for name in from_yaml:
        cells = ("{:11}{:11}{:5.1f} s".format(*ending[name]) for ending in (from_yaml, from_pytest))
        print(f"{name:32}{'     '.join(cells)}")
    alike = sum(from_yaml[name][:2] == from_pytest[name][:2] for name in from_yaml)
    print(f"{alike} of {len(from_yaml)} end alike")


if __name__ == "__main__":
    main(*sys.argv[1:]) if sys.argv[2:] else sys.exit(__doc__)
