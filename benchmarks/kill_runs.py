"""Kills a repair with SIGKILL at random moments, and checks source, store, `--resume` and workers.

Usage: python benchmarks/run.py kill_runs [KILLS]
"""

import random
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import kills
from measure import endpoint


def main(count: int = 200) -> None:
    moments, reached = random.Random(0), Counter[str]()
    with endpoint() as model, tempfile.TemporaryDirectory() as root:
        model.says(kills.reply)
        started = time.monotonic()
        kills.start(Path(root, "whole")).communicate()
        seconds = time.monotonic() - started
        for number in range(count):
            process, shown = kills.start(folder := Path(root, str(number))), ""
            # Most of a run's time goes on imports, so half of the kills are aimed at its busy end.
            while number % 2 and "version 1," not in shown:
                shown += next(process.stderr)
            time.sleep(moments.uniform(0, seconds / 8 if number % 2 else seconds))
            reached[kills.kill_and_check(process, folder, shown)] += 1
    print(f"{count} kills, nothing lost:", ", ".join(f"{n} {stage}" for stage, n in sorted(reached.items())))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
