"""Measures the CPU of whole runs on real bugs, against one plain run of pytest.

Usage: python benchmarks/run.py real_bugs RELEASES.jsonl RELEASES.py FOLDER [--only ID,ID...] [--no-model]

A scripted model replies at once with a right patch: the fewest hunks of the next release that make the suite
pass. With --no-model, what is measured is mostly how soon the search gives up. FOLDER keeps the projects and
the patches for later runs. Both programs find the project's bytecode up to date.
"""

import argparse
import json
import runpy
import tempfile
from pathlib import Path
from statistics import median

from measure import METAFIX, Cost, accepted, cost, endpoint

from metafix.ddmin import ddmin
from metafix.source.diff import Hunk, file_hunks, patched, unified

STARTING_SECONDS = 1  # of CPU, which are left out of each ratio


def right_patch(corpus: dict, record: dict) -> bytes:
    old, new = (corpus["release"](record["package"], record[side]) for side in ("old", "new"))
    paths = [str(p) for p in corpus["source_files"](record, old) if p.suffix == ".py" and (new / p).exists()]
    before = {path: (old / path).read_text(encoding="utf-8") for path in paths}
    hunks = {path: list(file_hunks(path, before[path], (new / path).read_text("utf-8"))) for path in paths}
    changed = [path for path in paths if hunks[path]]

    def texts(chosen: list[Hunk]) -> dict[str, bytes]:
        return {p: patched(before[p], [h for h in chosen if h.path == p]).encode() for p in changed}

    def hunks_of(files: list[str]) -> list[Hunk]:
        return [hunk for path in files for hunk in hunks[path]]

    with tempfile.TemporaryDirectory() as scratch:
        corpus["write_project"](record, folder := Path(scratch, "project"), "seen")
        tests = list(record["targets"])
        # Bytecode goes by a file's time and size otherwise, which two trials may share.
        corpus["succeeds"](folder, "-m", "compileall", "--invalidation-mode=checked-hash", *changed)

        def passes(chosen: list[Hunk]) -> bool:
            for path, data in texts(chosen).items():
                (folder / path).write_bytes(data)
            return corpus["succeeds"](folder, "-m", "pytest", "-x", "--assert=plain", "--tb=no", *tests)

        while True:
            least = ddmin(hunks_of(ddmin(changed, lambda files: passes(hunks_of(files)))), passes)
            if not passes(least):
                raise SystemExit(f"{record['id']}: no hunks of the next release pass its tests")
            if not (broken := corpus["run_tests"](folder)["failed"]):
                return unified(texts([]), texts(least))
            tests += broken


def measured(corpus: dict, record: dict, options: argparse.Namespace) -> tuple[Cost, Cost]:
    """Return the costs of pytest and of metafix."""
    folder, patch = options.folder / record["id"], options.folder / f"{record['id']}.diff"
    pytest = [corpus["interpreter"](folder), "-m", "pytest", "-q", "-p", "no:cacheprovider"]
    if not folder.exists():
        corpus["make"](record, folder)
        cost(pytest, folder)
    if not options.no_model and not patch.exists():
        patch.write_bytes(right_patch(corpus, record))
    with endpoint() as model, tempfile.TemporaryDirectory() as store:
        command = [options.metafix, "run", "--dry-run", "--json", "--snapshots", store]
        if options.no_model:
            command.append("--no-model")
        else:
            model.says(accepted(f"````diff\n{patch.read_text(encoding='utf-8')}````"))
        return cost(pytest, folder), cost(command, folder)


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("records", type=Path)
    parser.add_argument("tools", type=Path)
    parser.add_argument("folder", type=lambda name: Path(name).absolute())
    parser.add_argument("--only", type=lambda ids: set(ids.split(",")), default=set())
    parser.add_argument("--no-model", action="store_true")
    parser.add_argument("--metafix", default=METAFIX)
    options = parser.parse_args()
    records = [json.loads(line) for line in options.records.read_text(encoding="utf-8").splitlines()]
    if unknown := options.only - {record["id"] for record in records}:
        parser.error(f"the corpus has no record {', '.join(sorted(unknown))}")
    corpus, seconds, ratios = runpy.run_path(str(options.tools)), [], []
    for record in (each for each in records if not options.only or each["id"] in options.only):
        plain, run = measured(corpus, record, options)
        seconds.append(run.cpu)
        ratios.append((run.cpu - STARTING_SECONDS) / plain.cpu)
        print(
            f"{record['id']:46} {run.cpu:5.1f} s = {STARTING_SECONDS} + "
            f"{ratios[-1]:4.1f} x {plain.cpu:4.1f} s  "
            f"{run.result['status']}, {run.result['model_calls']} calls, {run.result['edits_tried']} edits",
            flush=True,
        )
    print(f"median {median(seconds):.1f} s and {median(ratios):.1f} runs; at most {max(ratios):.1f} runs")


if __name__ == "__main__":
    main()
