"""Work that goes on while its caller waits for something else."""

import ast
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

Value = TypeVar("Value")


def in_background(work: Callable[[], Value]) -> Future[Value]:
    """On a daemon thread, unlike an executor's, so that Ctrl-C never waits for a model or a worker."""
    future: Future[Value] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


def _one_at_a_time(function: Callable[..., Value]) -> Callable[..., Value]:
    lock = threading.RLock()

    def locked(*arguments: object, **options: object) -> Value:
        with lock:
            return function(*arguments, **options)

    return locked


# In these releases, two threads that parse at once can end in a SystemError (CPython's gh-106905).
if sys.version_info < (3, 11, 8) or (3, 12) <= sys.version_info < (3, 12, 2):
    ast.parse = _one_at_a_time(ast.parse)
