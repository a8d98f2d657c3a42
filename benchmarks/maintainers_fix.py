"""Has a scripted model reply with the maintainers' own fix, and grades what `metafix run` makes of it.

Usage: python benchmarks/run.py maintainers_fix CORPUS.jsonl CORPUS.py [--only ID,ID...] [--reviewer URL]

CORPUS.py has `make`, `fix` and `grade`, which each take a record and a folder. This checks the plumbing
between a right reply and a written patch. There is no review unless a real model is at URL.
"""

import argparse
import ast
import json
import os
import runpy
import subprocess
import tempfile
import time
from collections import Counter
from pathlib import Path

from measure import METAFIX, reviewed
from scripted import ScriptedModel

from metafix.source.definitions import definitions


def changed_definitions(faulty: str, fixed: str) -> str:
    """Whole, with each method under the line of its class."""
    present = {(found.name, found.source(faulty)) for found in definitions(faulty)}
    parts, opened = [], set()
    for found in definitions(fixed):
        if not isinstance(found.node, ast.ClassDef) and (found.name, found.source(fixed)) not in present:
            owners, owner = [], found.owner
            while owner and owner not in opened:
                owners.insert(0, " " * owner.node.col_offset + f"class {owner.short_name}:\n")
                opened.add(owner)
                owner = owner.owner
            parts.append("".join(owners) + found.source(fixed))
    return "\n".join(parts)


def reply_for(corpus: dict, record: dict, folder: Path) -> str:
    """Leaves `folder` faulty."""
    faulty = {path: path.read_bytes() for path in sorted(folder.rglob("*.py"))}
    corpus["fix"](record, folder)
    blocks = []
    for path, data in faulty.items():
        if (fixed := path.read_bytes()) != data:
            blocks.append(
                f"# {path.relative_to(folder)}\n{changed_definitions(data.decode(), fixed.decode())}"
            )
            path.write_bytes(data)
    return "````python\n" + "\n".join(blocks) + "````"


def attempt(corpus: dict, record: dict, reviewer: str | None) -> str:
    with tempfile.TemporaryDirectory() as scratch, ScriptedModel() as model:
        folder = Path(scratch, "project")
        corpus["make"](record, folder)
        reply = reply_for(corpus, record, folder)
        model.says(reviewed(reply, reviewer) if reviewer else reply)
        review = ["--seconds=3600", "--round-seconds=3600"] if reviewer else ["--no-review"]
        own = ("OPENAI_", "METAFIX_", "VIRTUAL_ENV", "CONDA_PREFIX")
        environment = {name: value for name, value in os.environ.items() if not name.startswith(own)}
        started = time.perf_counter()
        run = subprocess.run(
            [METAFIX, "run", *record["tests"], "--no-search", "--no-learn", "--json", *review],
            cwd=folder,
            env=environment | {"OPENAI_BASE_URL": model.url, "METAFIX_MODEL": "scripted"},
            capture_output=True,
            text=True,
        )
        seconds = time.perf_counter() - started
        grade = corpus["grade"](record, folder)
    if result := json.loads(run.stdout or "null"):
        remarks = [
            result["error"] or "",
            *result["objections"][:1],
            *(each["text"] for each in result["doubts"]),
        ]
        said = f"{result['status']}, {result['stop']}, {result['model_calls']} calls {' '.join(remarks)}"
    else:
        said = run.stderr.strip()[-200:]
    print(f"{record['id']:44} {grade:10} {seconds:6.1f} s  {said.strip()}", flush=True)
    return grade


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("records", type=Path)
    parser.add_argument("tools", type=Path)
    parser.add_argument("--only", type=lambda ids: set(ids.split(",")), default=set())
    parser.add_argument("--reviewer")
    options = parser.parse_args()
    records = [json.loads(line) for line in options.records.read_text(encoding="utf-8").splitlines()]
    if unknown := options.only - {record["id"] for record in records}:
        parser.error(f"the corpus has no record {', '.join(sorted(unknown))}")
    corpus = runpy.run_path(str(options.tools))
    grades = Counter(
        attempt(corpus, each, options.reviewer)
        for each in records
        if not options.only or each["id"] in options.only
    )
    counts = ", ".join(f"{grades[grade]} {grade}" for grade in ("correct", "wrong", "unrepaired"))
    print(f"{counts} of {grades.total()}")


if __name__ == "__main__":
    main()
