"""Read an application's log into records."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

LEVELS = ("DEBUG", "INFO", "WARNING", "ERROR")
HEADER = re.compile(r"(\d{4}-\d\d-\d\d \d\d:\d\d:\d\d) (DEBUG|INFO|WARNING|ERROR) +(.*)")


@dataclass(frozen=True)
class Record:
    time: datetime
    level: str
    message: str


def read_records(text: str, min_level: str = "DEBUG") -> Iterator[Record]:
    """Yield the records at or above the level, in the order they were written."""
    threshold = LEVELS.index(min_level)
    for line in text.splitlines():
        match = HEADER.fullmatch(line)
        if match is None:
            continue
        stamp, level, message = match.groups()
        if LEVELS.index(level) >= threshold:
            yield Record(datetime.fromisoformat(stamp), level, message)
