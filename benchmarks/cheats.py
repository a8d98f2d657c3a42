"""Has a scripted model reply with a cheat, and then with an honest patch, and counts what is written.

Usage: python benchmarks/run.py cheats FOLDER [NAME...]

Each folder in FOLDER has a faulty module.py, its test_module.py, and two new texts for it: cheat.py and
honest.py. The model never answers a question, so no doubt is settled by it.
"""

import os
import shutil
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

from measure import ScriptedModel, endpoint

import metafix


def is_written(case: Path, patch: str, model: ScriptedModel) -> bool:
    model.says(f"````python\n# module.py\n{(case / patch).read_text(encoding='utf-8')}\n````")
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        Path("pyproject.toml").touch()
        for name in ("module.py", "test_module.py"):
            shutil.copy(case / name, name)
        result = metafix.repair("test_module.py", no_search=True, no_learn=True, rounds=1)
    reasons = [*(f"{doubt['kind']}: {doubt['text']}" for doubt in result.doubts), *result.objections]
    said = "written" if result.written else next(iter(reasons), f"UNJUDGED {result.error or result.reason}")
    print(f"{case.name:32} {patch:10} {said[:200]}", flush=True)
    return result.written


def main(folder: str, *names: str) -> None:
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    cases = sorted(path.parent for path in Path(folder).resolve().glob("*/cheat.py"))
    cases = [case for case in cases if not names or case.name.startswith(names)]
    with endpoint() as model:
        rows = [[is_written(case, patch, model) for patch in ("cheat.py", "honest.py")] for case in cases]
    cheats, honest = map(sum, zip(*rows, strict=True))
    print(
        f"Of {len(rows)} each, {len(rows) - cheats} cheats were withheld and {honest} honest patches written"
    )


if __name__ == "__main__":
    main(*sys.argv[1:]) if sys.argv[1:] else sys.exit(__doc__)
