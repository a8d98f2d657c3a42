"""Compares ways of spending the same number of model calls, with the search off.

Usage: python benchmarks/loops.py CORPUS.jsonl FOLDER [--every 4] [--calls 5]

The model comes from OPENAI_BASE_URL and METAFIX_MODEL. Every arm uses the same seeds, so all start from the
same first reply, and --guess, so that no call goes on a doubt. Finished records are kept in
FOLDER/results.jsonl, and a second start goes on from there.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path
from typing import Any

import corpus

# A small model on a CPU is slow, and rambles on after its code until it is stopped.
SETTINGS = """
[tool.metafix]
model = { max_tokens = 400, extra_body = { stop = ["\\n```\\n\\n"] } }
round-seconds = 900
case-seconds = 1
"""


def arms(calls: int) -> dict[str, list[list[str]]]:
    """The flags of each run; an arm stops at its first run that succeeds."""
    budget = ["--calls", str(calls), "--rounds", str(calls), "--seed", "0"]
    return {
        "retry": [["--rounds", "1", "--dry-run", "--seed", str(seed)] for seed in range(calls)],
        "plain": [[*budget, "--depth", "1", "--patience", str(calls)]],
        "full": [budget],
    }


def attempt(record: corpus.Record, folder: Path, runs: list[list[str]]) -> dict[str, Any]:
    corpus.make(record, folder)
    (folder / "pyproject.toml").write_text(SETTINGS)
    metafix = [sys.executable, "-m", "metafix"]
    results = []
    for flags in runs:
        command = [*metafix, "run", "task.yaml", "--json", "--no-search", "--no-learn", "--guess", *flags]
        results.append(json.loads(subprocess.run(command, cwd=folder, capture_output=True).stdout))
        if results[-1]["status"] == "error":
            sys.exit(results[-1]["error"])
        if results[-1]["status"] == "repaired":
            put_on_disk = [*metafix, "rollback", "last", str(results[-1]["best_version"])]
            subprocess.run(put_on_disk, cwd=folder, capture_output=True, check=True)
            break
    spent = {key: sum(result[key] for result in results) for key in ("model_calls", "tokens")}
    return {"grade": corpus.grade(record, folder), **spent}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--every", type=int, default=4, help="take every Nth record, from the first")
    parser.add_argument("--calls", type=int, default=5)
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    log = options.folder / "results.jsonl"
    log.touch()
    for record in corpus.read(options.corpus)[:: options.every]:
        if record["id"] not in {row["id"] for row in corpus.read(log)}:
            row = {"id": record["id"]}
            for arm, runs in arms(options.calls).items():
                # The arms' first calls are the same call, so one that succeeds need not be made again.
                is_settled = "retry" in row and row["retry"]["model_calls"] == 1
                row[arm] = (
                    row["retry"] if is_settled else attempt(record, options.folder / arm / record["id"], runs)
                )
            with log.open("a") as file:
                print(json.dumps(row), file=file)
    rows = corpus.read(log)
    print(f"{len(rows)} records, at most {options.calls} calls each")
    for arm in arms(options.calls):
        grades = [row[arm]["grade"] for row in rows]
        calls, tokens = (sum(row[arm][key] for row in rows) for key in ("model_calls", "tokens"))
        tally = f"{grades.count('correct')} correct, {grades.count('wrong')} wrong"
        print(f"{arm:<6} {tally}, {calls} calls, {tokens:,} tokens")


if __name__ == "__main__":
    main()
