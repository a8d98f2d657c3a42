"""Which tasks this machine takes, and which of them may run side by side."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from metafix.api import Repairer
from metafix.task.discover import Request
from metafix.task.options import share_of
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
    return sorted(requests, key=lambda request: request.label)[share_of(shard)]


def ready(waiting: Iterable[Job], running: Iterable[Job]) -> Iterator[Job]:
    """Tasks that may edit one file take turns in their order, so the outcome does not depend on --jobs."""
    claimed = {path for job in running for path in job.files}
    for job in waiting:
        if claimed.isdisjoint(job.files):
            yield job
        claimed |= job.files
