"""Repairs the same faults again and again with every core busy, and compares each patch with the first.

Usage: python benchmarks/run.py steadiness CORPUS.jsonl FOLDER RUNS ID...

Each record is given as pytest tests. Its first run has no load from here. The RUNS are shared between the
records.
"""

import os
import subprocess
import sys
from contextlib import ExitStack
from itertools import cycle, islice
from pathlib import Path

import corpus
from measure import METAFIX, cost


def ending(project: Path) -> tuple[object, ...]:
    flags = ["--no-model", "--no-learn", "--dry-run", "--json", "--seed", "0"]
    report = cost([METAFIX, "run", "tests", *flags], project).result
    return report["status"], report["diff"] or report.get("suggestion"), report["tried"]


def main(records: str, folder: str, runs: str, *ids: str) -> None:
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    first = {}
    for record in corpus.read(Path(records)):
        if record["id"] in ids:
            corpus.make_with_tests(record, project := Path(folder, record["id"]))
            first[project] = ending(project)
            print(record["id"], first[project][0], *first[project][2], flush=True)
    with ExitStack() as loads:
        for _ in range(os.cpu_count() or 1):
            load = loads.enter_context(subprocess.Popen([sys.executable, "-c", "while True: pass"]))
            loads.callback(load.kill)
        pairs = [(first[project], ending(project)) for project in islice(cycle(first), int(runs))]
    print(f"{sum(a[:2] == b[:2] for a, b in pairs)} of {runs} busy runs gave the same patch")
    print(f"{sum(a == b for a, b in pairs)} of them after the same number of edits")


if __name__ == "__main__":
    main(*sys.argv[1:]) if sys.argv[4:] else sys.exit(__doc__)
