"""Measures one repair in projects that are large in one way each, against one plain run of pytest.

Usage: python benchmarks/run.py large_projects [--only NAME,NAME...] [--no-model] [--metafix COMMAND]

Each project has one wrong operator. With the search off, a scripted model replies at once with the fix; with
--no-model, the search must find it. Both programs find the bytecode up to date, and pytest loads no plugins.
"""

import argparse
import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from measure import METAFIX, cost, endpoint
from scripted import code

FEE = """\
def fee_{n}(weight, express=False):
    base = {n} + 4
    if weight >= 50:
        base += weight // 10
    return base * 2 if express else base
"""
LEDGER = """\
import csv


def totals(path):
    by_account = {}
    with open(path, newline="") as file:
        for row in csv.DictReader(file):
            account = row["account"].strip()
            by_account.setdefault(account, 0)
            by_account[account] += int(row["cents"])
    return by_account
"""
ROWS = 1_000_000  # of 50 bytes


class Project(NamedTuple):
    files: dict[str, Iterable[str]]  # as they should be; a large one in parts
    faulty: str  # which of them has the bug
    right: str
    wrong: str


def fee_tests(n: int, weights: range) -> str:
    exec(FEE.format(n=n), names := {})
    calls = (f"fee_{n}({weight}, {weight % 3 == 0})" for weight in weights)
    tests = (f"def test_{i}():\n    assert {call} == {eval(call, names)}\n" for i, call in enumerate(calls))
    return "\n\n".join([f"from shop import fee_{n}\n", *tests])


def zones(count: int, weights: range, helpers: int = 0) -> dict[str, str]:
    """Return a package that imports all its modules, with a file of tests for each."""
    files = {"shop/__init__.py": "".join(f"from .zone_{n} import fee_{n}\n" for n in range(count))}
    for n in range(count):
        others = (FEE.format(n=n).replace("fee_", f"rate_{other}_") for other in range(helpers))
        files[f"shop/zone_{n}.py"] = "\n\n".join([FEE.format(n=n), *others])
        files[f"tests/test_zone_{n}.py"] = fee_tests(n, weights)
    return files


def many_modules() -> Project:
    """1,000 modules, with three tests each."""
    return Project(zones(1000, range(49, 52), helpers=10), "shop/zone_7.py", ">=", ">")


def many_tests() -> Project:
    """10,000 quick tests."""
    return Project(zones(100, range(100)), "shop/zone_7.py", ">=", ">")


def many_failures() -> Project:
    """500 tests that fail for one reason, among 550."""
    return Project(zones(1, range(550)), "shop/zone_0.py", "+=", "-=")


def payments(count: int) -> Iterator[str]:
    """Yield the rows one by one, since a child's peak memory is never less than its parent's."""
    yield "id,account,cents,note\n"
    yield from (f"{n:08},account {n % 2},{n % 100:02},{'a payment':27}\n" for n in range(count))


def large_input(has_small_test: bool = False) -> Project:
    """The one failing test reads 50 MB."""
    test = "def test_{name}():\n    assert list(totals('tests/{name}.csv').values()) == [{0}, {1}]\n"
    tests = ["from shop.ledger import totals\n"]
    files = {"shop/__init__.py": "", "shop/ledger.py": LEDGER, "tests/year.csv": payments(ROWS)}
    tests.append(test.format(49 * ROWS // 2, 50 * ROWS // 2, name="year"))
    if has_small_test:
        files["tests/day.csv"] = payments(100)
        tests.append(test.format(49 * 50, 50 * 50, name="day"))
    return Project(files | {"tests/test_ledger.py": "\n\n".join(tests)}, "shop/ledger.py", "+=", "-=")


def large_and_small() -> Project:
    """The same, and a small test fails too."""
    return large_input(has_small_test=True)


PROJECTS: dict[str, Callable[[], Project]] = {
    make.__name__: make for make in (many_modules, many_tests, many_failures, large_input, large_and_small)
}


def write(project: Project, folder: Path) -> str:
    """Write the project with its bug, and return the fix as a model would."""
    fixed = project.files[project.faulty]
    files = project.files | {project.faulty: fixed.replace(project.right, project.wrong, 1)}
    for name, text in {**files, "pyproject.toml": ""}.items():
        (folder / name).parent.mkdir(exist_ok=True)
        with (folder / name).open("w") as file:
            file.writelines([text] if isinstance(text, str) else text)
    return code(f"# {project.faulty}\n{fixed}")


def measure(name: str, options: argparse.Namespace) -> str:
    pytest = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider"]
    command = [options.metafix, "run", "--dry-run", "--json", "--no-learn"]
    command.append("--no-model" if options.no_model else "--no-search")
    asked = []

    def reply(prompt: str) -> str:
        asked.append(time.perf_counter())
        return "VERDICT: ACCEPT" if "VERDICT" in prompt else fix

    with tempfile.TemporaryDirectory() as root, endpoint() as model:
        fix = write(PROJECTS[name](), folder := Path(root))
        model.says(reply)
        cost([*pytest, "--collect-only"], folder)
        plain, started = cost(pytest, folder), time.perf_counter()
        run = cost(command, folder)
    line = (
        f"{name:16} {run.cpu:5.1f} s of CPU = {run.cpu / plain.cpu:4.1f} x {plain.cpu:3.1f} s; "
        f"{run.megabytes:.0f} MB against {plain.megabytes:.0f}; {run.result['status']}, {run.result['stop']}"
    )
    return f"{line}; asked after {asked[0] - started:.1f} s, pytest {plain.seconds:.1f} s" if asked else line


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--only", type=lambda names: names.split(","), default=list(PROJECTS))
    parser.add_argument("--no-model", action="store_true")
    parser.add_argument("--metafix", default=METAFIX)
    options = parser.parse_args()
    if unknown := set(options.only) - PROJECTS.keys():
        parser.error(f"there is no project {', '.join(sorted(unknown))}; choose from {', '.join(PROJECTS)}")
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    for name in options.only:
        print(measure(name, options), flush=True)


if __name__ == "__main__":
    main()
