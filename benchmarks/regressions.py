"""Repairs real bugs of whole libraries from their own tests, with no model, and has each patch graded.

Usage: python benchmarks/regressions.py TOOL.py CORPUS.jsonl FOLDER [ID...]

TOOL.py comes with the corpus. `TOOL.py make|grade CORPUS FOLDER ID` writes a record's project as a git
repository, or prints its grade. A suggestion is graded as if it had been written.
"""

import subprocess
import sys
from collections import Counter
from pathlib import Path
from statistics import median

import corpus
from measure import METAFIX, cost, rules_of


def main(tool: str, records: str, folder: str, *only: str) -> None:
    tally, repairs = Counter[str](), []
    for record in corpus.read(Path(records)):
        if only and record["id"] not in only:
            continue
        project, where = Path(folder, record["id"]), [records, folder, record["id"]]
        if not project.exists():
            subprocess.run([sys.executable, tool, "make", *where], check=True, capture_output=True)
        subprocess.run(["git", "checkout", "-q", "."], cwd=project, check=True)
        run = cost([METAFIX, "run", *record["tests"], "--no-model", "--no-learn", "--json"], project)
        report, grade = run.result, "unrepaired"
        if suggestion := report.get("suggestion"):
            subprocess.run(["git", "checkout", "-q", "."], cwd=project, check=True)
            subprocess.run(["git", "apply"], input=suggestion.encode(), cwd=project, check=True)
        if suggestion or report["written"]:
            grade = subprocess.check_output([sys.executable, tool, "grade", *where], text=True).split()[-1]
        repairs += [run] * (grade == "correct")
        tally[grade := grade + ", suggested" * bool(suggestion)] += 1
        print(
            f"{record['id']:38}{grade:22}{run.seconds:6.1f} s{run.cpu:6.1f} s of CPU  "
            f"{report['stop']}; {', '.join(report['tried'])}; {' '.join(rules_of(project))}",
            flush=True,
        )
    print("; ".join(f"{count} {grade}" for grade, count in sorted(tally.items())))
    if repairs:
        seconds, cpu = median(run.seconds for run in repairs), median(run.cpu for run in repairs)
        print(f"the median correct repair took {seconds:.1f} s, and {cpu:.1f} s of CPU")


if __name__ == "__main__":
    main(*sys.argv[1:]) if sys.argv[3:] else sys.exit(__doc__)
