"""Records of bugs, in the format of docs/benchmarks.md. Each becomes a project, graded after its run."""

import ast
import builtins
import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from grader import module_of

Record = dict[str, Any]
GRADER = Path(__file__).resolve().with_name("grader.py")


def read(path: Path) -> list[Record]:
    with path.open(encoding="utf-8") as lines:
        return list(map(json.loads, lines))


def task_of(record: Record) -> dict[str, Any]:
    """All that metafix gets to know, so without the unseen cases."""
    target = record["target"] if "install" in record else f"solution.py::{record['function']}"
    return {"target": target, "goal": record["goal"], "cases": record["cases"]}


def make(record: Record, project: Path) -> None:
    shutil.rmtree(project, ignore_errors=True)
    project.mkdir(parents=True)
    (project / "pyproject.toml").touch()
    with (project / "task.yaml").open("w", encoding="utf-8") as file:
        json.dump(task_of(record), file, ensure_ascii=False, indent=1)
    if "install" in record:
        pip = [sys.executable, "-m", "pip", "install", "--no-deps", "--no-compile", "--target", project]
        subprocess.run([*pip, *record["install"]], check=True, capture_output=True)
    else:
        (project / "solution.py").write_text(record["source"], encoding="utf-8")


def grade(record: Record, project: Path) -> str:
    """The last grade that the grader reached, since the code may hang it or kill it."""
    job = json.dumps({**task_of(record), "unseen": record["unseen"]})
    with tempfile.NamedTemporaryFile("r") as grades:
        capped = ["prlimit", "--cpu=10", f"--as={2**31}", sys.executable, "-B", GRADER, grades.name]
        subprocess.run(capped, input=job, text=True, cwd=project, capture_output=True)
        return grades.read()


def _as_pytest(task: dict[str, Any]) -> str:
    file, function = task["target"].split("::")
    tests = "\n\n".join(
        f"def test_{number}():\n{_body(case, function)}\n" for number, case in enumerate(task["cases"], 1)
    )
    names = {node.id for node in ast.walk(ast.parse(tests)) if isinstance(node, ast.Name)}
    imported = sorted(names - {"pytest", *dir(builtins)} | {function})
    return f"import pytest\n\nfrom {module_of(file)} import {', '.join(imported)}\n\n\n{tests}"


def _body(case: dict[str, Any], function: str) -> str:
    keywords = [f"{name}={value!r}" for name, value in case.get("kwargs", {}).items()]
    call = case.get("call") or f"{function}({', '.join([*map(repr, case['args']), *keywords])})"
    if "raises" in case:
        return f"    with pytest.raises({case['raises']}):\n        {call}"
    expected = case.get("expected_py") or repr(case["expected"])
    return f"    assert {call} {'is' if expected in ('True', 'False', 'None') else '=='} {expected}"


def make_with_tests(record: Record, project: Path) -> None:
    """Make the project with its cases as an ordinary pytest file."""
    make(record, project)
    (project / "task.yaml").unlink()
    (project / "tests").mkdir(exist_ok=True)
    (project / "tests" / "test_bug.py").write_text(_as_pytest(task_of(record)), encoding="utf-8")
