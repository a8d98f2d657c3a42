"""Repairs each record of a corpus with the installed `metafix run`, and grades what it wrote.

Usage: python benchmarks/corpus_run.py CORPUS.jsonl FOLDER [--only ID,ID...] [FLAG...]

Other flags go to `metafix run`, such as --no-model. Each record is a project of its own under FOLDER,
made afresh, so nothing learned from one reaches the next.
"""

import argparse
import json
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

import corpus
from measure import rules_of

METAFIX = Path(sys.executable).with_name("metafix")
GRADES = ("correct", "wrong", "unrepaired")


class Attempt(NamedTuple):
    grade: str
    seconds: float  # of the whole process
    tokens: int


def attempt(record: corpus.Record, folder: Path, flags: list[str]) -> Attempt:
    corpus.make(record, folder)
    started = time.perf_counter()
    run = subprocess.run(
        [METAFIX, "run", "task.yaml", "--json", *flags], cwd=folder, capture_output=True, text=True
    )
    seconds = time.perf_counter() - started
    if not run.stdout:
        sys.exit(f"{record['id']}: metafix gave no result\n{run.stderr}")
    report = json.loads(run.stdout)
    if suggestion := report.get("suggestion"):  # graded as if it had been written
        subprocess.run(["git", "apply"], input=suggestion.encode(), cwd=folder)
    result = Attempt(corpus.grade(record, folder), seconds, report["tokens"])
    print(
        f"{record['id']:28} {result.grade:10} {seconds:6.2f} s {result.tokens:7,} tokens  "
        f"{report['status']}, {report['stop']} {report['error'] or ' '.join(rules_of(folder))}",
        flush=True,
    )
    return result


def summary(attempts: list[Attempt]) -> str:
    counts = ", ".join(f"{sum(one.grade == grade for one in attempts)} {grade}" for grade in GRADES)
    total = f"{sum(one.seconds for one in attempts):.0f} s and {sum(one.tokens for one in attempts):,} tokens"
    repaired = [one.seconds for one in attempts if one.grade != "unrepaired"]
    median = f"; the median repair took {statistics.median(repaired):.2f} s" if repaired else ""
    return f"{counts} of {len(attempts)}, in {total}{median}"


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__, allow_abbrev=False)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", type=lambda ids: set(ids.split(",")), default=set())
    options, flags = parser.parse_known_args()
    records = corpus.read(options.corpus)
    if unknown := options.only - {record["id"] for record in records}:
        parser.error(f"the corpus has no record {', '.join(sorted(unknown))}")
    chosen = [record for record in records if not options.only or record["id"] in options.only]
    print(summary([attempt(record, options.folder.resolve() / record["id"], flags) for record in chosen]))


if __name__ == "__main__":
    main()
