"""How time, memory and the prompt grow with the cases, the module and the store.

Usage: python benchmarks/run.py scale

Each process has 1 GB of address space and 120 s of CPU. The model is scripted, and right at once.
"""

import json
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from measure import METAFIX, Cost, accepted, endpoint, typical
from scripted import ScriptedModel, code

CAPPED = ["prlimit", "--as=1000000000", "--cpu=120", METAFIX]
RUN = [*CAPPED, "run", "task.yaml", "--json", "--dry-run"]
BROKEN = "def metres(text):\n    return int(text.removesuffix('m'))\n"
FIXED = (
    "def metres(text):\n    if text.endswith('km'):\n        return int(text[:-2]) * 1000\n"
    "    return int(text.removesuffix('m'))\n"
)


def make(folder: Path, cases: int, lines: int) -> Path:
    filler = "".join(
        f"def step_{n}(value):\n    value += {n}\n    return value\n\n\n" for n in range(lines // 5)
    )
    rows = [
        {"input": f"{n}km", "expected": n * 1000} if n % 2 else {"input": f"{n}m", "expected": n}
        for n in range(cases)
    ]
    folder.mkdir()
    (folder / "pyproject.toml").touch()
    (folder / "lengths.py").write_text(filler + BROKEN)
    (folder / "task.yaml").write_text(json.dumps({"target": "lengths.py::metres", "cases": rows}))
    return folder


def report(title: str, run: Cost, more: str = "") -> None:
    print(f"{title:<24}{run.seconds:6.2f} s{run.megabytes:5.0f} MB{more}", flush=True)


def repair(title: str, folder: Path, model: ScriptedModel) -> None:
    run = typical([*RUN, "--no-learn"], folder, times=3)
    assert run.result["status"] == "repaired", run.result
    # The last prompt is the review's.
    report(title, run, f"{len(model.prompts[-2]):7,} prompt characters")


def fill_store(folder: Path, runs: int) -> None:
    """With copies of its first run."""
    with closing(sqlite3.connect(folder / "snapshots/metafix/metafix.sqlite")) as store, store:
        [(first, count)] = store.execute("SELECT (SELECT id FROM runs), count(*) FROM runs")
        for table, key in [("runs", "id"), ("versions", "run"), ("files", "run")]:
            columns = [row[1] for row in store.execute(f"PRAGMA table_info({table})")]
            copied = ", ".join(f"iif(typeof({c}) = 'text', replace({c}, :old, :new), {c})" for c in columns)
            store.executemany(
                f"INSERT INTO {table} SELECT {copied} FROM {table} WHERE {key} = :old",
                ({"old": first, "new": f"{number:08x}"} for number in range(count, runs)),
            )


def main() -> None:
    with tempfile.TemporaryDirectory() as root, endpoint() as model:
        model.says(accepted(code(FIXED)))
        for cases in (10, 100, 1000, 10_000):
            repair(f"{cases:,} cases", make(Path(root, f"cases{cases}"), cases, 0), model)
        for lines in (500, 5000):
            repair(f"{lines:,} lines", make(Path(root, f"lines{lines}"), 10, lines), model)
        folder = Path(root, "cases10")
        for runs in (10, 1000, 10_000):
            fill_store(folder, runs)
            report(f"log, {runs:,} runs", typical([*CAPPED, "log"], folder))
            report(f"run, {runs:,} runs", typical(RUN, folder, times=3))


if __name__ == "__main__":
    main()
