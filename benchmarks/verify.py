"""How often `metafix verify` passes maintainers' own bug fixes, and what it costs in plain runs of the suite.

    python benchmarks/run.py verify SKIP COUNT CLONE...

Each CLONE is a scratch clone of a library, with a .venv in which its tests run. Commits are checked out.
A fix is no merge, says "fix" in its subject, and changes both Python code and a Python test. After the newest
SKIP of each clone, it takes COUNT at which pytest can collect the suite.
"""

import re
import subprocess
import sys
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from statistics import median

from measure import METAFIX, Cost, cost

from metafix.project import is_test_or_setup


def git(clone: Path, *arguments: str) -> str:
    return subprocess.check_output(["git", *arguments], cwd=clone, text=True, errors="replace")


def fixes(clone: Path) -> Iterator[str]:
    for line in git(clone, "log", "--no-merges", "--format=%h %s", "origin/HEAD").splitlines():
        commit, _, subject = line.partition(" ")
        if re.search(r"\bfix", subject, re.IGNORECASE):
            names = git(clone, "show", "--name-only", "--format=", commit, "--", "*.py").splitlines()
            if {is_test_or_setup(clone / name, clone) for name in names} == {True, False}:
                yield commit


def plain_runs(clone: Path, skip: int) -> Iterator[tuple[str, Cost]]:
    """Check out each fix in turn, and yield it with the cost of pytest there, once its bytecode is cached."""
    pytest = [clone / ".venv/bin/python", "-m", "pytest"]
    for commit in islice(fixes(clone), skip, None):
        git(clone, "checkout", "--quiet", "--force", commit)
        if subprocess.run([*pytest, "--collect-only"], cwd=clone, capture_output=True).returncode == 0:
            yield commit, cost(pytest, clone)


def main() -> None:
    passes, ratios = [], []
    for clone in (Path(name).resolve() for name in sys.argv[3:]):
        for commit, plain in islice(plain_runs(clone, int(sys.argv[1])), int(sys.argv[2])):
            run = cost([METAFIX, "verify", "--base", "HEAD~", "--no-model", "--json"], clone)
            passes.append(run.result["exit_code"] == 0)
            ratios.append(run.cpu / plain.cpu)
            why = run.result["error"] or {
                test["kind"] for test in run.result["compared"] if test["is_against"]
            }
            why = why or [*run.result["objections"], *run.result["doubts"]]
            print(f"{clone.name} {commit} {run.result['status']} {run.cpu:.1f} s / {plain.cpu:.1f} s: {why}")
    if not passes:
        sys.exit("there is no such fix at which pytest can collect the suite")
    print(f"{sum(passes)} of {len(passes)} pass, at a median of {median(ratios):.1f} plain runs")


if __name__ == "__main__":
    main()
