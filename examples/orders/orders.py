"""Sums a supplier's monthly export by day. Usage: python orders.py EXPORT.csv"""

import csv
import sys
from collections import Counter
from datetime import datetime

DATE_FORMATS = ("%Y-%m-%d", "%Y/%m/%d")


def parse_date(text):
    for date_format in DATE_FORMATS:
        try:
            return datetime.strptime(text, date_format).date()
        except ValueError:
            continue
    raise ValueError(f"unknown date: {text}")


def units_by_day(path):
    units = Counter()
    with open(path, newline="", encoding="utf-8") as file:
        for row in csv.DictReader(file):
            units[parse_date(row["date"]).isoformat()] += int(row["units"])
    return dict(units)


if __name__ == "__main__":
    for day, units in units_by_day(sys.argv[1]).items():
        print(day, units)
