"""Lays small_functions.py out as a project for `practice` and `train`: a folder and a task for each function.

Usage: python benchmarks/run.py small_project FOLDER
"""

import ast
import json
import sys
from pathlib import Path

SOURCE = Path(__file__).parent / "data/small_functions.py"


def main(folder: str) -> None:
    text, functions = SOURCE.read_text(encoding="utf-8"), {}
    exec(text, functions)
    for node in ast.parse(text).body[1:]:
        goal, _, *calls = ast.get_docstring(node).split("\n")
        lines = text.split("\n")
        code = [lines[node.lineno - 1], *lines[node.body[0].end_lineno : node.end_lineno], ""]
        cases = [{"call": call, "expected_py": repr(eval(call, functions))} for call in calls]
        (home := Path(folder, node.name)).mkdir(parents=True)
        (home / "helper.py").write_text("\n".join(code), encoding="utf-8")
        task = {"target": f"helper.py::{node.name}", "goal": goal, "cases": cases}
        (home / "task.yaml").write_text(json.dumps(task), encoding="utf-8")
    Path(folder, "pyproject.toml").touch()


if __name__ == "__main__":
    main(*sys.argv[1:]) if sys.argv[1:] else sys.exit(__doc__)
