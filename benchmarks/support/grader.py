"""Grades the project in the working directory, with nothing of metafix. `corpus.grade` starts it."""

import importlib
import json
import sys
from pathlib import Path
from typing import Any


def comparable(value: Any) -> Any:
    """Tuples count as lists, which JSON makes of them; True is not 1; floats have ten digits."""
    match value:
        case bool():
            return {"truth": value}
        case list() | tuple():
            return list(map(comparable, value))
        case float():
            return float(f"{value:.10g}")
    return value


def is_met(case: dict[str, Any], function: str, names: dict[str, Any]) -> bool:
    call = case.get("call") or f"{function}(*{case['args']!r}, **{case.get('kwargs', {})!r})"
    try:
        result = eval(call, names)
    except Exception as error:
        return any(kind.__name__ == case.get("raises") for kind in type(error).mro())
    if "raises" in case:
        return False
    wanted = eval(case["expected_py"], names) if "expected_py" in case else case["expected"]
    return bool(comparable(result) == comparable(wanted))


def main(grade: Path) -> None:
    job = json.load(sys.stdin)
    grade.write_text("unrepaired")
    file, function = job["target"].split("::")
    sys.path[0] = str(Path.cwd())
    module = importlib.import_module(module_of(file))
    names = vars(module) | {function: getattr(module, function)}  # a package may export it lazily
    for cases, earned in (("cases", "wrong"), ("unseen", "correct")):
        if not all(is_met(case, function, names) for case in job[cases]):
            break
        grade.write_text(earned)


def module_of(file: str) -> str:
    return ".".join(part for part in Path(file).with_suffix("").parts if part != "__init__")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
