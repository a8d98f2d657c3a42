"""Which tasks this machine takes, and which of them may run side by side."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from metafix.api import Repairer
from metafix.errors import SetupError
from metafix.task.discover import Request
from metafix.task.task import Task


@dataclass(eq=False)
class Job:
    request: Request
    task: Task | None = None
    files: frozenset[Path] = frozenset()  # the real paths of what it may edit

    def read_ahead(self, repairer: Repairer) -> None:
        with suppress(Exception):  # raised again, and reported, when the task has its turn
            self.task = repairer.load(self.request)
            self.files = frozenset(path.resolve() for path in self.task.edit)


def in_shard(requests: Sequence[Request], shard: str) -> list[Request]:
    """Dealt like cards in the order of their names, which are the same in every checkout."""
    match = re.fullmatch(r"([0-9]{1,6})/([0-9]{1,6})", shard.strip())
    index, count = map(int, match.groups()) if match else (0, 0)
    if not 1 <= index <= count:
        raise SetupError(f"--shard must be I/N with I from 1 to N, such as 2/4, not '{shard}'")
    return sorted(requests, key=lambda request: request.label)[index - 1 :: count]


def ready(waiting: Iterable[Job], running: Iterable[Job]) -> Iterator[Job]:
    """Tasks that may edit one file take turns in their order, so the outcome does not depend on --jobs."""
    claimed = {path for job in running for path in job.files}
    for job in waiting:
        if claimed.isdisjoint(job.files):
            yield job
        claimed |= job.files
