"""How often what metafix writes with no model is wrong, and how many right patches it holds back.

Usage: python benchmarks/doubts.py planted SEED COUNT [FLAG=VALUE...]
       python benchmarks/doubts.py corpus CORPUS.jsonl [CORPUS.py]

CORPUS.py, for records that are whole projects, has `make` and `grade`. Each project is run once: a suggestion
is graded as what --guess would have written. With RESULTS=FILE, a line for each is kept there, and an
interrupted benchmark goes on from it.
"""

import gc
import json
import os
import runpy
import statistics
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import chdir
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import corpus
import faults

import metafix
from metafix.evidence.doubts.doubter import Doubter
from metafix.store.store import Store


class Bug(NamedTuple):
    name: str
    make: Callable[[Path], object]
    grade: Callable[[Path], str]  # wrong, right, or exact if it is the original again
    tests: str = "task.yaml"


def planted(seed: str, count: str) -> Iterator[Bug]:
    def make(fault: faults.Fault, folder: Path) -> None:
        folder.mkdir()
        files = {"pyproject.toml": "", "subject.py": fault.faulty, "task.yaml": json.dumps(fault.task())}
        for name, text in files.items():
            (folder / name).write_text(text, encoding="utf-8")

    def grade(fault: faults.Fault, folder: Path) -> str:
        text = (folder / "subject.py").read_text(encoding="utf-8")
        return "exact" if fault.is_undone_by(text) else "right" if fault.is_mended_by(text) else "wrong"

    for number, fault in enumerate(islice(faults.planted(int(seed)), int(count))):
        yield Bug(f"{number} {fault.function} {fault.how}", partial(make, fault), partial(grade, fault))


def from_corpus(records: str, tools: str = "") -> Iterator[Bug]:
    own = runpy.run_path(tools) if tools else vars(corpus)

    def grade(record: corpus.Record, folder: Path) -> str:
        return "right" if own["grade"](record, folder) == "correct" else "wrong"

    for record in corpus.read(Path(records)):
        yield Bug(
            record["id"], partial(own["make"], record), partial(grade, record), *record.get("tests", ())
        )


def attempt(bug: Bug, folder: Path, flags: dict[str, str]) -> dict[str, Any]:
    def graded(number: int | None) -> str:
        with Store(folder / "snapshots/metafix") as store:
            version = store.history(result.run).version(number)
        for path, data in version.after.items():
            (folder / path).write_bytes(data)
        grade = bug.grade(folder)
        for path, data in version.before.items():
            (folder / path).write_bytes(data)
        return grade

    bug.make(folder)
    SPENT.clear()
    with chdir(folder):
        result = metafix.repair(bug.tests, no_model=True, no_learn=True, dry_run=True, **flags)
    written = graded(result.best_version) if result.diff else ""
    return {
        "name": bug.name,
        "status": result.status,
        "written": written,
        "guessed": graded(result.suggestion_version) if result.suggestion else written,
        "seconds": result.seconds,
        "doubting": round(sum(SPENT), 3),
        "doubts": result.doubts,
        "patch": result.suggestion or result.diff,
        "error": result.error,
    }


SPENT: list[float] = []


def timed(method: Callable[..., Any]) -> Callable[..., Any]:
    def wrapper(*arguments: Any) -> Any:
        started = time.perf_counter()
        result = method(*arguments)
        SPENT.append(time.perf_counter() - started)
        return result

    return wrapper


def summary(rows: list[dict[str, Any]]) -> Iterator[str]:
    found = sum(bool({"right", "exact"} & {row["written"], row["guessed"]}) for row in rows)
    yield f"{len(rows)} bugs; a right patch was found for {found}"
    for label, key in (("default", "written"), ("--guess", "guessed")):
        grades = Counter(row[key] for row in rows)
        right, wrong = grades["right"] + grades["exact"], grades["wrong"]
        yield (
            f"{label}: {wrong} of {right + wrong} written are wrong ({wrong / max(right + wrong, 1):.1%}); "
            f"{right} of {found} right ones are written ({right / max(found, 1):.1%}); "
            f"{grades['exact']} restore the original"
        )
    if repairs := [row for row in rows if row["status"] == "repaired"]:
        doubting, whole = (statistics.median(row[key] for row in repairs) for key in ("doubting", "seconds"))
        yield f"the median repair took {whole:.2f} s, and the median time on doubts was {doubting:.2f} s"


def main(source: str, *arguments: str) -> None:
    gc.set_threshold(50_000)  # as the command does
    Doubter.examined = timed(Doubter.examined)
    flags = dict(each.split("=") for each in arguments if "=" in each)
    bugs = {"planted": planted, "corpus": from_corpus}[source](*(a for a in arguments if "=" not in a))
    with open(os.environ.get("RESULTS", os.devnull), "a+", encoding="utf-8") as kept:
        kept.seek(0)
        rows = {row["name"]: row for row in map(json.loads, kept)}
        for bug in (bug for bug in bugs if bug.name not in rows):
            with tempfile.TemporaryDirectory() as scratch:
                rows[bug.name] = row = attempt(bug, Path(scratch, "project").resolve(), flags)
            print(json.dumps(row), file=kept, flush=True)
            grade = row["guessed"]
            kinds = " ".join(doubt["kind"] for doubt in row["doubts"])
            print(f"{bug.name:44} {row['status']:10} {grade:5} {row['seconds']:5.1f} s  {kinds}", flush=True)
    print(*summary(list(rows.values())), sep="\n")


if __name__ == "__main__":
    main(*sys.argv[1:]) if sys.argv[2:] else sys.exit(__doc__)
