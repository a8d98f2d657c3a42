"""Runs one benchmark, or lists them all.

Usage: python benchmarks/run.py [NAME [ARGUMENT...]]
"""

import ast
import runpy
import sys
from pathlib import Path

FOLDER = Path(__file__).resolve().parent
BENCHMARKS = {path.stem: path for path in sorted(FOLDER.glob("*.py")) if path.stem != "run"}


def main() -> None:
    name = sys.argv.pop(1) if sys.argv[1:] else ""
    if name not in BENCHMARKS:
        print(__doc__)
        for each, path in BENCHMARKS.items():
            description = ast.get_docstring(ast.parse(path.read_bytes())) or ""
            print(f"  {each:16}{description.splitlines()[0]}")
        sys.exit(2 if name else 0)
    # The scripted model is shared with the tests.
    sys.path[:1] = [str(FOLDER / "support"), str(FOLDER.parent / "tests/support")]
    runpy.run_path(str(BENCHMARKS[name]), run_name="__main__")


if __name__ == "__main__":
    main()
