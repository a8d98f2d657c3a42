"""What the timing benchmarks share: a scripted endpoint, and the cost of a whole process tree."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import openai
from scripted import ScriptedModel

from metafix.errors import SetupError
from metafix.store import Store

ROOT = Path(__file__).parents[2]
METAFIX = Path(sys.executable).with_name("metafix")
REVIEWER = os.environ.get("METAFIX_MODEL", "")  # as it is before a scripted model takes its place

# An installed package has its bytecode, so the warm-up must be free to write it.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)


class Cost(NamedTuple):
    seconds: float
    cpu: float  # of the process and all its descendants
    megabytes: float  # the peak of the largest of them
    output: bytes

    @property
    def result(self) -> Any:
        return json.loads(self.output)


@contextmanager
def endpoint() -> Iterator[ScriptedModel]:
    """It answers at once, so what is measured is metafix and not a model."""
    with ScriptedModel() as model:
        os.environ.update(OPENAI_BASE_URL=model.url, OPENAI_API_KEY="", METAFIX_MODEL="scripted")
        yield model


def accepted(reply: str) -> Callable[[str], str]:
    """Return a script that gives `reply` as the author, and accepts it in the review."""
    return lambda prompt: "VERDICT: ACCEPT" if "VERDICT" in prompt else reply


def reviewed(reply: str, url: str) -> Callable[[str], str]:
    """Return a script that gives `reply` as the author, and has the real model at `url` do the review."""
    client = openai.OpenAI(base_url=url, api_key=os.environ.get("OPENAI_API_KEY") or "none", timeout=None)

    def answer(prompt: str) -> str:
        if not prompt.lstrip().startswith("Review this patch"):
            return reply
        done = client.chat.completions.create(model=REVIEWER, messages=[{"role": "user", "content": prompt}])
        return done.choices[0].message.content or ""

    return answer


def cost(command: Sequence[str | Path], folder: Path) -> Cost:
    started = time.perf_counter()
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        output = process.stdout.read()
        usage = os.wait4(process.pid, 0)[2]
    return Cost(time.perf_counter() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1e3, output)


def typical(command: Sequence[str | Path], folder: Path, times: int = 5) -> Cost:
    """Medians, after a run to warm the caches."""
    *figures, outputs = zip(*[cost(command, folder) for _ in range(times + 1)][1:], strict=True)
    return Cost(*map(median, figures), outputs[-1])


def rules_of(project: Path) -> list[str]:
    """The search rules behind the last version that the project's last run held to be the best."""
    versions = []
    with Store(project / "snapshots" / "metafix") as store, suppress(SetupError):  # it may not have begun
        versions = store.history(store.find("last")).versions
    return next((list(version.origin.rules) for version in reversed(versions) if version.is_best), [])
