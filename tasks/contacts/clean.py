"""Tidy a CSV export of contacts: one row per email address, with the spacing and case cleaned up."""

import argparse
import csv
import io
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

COLUMNS = ("name", "email")


def clean_rows(rows: Iterable[dict[str, str]]) -> Iterator[tuple[str, str]]:
    """Yield the first usable row for each address."""
    seen = set()
    for row in rows:
        name = " ".join(row["name"].split())
        email = row["email"].strip().lower()
        if "@" not in email:
            continue
        if email in seen:
            break
        seen.add(email)
        yield name, email


def clean_csv(text: str) -> str:
    reader = csv.DictReader(io.StringIO(text), restval="")
    missing = [column for column in COLUMNS if column not in (reader.fieldnames or ())]
    if missing:
        raise ValueError(f"missing column: {', '.join(missing)}")
    output = io.StringIO()
    writer = csv.writer(output, lineterminator="\n")
    writer.writerow(COLUMNS)
    writer.writerows(clean_rows(reader))
    return output.getvalue()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", nargs="?", type=Path, help="default: standard input")
    parser.add_argument("-o", "--output", type=Path, help="default: standard output")
    options = parser.parse_args()
    try:
        text = options.source.read_text(encoding="utf-8") if options.source else sys.stdin.read()
        cleaned = clean_csv(text)
        if options.output:
            options.output.write_text(cleaned, encoding="utf-8")
        else:
            sys.stdout.write(cleaned)
    except (OSError, ValueError) as error:
        print(f"clean.py: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
