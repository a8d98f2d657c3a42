"""What metafix itself costs: a one-round repair, the growth of prompts, judging, and start-up.

Usage: python benchmarks/run.py overhead
"""

import contextlib
import shutil
import sys
import tempfile
import timeit
from pathlib import Path
from statistics import median

from measure import METAFIX, ROOT, accepted, cost, endpoint, typical
from scripted import code

from metafix.api import Repairer
from metafix.judge.judge import Judge

RUN = [METAFIX, "run", "task.yaml", "--json", "--dry-run"]
FIXED = (ROOT / "tests" / "fixtures" / "dates_fixed.py.txt").read_text(encoding="utf-8")


def one_round(folder: Path) -> None:
    with endpoint() as model:
        model.says(accepted(code(FIXED)))
        # With learning on, every run after the first could be repaired with no call at all.
        run = typical([*RUN, "--no-learn"], folder)
    assert run.result["status"] == "repaired"
    print(
        f"one round: {run.result['model_calls']} calls, {len(model.prompts[0]):,} prompt characters, "
        f"{run.cpu:.2f} s of CPU, {run.megabytes:.0f} MB"
    )


def prompt_growth(folder: Path) -> None:
    """Every reply is a new patch that does not help, so that there is most to report."""
    original = (folder / "dates.py").read_text(encoding="utf-8")
    last = original.rindex("    raise ")
    with endpoint() as model:
        model.says(
            *(code(f"{original[:last]}    text = text[:{99 + n}]\n{original[last:]}") for n in range(8))
        )
        cost([*RUN, "--no-search", "--no-learn", "--patience", "8", "--candidates", "1"], folder)
    sizes = list(map(len, model.prompts))
    print(f"prompts: round 8 is {sizes[7] / sizes[0]:.2f} times as long as round 1")


def judging(folder: Path) -> None:
    with contextlib.chdir(folder):
        repairer = Repairer({})
        with Judge(repairer.load(*repairer.requests(["task.yaml"]))) as judge:
            candidates = ({"dates.py": f"{FIXED}\nSERIAL = {number}\n"} for number in range(50))
            seconds = median(timeit.repeat(lambda: judge.verdict(next(candidates)), number=1, repeat=50))
            calls = [outcome.given for outcome in judge.original.outcomes]
    tests = "".join(f"def test_{number}():\n    {call}\n" for number, call in enumerate(calls))
    (folder / "test_dates.py").write_text(f"from dates import *\n{tests}", encoding="utf-8")
    bare = ["env", "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1", sys.executable, "-m", "pytest", "-q", "--tb=no"]
    pytest = typical(bare, folder).seconds
    print(
        f"judging {len(calls)} cases: {seconds * 1e3:.1f} ms, {pytest / seconds:.0f} times as fast as pytest"
    )


def start_up(folder: Path) -> None:
    sdk = typical([sys.executable, "-c", "import openai"], folder).cpu
    for argument in ("--help", "log"):
        cpu = typical([METAFIX, argument], folder).cpu
        print(f"metafix {argument}: {cpu:.2f} s of CPU, {cpu / sdk:.2f} of `import openai`")


def main() -> None:
    with tempfile.TemporaryDirectory() as root:
        folder = Path(shutil.copytree(ROOT / "tasks" / "dates", Path(root, "dates")))
        (folder / "pyproject.toml").touch()
        for measurement in (one_round, prompt_growth, judging, start_up):
            measurement(folder)


if __name__ == "__main__":
    main()
