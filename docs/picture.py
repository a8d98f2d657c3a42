"""Records a real run on examples/orders as run.svg, the README's picture."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from rich.console import Console
from rich.text import Text

DOCS = Path(__file__).parent
COLUMNS = 122


def run_in_a_copy() -> str:
    settings = ("OPENAI_", "AZURE_OPENAI_", "METAFIX_", "NO_COLOR")
    environment = {name: value for name, value in os.environ.items() if not name.startswith(settings)}
    environment |= {"TERM": "xterm", "COLUMNS": str(COLUMNS)}
    test = re.findall(r"```python\n(.*?)```", (DOCS / "walkthrough.md").read_text(encoding="utf-8"), re.S)[0]
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(DOCS.parent / "examples/orders", folder, dirs_exist_ok=True)
        Path(folder, "tests/test_november.py").write_text(test, encoding="utf-8")
        screen, terminal = os.openpty()  # into a pipe, a patch goes without colour
        command = [sys.executable, "-m", "metafix", "run"]
        subprocess.run(command, cwd=folder, env=environment, stdout=terminal, check=True)
        return os.read(screen, 4096).decode().replace("\r\n", "\n")


if __name__ == "__main__":
    console = Console(record=True, width=COLUMNS)
    console.print(Text.assemble(("$ ", "dim"), ("metafix run", "bold")))
    console.print(Text.from_ansi(run_in_a_copy().rstrip()))
    svg = console.export_svg(title="", unique_id="run")
    svg = re.sub(r"@font-face \{.*?\}", "", svg, flags=re.S)  # it would fetch a font
    (DOCS / "run.svg").write_text(svg, encoding="utf-8")
