"""Work that goes on while its caller waits for something else."""

import ast
import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from functools import partial
from itertools import islice
from typing import TypeVar

Item = TypeVar("Item")
Value = TypeVar("Value")


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def in_background(work: Callable[[], Value]) -> Future[Value]:
    """Start `work` on a daemon thread. With an executor's, Ctrl-C would wait for a model or a worker."""
    future: Future[Value] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


def as_finished(
    work: Callable[[Item], Value], items: Iterable[Item], jobs: int
) -> Iterator[tuple[Item, Value]]:
    """Yield each item with its value, working on `jobs` at a time. An item is taken when there is room."""
    waiting, running = iter(items), dict[Future[Value], Item]()
    while True:
        for item in islice(waiting, jobs - len(running)):
            running[in_background(partial(work, item))] = item
        if not running:
            return
        for future in wait(running, return_when=FIRST_COMPLETED).done:
            yield running.pop(future), future.result()


def _one_at_a_time(function: Callable[..., Value]) -> Callable[..., Value]:
    lock = threading.RLock()

    def locked(*arguments: object, **options: object) -> Value:
        with lock:
            return function(*arguments, **options)

    return locked


# In these releases, two threads that parse at once can end in a SystemError (CPython's gh-106905).
if sys.version_info < (3, 11, 8) or (3, 12) <= sys.version_info < (3, 12, 2):
    ast.parse = _one_at_a_time(ast.parse)
