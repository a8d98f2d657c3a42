"""Compares the search's screening with one pytest process for each edit, on the same code and tests.

Usage: python benchmarks/run.py screening

One case cannot be met, so `metafix run` searches until its budget is spent. Its rate counts the CPU of the
whole run: starting up, judging, tracing, making edits, and edits that loop for ever.
"""

import os
import re
import sys
import tempfile
from pathlib import Path

from measure import METAFIX, cost, typical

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


def main() -> None:
    # Without the plugins that happen to be installed, which would flatter the search.
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    with tempfile.TemporaryDirectory() as folder:
        write_project(root := Path(folder).resolve())
        pytest = typical([sys.executable, "-m", "pytest", "-qx"], root).cpu
        print(f"a pytest for each: {1 / pytest:.1f} edits in a second of CPU")
        for path in ("test_clock.py", "task.yaml"):
            run = cost([METAFIX, "run", path, "--no-model", "--no-learn", "--dry-run", "--json"], root)
            edits = int(re.sub(r"\D", "", run.result["tried"][0]))
            rate = edits / run.cpu
            print(f"{path}: {edits:,} edits, {rate:,.0f} a second, {rate * pytest:,.0f} times as many")


if __name__ == "__main__":
    main()
