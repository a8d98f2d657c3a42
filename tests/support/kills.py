"""Kills a two-file repair at a chosen moment, and checks what is left. The benchmark does it 200 times."""

import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path

from scripted import code

from metafix.store import Store

ORIGINAL = {
    "shop/units.py": "SCALE = 10\n",
    "shop/prices.py": "from shop.units import SCALE\n\n\ndef cents(text):\n    return int(text) * SCALE\n",
}
ACCEPTED = {
    "shop/units.py": "SCALE = 100\n",
    "shop/prices.py": ORIGINAL["shop/prices.py"].replace("int(text)", 'int(text.lstrip("$"))'),
}
TASK = """\
target: shop/prices.py::cents
cases: [{input: "0", expected: 0}, {input: "2", expected: 200}, {input: $3, expected: 300}]
"""
RUN = [sys.executable, "-m", "metafix", "run", "task.yaml", "--json", "--no-search", "--depth", "1"]


def reply(prompt):
    """Half of the repair, and then the other half."""
    if "SCALE = 100" not in prompt:
        return code("SCALE = 100")
    return code('def cents(text):\n    return int(text.lstrip("$")) * SCALE')


def start(folder):
    for name, text in {**ORIGINAL, "shop/__init__.py": "", "task.yaml": TASK, "pyproject.toml": ""}.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    environment = os.environ | {"TZ": mark(folder)}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(RUN, cwd=folder, env=environment, text=True, **pipes)


def mark(folder):
    """A value for a variable that every worker inherits, by which this run's processes can be told."""
    return f":{folder}/UTC"


def survivors(folder):
    def is_marked(environ):
        try:
            return mark(folder).encode() in environ.read_bytes()
        except OSError:
            return False

    return list(filter(is_marked, Path("/proc").glob("[0-9]*/environ")))


def on_disk(folder):
    return {name: (folder / name).read_bytes().decode() for name in ORIGINAL}


def kill_and_check(process, folder, shown=""):
    """Says how far the run had got. `shown` is what has already been read of its progress."""
    process.kill()
    shown += process.communicate()[1]
    for _ in range(600):
        if not survivors(folder):
            break
        time.sleep(0.05)
    assert not survivors(folder)
    left = on_disk(folder)
    assert all(left[name] in (ORIGINAL[name], ACCEPTED[name]) for name in left)

    with Store(folder / "snapshots" / "metafix") as store:
        run = store.last()
        stored = {str(version.number) for version in store.history(run).versions} if run else set()
    assert set(re.findall(r"version (\d+), by", shown)) <= stored

    again = subprocess.run(RUN + ["--resume", "last"] * bool(run), cwd=folder, capture_output=True, text=True)
    assert again.returncode == 0, again.stderr
    assert run in (None, json.loads(again.stdout)["run"]) and on_disk(folder) == ACCEPTED
    return "written" if left != ORIGINAL else f"{len(stored)} versions stored" if run else "not started"
