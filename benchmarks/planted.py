"""Plants one-token faults in real libraries and repairs each with `metafix run tests/ --no-model`.

Usage: python benchmarks/planted.py FOLDER [LIBRARY...]

FOLDER keeps the source distributions and an environment for each. The faults were written down before any
was tried, and a miss stays in the list. The allowance is 20 plain runs of the suite or 30 s, if that is more.
"""

import json
import shutil
import subprocess
import sys
import tarfile
import time
from collections import Counter
from pathlib import Path
from typing import NamedTuple

METAFIX = Path(sys.executable).with_name("metafix")


class Fault(NamedTuple):
    file: str
    sound: str
    planted: str


FAULTS = {
    "parse==1.20.2": [
        Fault("parse.py", 'am == "AM" and H == 12', 'am == "AM" and H == 11'),
        Fault("parse.py", 'if sign == "-":', 'if sign != "-":'),
        Fault("parse.py", "m.span(n + 1)) for i, n", "m.span(n - 1)) for i, n"),
    ],
    "semver==3.0.4": [
        Fault("src/semver/version.py", "if value < 0:", "if value <= 0:"),
        Fault("src/semver/version.py", "self._patch + 1)", "self._patch + 2)"),
        Fault("src/semver/version.py", "other.major) and (self[:4]", "other.major) or (self[:4]"),
    ],
    "humanize==4.12.3": [
        Fault("src/humanize/number.py", "if value < power:", "if value <= power:"),
        Fault("src/humanize/number.py", "in (11, 12, 13)", "in (11, 12, 14)"),
        Fault("src/humanize/time.py", "minutes = delta.seconds // 60", "minutes = delta.seconds % 60"),
    ],
}


def install(pin: str, folder: Path) -> tuple[Path, Path]:
    """The unpacked source, and the interpreter in which it is installed as editable."""
    name, version = pin.split("==")
    tree, python = folder / f"{name}-{version}", folder / f"{name}-env" / "bin" / "python"
    if not tree.exists():
        subprocess.run([sys.executable, "-m", "venv", python.parent.parent], check=True)
        pip = [python, "-m", "pip", "--quiet", "--disable-pip-version-check"]
        subprocess.run([*pip, "download", "--no-deps", "--no-binary", name, "-d", folder, pin], check=True)
        with tarfile.open(f"{tree}.tar.gz") as archive:
            archive.extractall(folder, filter="data")
        subprocess.run([*pip, "install", "pytest", "pytest-cov", "freezegun", "-e", tree], check=True)
    return tree, python


def timed(command: list[str | Path], tree: Path) -> tuple[subprocess.CompletedProcess[str], float]:
    started = time.monotonic()
    return subprocess.run(command, cwd=tree, capture_output=True, text=True), time.monotonic() - started


def contents(tree: Path) -> dict[Path, bytes]:
    files = (path for path in tree.rglob("*") if path.is_file())
    return {path: path.read_bytes() for path in files if not path.is_relative_to(tree / "snapshots/metafix")}


def attempt(fault: Fault, tree: Path, python: Path) -> str:
    path, pytest = tree / fault.file, [python, "-B", "-m", "pytest", "-q", "tests/"]
    sound = path.read_bytes()
    assert sound.count(fault.sound.encode()) == 1, fault
    plain, plain_seconds = timed(pytest, tree)
    assert plain.returncode == 0, plain.stdout
    before = contents(tree)
    try:
        path.write_bytes(sound.replace(fault.sound.encode(), fault.planted.encode()))
        run, seconds = timed([METAFIX, "run", "tests/", "--no-model", "--json", "--python", python], tree)
        after = contents(tree)
        changed = {file for file in before | after if before.get(file) != after.get(file)}
        report = json.loads(run.stdout or "{}")
        if report.get("status") != "repaired":
            outcome = report.get("status", "error")
        elif changed - {path} or timed(pytest, tree)[0].returncode:
            outcome = "wrong"
        else:
            outcome = "another fix" if changed else "restored"
    finally:
        for file, data in before.items():
            if file.read_bytes() != data:
                file.write_bytes(data)
        shutil.rmtree(tree / "snapshots", ignore_errors=True)
    outcome += ", late" * (seconds > max(30, 20 * plain_seconds))
    print(
        f"{tree.name:16} {fault.planted:32} {outcome:18} "
        f"{seconds:5.1f} s = {seconds / plain_seconds:4.1f} x {plain_seconds:.1f} s",
        flush=True,
    )
    if not outcome.startswith("restored"):
        print(report.get("diff") or run.stderr[-600:])
    return outcome


def main(folder: str, *libraries: str) -> None:
    Path(folder).mkdir(parents=True, exist_ok=True)
    tally: Counter[str] = Counter()
    for pin, faults in FAULTS.items():
        if not libraries or pin.partition("==")[0] in libraries:
            tree, python = install(pin, Path(folder).resolve())
            tally.update(attempt(fault, tree, python) for fault in faults)
    print("; ".join(f"{count} {outcome}" for outcome, count in tally.most_common()))


if __name__ == "__main__":
    main(*sys.argv[1:]) if sys.argv[1:] else sys.exit(__doc__)
