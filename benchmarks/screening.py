"""Compares the search's screening with one pytest process for each candidate, on the same code and cases.

Usage: python benchmarks/screening.py

One case cannot be met, so the search runs until its time is up. Its rate counts everything: starting
workers, tracing, making edits, and candidates that loop for ever.
"""

import os
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

from metafix.evidence.assessor import Assessor
from metafix.judge.judge import Judge
from metafix.search import Search
from metafix.task.load import load_task
from metafix.task.options import read_project_settings, resolve_options

SEARCH_SECONDS = 5
PYTEST_RUNS = 10
SOURCE = """\
def to_seconds(text):
    total, digits = 0, ""
    units = {"h": 3600, "m": 60, "s": 1}
    for character in text.strip().lower():
        if character.isdigit():
            digits += character
        elif character in units and digits:
            total += int(digits) * units[character]
            digits = ""
    return total
"""
CASES = {"45s": 45, "2m": 120, "1h 30m": 5400, "1H1S": 3601, "": 0, "1h 1m 1s x": 987654321.5}


def write_project(root: Path) -> None:
    (root / "pyproject.toml").touch()
    (root / "clock.py").write_text(SOURCE)
    cases = "".join(f"  - {{input: '{text}', expected: {seconds}}}\n" for text, seconds in CASES.items())
    (root / "task.yaml").write_text(f"target: clock.py::to_seconds\ncases:\n{cases}")
    (root / "test_clock.py").write_text(
        "import pytest\nfrom clock import to_seconds\n\n"
        f"@pytest.mark.parametrize('text, seconds', {list(CASES.items())})\n"
        "def test_clock(text, seconds):\n    assert to_seconds(text) == seconds\n"
    )


def pytest_rate(root: Path) -> float:
    # Without the plugins that happen to be installed, which would flatter the search.
    environment = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    started = time.perf_counter()
    for _ in range(PYTEST_RUNS):
        run = subprocess.run(
            [sys.executable, "-m", "pytest", "-qx"], cwd=root, env=environment, capture_output=True
        )
        assert run.returncode == 1, run.stdout
    return PYTEST_RUNS / (time.perf_counter() - started)


def search_rate(root: Path) -> float:
    settings = read_project_settings(root)
    with Judge(load_task(root / "task.yaml", root, settings, resolve_options(settings, {}))) as judge:
        assessor = Assessor(judge)
        search, started = Search(assessor), time.perf_counter()
        search.find(assessor.original, SEARCH_SECONDS, threading.Event())
        return search.tried.total() / (time.perf_counter() - started)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder).resolve()
        write_project(root)
        slow, fast = pytest_rate(root), search_rate(root)
    print(f"pytest: {slow:,.1f} candidates a second; search: {fast:,.0f}; {fast / slow:,.0f} times as many")


if __name__ == "__main__":
    main()
