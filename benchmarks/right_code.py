"""Measures, with no model, how often the first prompt shows the definitions that the maintainers changed.

Usage: python benchmarks/run.py right_code CORPUS.jsonl CORPUS.py FOLDER [--only ID,ID...] [--metafix PROGRAM]

FOLDER keeps the projects. For the releases, run `real_bugs` on it first, which leaves each fix there.
"""

import argparse
import ast
import json
import re
import runpy
import subprocess
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from measure import METAFIX

from metafix.ask.reply import patch_in
from metafix.source.definitions import Definition, definitions

STANDINGS = ["whole", "named", "absent"]


def fixed_texts(corpus: dict, record: dict, folder: Path) -> dict[str, str]:
    if "graft" in record:
        fixed = corpus["release"](record["package"], record["fixed"])
        paths = {entry.partition("::")[0] for entry in record["graft"]}
        return {path: (fixed / path).read_text(encoding="utf-8") for path in sorted(paths)}
    diff = Path(f"{folder}.diff").read_text(encoding="utf-8")
    texts = {p: (folder / p).read_text(encoding="utf-8") for p in re.findall(r"(?m)^--- a/(.+)", diff)}
    return dict(patch_in(f"````diff\n{diff}````", texts, []))


def changed(before: str, after: str) -> Iterator[Definition]:
    """Yield the functions and assignments that the fix changes or removes. It may also add some."""
    kept = {(each.name, ast.dump(each.node)) for each in definitions(after)}
    for each in definitions(before):
        is_code = each.name and not isinstance(each.node, ast.ClassDef)
        if is_code and (each.name, ast.dump(each.node)) not in kept:
            yield each


def standings(prompt: str, folder: Path, fixed: dict[str, str]) -> Iterator[str]:
    """Yield whether each definition is shown whole, is named on a line with its file, or is absent."""
    for path, after in fixed.items():
        before = (folder / path).read_text(encoding="utf-8")
        for found in changed(before, after):
            is_named = re.search(rf"{re.escape(path)}: .*\b{re.escape(found.short_name)}\b", prompt)
            yield "whole" if found.source(before).strip() in prompt else "named" if is_named else "absent"


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("records", type=Path)
    parser.add_argument("tools", type=Path)
    parser.add_argument("folder", type=lambda name: Path(name).absolute())
    parser.add_argument("--only", type=lambda ids: set(ids.split(",")), default=set())
    parser.add_argument("--metafix", default=METAFIX)
    options = parser.parse_args()
    corpus, sizes = runpy.run_path(str(options.tools)), []
    every, worst = Counter[str](), Counter[str]()
    for record in map(json.loads, options.records.read_text(encoding="utf-8").splitlines()):
        if options.only and record["id"] not in options.only:
            continue
        if not (folder := options.folder / record["id"]).exists():
            corpus["make"](record, folder)
        fixed = fixed_texts(corpus, record, folder)
        command = [options.metafix, "check", *record.get("tests", ()), "--prompt", "--no-learn"]
        prompt = subprocess.run(command, cwd=folder, capture_output=True, text=True).stdout
        found = list(standings(prompt, folder, fixed))
        every.update(found)
        worst[max(found, key=STANDINGS.index, default="only adding code")] += 1
        sizes.append(len(prompt))
        print(f"{record['id']:48} {len(prompt):6} characters  {' '.join(found)}", flush=True)
    for title, counts in (("Definitions", every), ("Fixes, by their worst", worst)):
        print(f"{title}: {', '.join(f'{count} {standing}' for standing, count in counts.most_common())}")
    print(f"The median prompt has {median(sizes):,.0f} characters.")


if __name__ == "__main__":
    main()
