"""What repairing one bug in a large pytest suite costs, against one plain run of that suite.

Usage: python benchmarks/run.py large_suite [TESTS...]

The project has a module and a file of plain test functions for each hundred tests. It is measured without
bytecode, as in a fresh checkout, and then with it. The project's pytest loads no plugins.
"""

import os
import sys
import tempfile
from pathlib import Path

from measure import METAFIX, cost

MODULE = """\
def fee_{n}(weight, express=False):
    base = {n} + 4
    if weight >= 50:
        base += weight // 10
    return base * 2 if express else base
"""
TEST = "def test_{weight}():\n    assert fee_{n}({weight}, {express}) == {fee}\n\n\n"


def make(folder: Path, tests: int) -> None:
    for name in ("shop", "tests"):
        (folder / name).mkdir(parents=True)
    (folder / "pyproject.toml").write_text('[tool.pytest.ini_options]\npythonpath = ["."]\n')
    (folder / "shop" / "__init__.py").touch()
    for n in range(tests // 100):
        source, names = MODULE.format(n=n), {}
        exec(source, names)
        rows = [{"weight": weight, "express": weight % 3 == 0} for weight in range(100)]
        cases = "".join(TEST.format(n=n, fee=names[f"fee_{n}"](**row), **row) for row in rows)
        (folder / "shop" / f"zone_{n}.py").write_text(source.replace(">=", ">") if n == 7 else source)
        (folder / "tests" / f"test_zone_{n}.py").write_text(f"from shop.zone_{n} import fee_{n}\n\n\n{cases}")


def main(*sizes: str) -> None:
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    pytest = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider"]
    for tests in map(int, sizes or (2000, 10_000)):
        with tempfile.TemporaryDirectory() as root:
            make(folder := Path(root), tests)
            for state in ("without bytecode", "with bytecode"):
                run = cost(
                    [METAFIX, "run", "tests", "--no-model", "--no-learn", "--dry-run", "--json"], folder
                )
                plain = cost(pytest, folder)
                assert "+    if weight >= 50:" in (run.result["diff"] or run.result["suggestion"]), run.result
                print(
                    f"{tests:6,} tests, {state:16} {run.cpu:5.1f} s of CPU = {run.cpu / plain.cpu:.2f} x "
                    f"{plain.cpu:.1f} s; {run.megabytes:.0f} MB against {plain.megabytes:.0f}",
                    flush=True,
                )


if __name__ == "__main__":
    main(*sys.argv[1:])
