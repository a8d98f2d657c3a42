"""What a repair with no model costs under unittest, as a ratio to the same repair under pytest.

Usage: python benchmarks/run.py runners
"""

import sys
import tempfile
from pathlib import Path

from measure import METAFIX, typical

SOURCE = """\
def total(prices, discount):
    due = 0
    for price in prices:
        due += price
    return due + discount
"""
CASES = [([10, 5], 3, 12), ([25], 5, 20), ([40, 40, 10], 15, 75), ([4], 0, 4), ([], 0, 0)]


def main() -> None:
    tests = "import unittest\nfrom shop import total\n\nclass Totals(unittest.TestCase):\n"
    for number, (prices, discount, due) in enumerate(CASES):
        tests += f"    def test_{number}(self):\n"
        tests += f"        self.assertEqual(total({prices}, {discount}), {due})\n"
    cpu = {}
    with tempfile.TemporaryDirectory() as root:
        for name, text in {"pyproject.toml": "", "shop.py": SOURCE, "test_shop.py": tests}.items():
            Path(root, name).write_text(text)
        for runner in ("pytest", "unittest"):
            flags = ["--no-model", "--no-learn", "--dry-run", "--json", "--python", sys.executable]
            run = typical([METAFIX, "run", *flags, "--", "python", "-m", runner], Path(root), times=3)
            assert "+    return due - discount" in run.result["diff"]
            cpu[runner] = run.cpu
            print(f"{runner}: {run.result['status']}, {run.cpu:.1f} s of CPU")
    print(f"unittest costs {cpu['unittest'] / cpu['pytest']:.2f} times as much")


if __name__ == "__main__":
    main()
