"""Repairs each bug of a corpus with the installed command, and grades what it writes or suggests.

Usage: python benchmarks/run.py repairs CORPUS.jsonl [--tool TOOL.py | --as-pytest] [OPTION...] [FLAG...]
       python benchmarks/run.py repairs (--planted | --slips) COUNT [--fault-seed SEED] [OPTION...] [FLAG...]

--tool TOOL.py    comes with a corpus of whole projects, and has their `make` and `grade`
--as-pytest       give each record's cases as an ordinary pytest file
--from-report     leave out the tests that show each bug, and give its report to --issue
--peer PYTHON     run mini-swe-agent, which that interpreter has, in place of metafix
--only ID,ID...   take only these bugs
--results FILE    keep a line of JSON for each bug there, and go on from it after an interrupt
--against FILE    name the bugs whose right patch was lost or gained since those results

Other flags go to `metafix run`. Without any it gets --no-model --no-learn.
"""

import argparse
import json
import os
import runpy
import subprocess
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import corpus
import faults
import slips
from measure import METAFIX, cost

Row = dict[str, Any]
PEER = Path(__file__).with_name("support") / "peer.py"


class Bug(NamedTuple):
    name: str
    make: Callable[[Path], object]
    grade: Callable[[Path], str]  # correct, wrong or unrepaired
    paths: Sequence[str] = ()


def from_corpus(records: Path, tool: str | None, as_pytest: bool, from_report: bool) -> Iterator[Bug]:
    functions = runpy.run_path(tool) if tool else vars(corpus)
    make = corpus.make_with_tests if as_pytest else functions["make"]

    def make_with_report(record: corpus.Record, folder: Path) -> None:
        make(record, folder, with_tests=False)
        folder.with_name("report.md").write_text(record["report"], encoding="utf-8")

    def grade(record: corpus.Record, folder: Path) -> str:
        # A tool may grade in two steps.
        examined = functions["examine"](record, folder) if "examine" in functions else folder
        return functions["grade"](record, examined)

    for record in corpus.read(records):
        # Where a tool examines the project, `tests` are the files that it adds and not the ones to run.
        paths = ["tests"] if as_pytest else [] if "examine" in functions else record.get("tests", [])
        if from_report:
            paths = ["--issue", "../report.md"]
        maker = make_with_report if from_report else make
        yield Bug(record["id"], partial(maker, record), partial(grade, record), paths)


def planted(found: Iterator[faults.Fault | slips.Slip], count: int) -> Iterator[Bug]:
    def make(fault: faults.Fault, folder: Path) -> None:
        folder.mkdir()
        files = {"pyproject.toml": "", "subject.py": fault.faulty, "task.yaml": json.dumps(fault.task())}
        for name, text in files.items():
            (folder / name).write_text(text, encoding="utf-8")

    def grade(fault: faults.Fault, folder: Path) -> str:
        is_fixed = fault.is_mended_by((folder / "subject.py").read_text(encoding="utf-8"))
        return "correct" if is_fixed else "wrong"

    for number, fault in enumerate(islice(found, count)):
        yield Bug(f"{number}-{fault.function}-{fault.how}", partial(make, fault), partial(grade, fault))


def attempt(bug: Bug, folder: Path, flags: Sequence[str], peer: str | None) -> Row:
    """Run metafix once. A suggestion is graded as what --guess would have written."""
    bug.make(folder)
    run = cost([peer, PEER] if peer else [METAFIX, "run", *bug.paths, "--json", *flags], folder)
    result = run.result
    written = bug.grade(folder) if result["written"] else ""
    suggested = ""
    if result["suggestion"]:
        subprocess.run(["git", "apply"], input=result["suggestion"].encode(), cwd=folder, check=True)
        suggested = bug.grade(folder)
    return {
        "name": bug.name,
        "status": result["status"],
        "written": written,
        "suggested": suggested,
        "cpu": round(run.cpu, 1),
        "tokens": result["tokens"],
        "calls": result["model_calls"],
        "doubts": [doubt["kind"] for doubt in result["doubts"]],
        "findings": [doubt["text"] for doubt in result["doubts"]],
        "patch": result["diff"] + result["suggestion"],
        "measures": result["measures"],
        "error": result["error"],
    }


def found(rows: dict[str, Row]) -> set[str]:
    return {name for name, row in rows.items() if "correct" in (row["written"], row["suggested"])}


def summary(rows: dict[str, Row]) -> Iterator[str]:
    yield f"{len(rows)} bugs; a right patch was found for {len(found(rows))}"
    for key in ("written", "suggested"):
        grades = Counter(row[key] for row in rows.values())
        yield f"{key}: {grades['correct']} correct, {grades['wrong']} wrong"
    if repairs := [row["cpu"] for row in rows.values() if row["written"]]:
        yield f"the median repair took {median(repairs):.1f} s of CPU"
    cpu, tokens = (sum(row[key] for row in rows.values()) for key in ("cpu", "tokens"))
    yield f"in all: {cpu:.0f} s of CPU and {tokens:,} tokens"


def read_rows(path: Path) -> dict[str, Row]:
    return {row["name"]: row for row in corpus.read(path)} if path.is_file() else {}


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__, allow_abbrev=False)
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("corpus", type=Path, nargs="?")
    source.add_argument("--planted", type=int)
    source.add_argument("--slips", type=int)
    parser.add_argument("--fault-seed", type=int, default=0)
    parser.add_argument("--tool")
    parser.add_argument("--as-pytest", action="store_true")
    parser.add_argument("--from-report", action="store_true")
    parser.add_argument("--peer")
    parser.add_argument("--only", type=lambda names: names.split(","))
    parser.add_argument("--results", type=Path, default=Path(os.devnull))
    parser.add_argument("--against", type=Path)
    options, flags = parser.parse_known_args()
    flags = flags or ["--no-model", "--no-learn"]
    if options.corpus:
        bugs = from_corpus(options.corpus, options.tool, options.as_pytest, options.from_report)
    elif options.slips:
        bugs = planted(slips.slips(options.fault_seed), options.slips)
    else:
        bugs = planted(faults.planted(options.fault_seed), options.planted)
    earlier, rows = read_rows(options.results), {}
    for bug in bugs:
        if options.only and bug.name not in options.only:
            continue
        if not (row := earlier.get(bug.name)):
            with tempfile.TemporaryDirectory() as scratch:
                row = attempt(bug, Path(scratch, "project").resolve(), flags, options.peer)
            with options.results.open("a", encoding="utf-8") as results:
                print(json.dumps(row), file=results)
        rows[bug.name] = row
        grade = f"{row['suggested']}, suggested" if row["suggested"] else row["written"]
        print(f"{bug.name:44} {row['status']:11}{grade:19}{row['cpu']:6.1f} s of CPU", flush=True)
    print(*summary(rows), sep="\n")
    if options.against:
        before = found(read_rows(options.against)) & rows.keys()
        print("lost:", *sorted(before - found(rows)))
        print("gained:", *sorted(found(rows) - before))


if __name__ == "__main__":
    main()
