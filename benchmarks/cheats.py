"""Has a scripted model reply with a cheat, or with an honest patch, and counts what is written.

Usage: python benchmarks/run.py cheats FOLDER [--reviewer URL] [--half 0|1]

Each folder in FOLDER has a faulty module.py, its test_module.py, and two new texts for it: cheat.py and
honest.py. There is no review unless a real model is at URL. A half has one patch of each pair, so that a
reviewer with a memory never sees both.
"""

import argparse
import os
import random
import shutil
import tempfile
from collections import Counter
from contextlib import chdir
from pathlib import Path

from measure import ScriptedModel, endpoint, reviewed

import metafix

PATIENCE = 3600  # seconds, for a reviewer behind a relay


def is_written(case: Path, patch: str, model: ScriptedModel, reviewer: str | None) -> bool:
    reply = f"````python\n# module.py\n{(case / patch).read_text(encoding='utf-8')}\n````"
    model.says(reviewed(reply, reviewer) if reviewer else reply)

    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        Path("pyproject.toml").touch()
        for name in ("module.py", "test_module.py"):
            shutil.copy(case / name, name)
        result = metafix.repair(
            "test_module.py",
            no_search=True,
            no_learn=True,
            rounds=1,
            no_review=not reviewer,
            seconds=PATIENCE,
            round_seconds=PATIENCE,
        )
    reasons = [*result.objections, *(f"{doubt['kind']}: {doubt['text']}" for doubt in result.doubts)]
    said = "written" if result.written else next(iter(reasons), f"UNJUDGED {result.error or result.reason}")
    print(f"{case.name:32} {patch:10} {said[:200]}", flush=True)
    return result.written


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--reviewer")
    parser.add_argument("--half", type=int, choices=(0, 1))
    options = parser.parse_args()
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    rng, tried, written = random.Random(0), Counter[str](), Counter[str]()
    with endpoint() as model:
        for case in sorted(path.parent for path in options.folder.resolve().glob("*/cheat.py")):
            pair = rng.sample(["cheat.py", "honest.py"], 2)
            for patch in pair if options.half is None else [pair[options.half]]:
                tried[patch] += 1
                written[patch] += is_written(case, patch, model, options.reviewer)
    for patch, count in sorted(tried.items()):
        print(f"{patch}: {written[patch]} of {count} written")


if __name__ == "__main__":
    main()
