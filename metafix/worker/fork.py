"""The process in which a job runs: its limits, its timer, and its pipe to the supervisor."""

from __future__ import annotations

import datetime
import os
import resource
import signal
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from json import dumps
from time import CLOCK_MONOTONIC, CLOCK_PROCESS_CPUTIME_ID, clock_gettime  # freezegun leaves these running
from typing import Any, TypeVar

from .containment import Containment, ContainmentRules
from .failures import describe, editable_frames
from .messages import ItemResult, Need, PytestJob, RunFault, Survey, WantedTest, WorkerJob
from .needs import Watcher, refusals
from .project import Project, prepare_children
from .tracing import Tracer

LARGEST_FILE = 1 << 30
FLOOD = 8_000_000
FLOODED = RunFault("crash", f"printed more than {FLOOD // 1_000_000} MB")
OUTPUT_KEPT = 400
OUT_OF_MEMORY = RunFault("memory", "ran out of memory")
BUSY_SHARE = 0.1  # of a core: more than code that polls, and less than a loop gets on a crowded machine
Value = TypeVar("Value")


class TimeLimitHit(BaseException):
    """Raised inside code that has run too long. Its argument, if it has one, is the RunFault."""


class Fork:
    """What a runner works with. It sends `ready`, then one result for each item, in order."""

    def __init__(
        self, job: WorkerJob[Any], project: Project, rules: ContainmentRules | None, pipe: int
    ) -> None:
        self.project, self._how = project, job.how
        self._pipe, self._owner = open(pipe, "wb"), os.getpid()  # noqa: SIM115 - lives as long as the fork
        _set_limits(job.how.memory)
        self._clock_reads: set[Need] = set()
        if job.how.days_ago:
            _put_clock_back(job.how.days_ago, self._clock_reads)
        self.tracer = Tracer(project, job.how) if job.how.trace else None
        self._watcher = Watcher(project) if job.how.watch else None
        fallback_path = project.fallback_path() if isinstance(job, PytestJob) or job.uses_pytest else []
        startup = prepare_children(project, self.tracer.log if self.tracer else "", fallback_path, rules)
        if rules:  # after the watcher's hook, which must see what this one refuses
            with project.out_of_sight():
                Containment(rules, startup)
        self._output = tempfile.TemporaryFile()  # noqa: SIM115 - likewise
        os.dup2(self._output.fileno(), 1)
        os.dup2(self._output.fileno(), 2)
        project.take_precedence()

    def load(self, action: Callable[[], Value]) -> ItemResult[Value]:
        """Import or collect something, under the time limit for starting."""
        result = self._timed(action, self._how.start_seconds, self._how.start_seconds)
        result.on_import = True
        return result

    def run(self, action: Callable[[], Value]) -> ItemResult[Value]:
        """Run one item under the job's conditions."""

        def traced() -> Value:
            with self.tracer.tracing() if self.tracer else nullcontext():
                return action()

        result = self._timed(traced, self._how.seconds, self._how.busy_seconds or self._how.seconds)
        result.needs += self._needs()
        result.trace = self.tracer.report(bool(result.fault)) if self.tracer else None
        return result

    def failure(self, error: BaseException) -> ItemResult[Any]:
        result: ItemResult[Any] = ItemResult(frames=editable_frames(error, self.project.names))
        if isinstance(error, (TimeLimitHit, MemoryError)):
            result.fault = error.args[0] if isinstance(error, TimeLimitHit) else OUT_OF_MEMORY
        else:
            result.error = describe(error, self.project.names)
            result.needs = list(refusals(error)) if self._watcher else []
            result.read = self.tracer.files_so_far() if self.tracer else []
        return result

    def take_output(self, kept: int = OUTPUT_KEPT) -> tuple[str, bool]:
        """Return the end of what was printed since last time, and whether it was a flood."""
        for stream in (sys.stdout, sys.stderr):
            with suppress(Exception):
                stream.flush()
        descriptor = self._output.fileno()
        size = os.fstat(descriptor).st_size
        if not size:
            return "", False
        tail = os.pread(descriptor, kept, max(0, size - kept))
        os.ftruncate(descriptor, 0)
        os.lseek(descriptor, 0, os.SEEK_SET)
        return tail.decode(errors="replace"), size > FLOOD

    def new_libraries(self) -> list[str]:
        return self._watcher.new_libraries() if self._watcher else []

    def ready(self, tests: list[WantedTest] | None = None, survey: Survey | None = None) -> None:
        """Say that the items begin. `tests` take their place, if pytest has only now found them."""
        self._write(
            ready=True, tests=tests, survey=survey, needs=self._needs(), libraries=self.new_libraries()
        )

    def send(
        self, result: ItemResult[Any], spoiled: bool = False, libraries: list[str] | None = None
    ) -> None:
        """Report an item. `spoiled` ends this fork, so that the remaining items start from a clean state."""
        self._write(result=result, spoiled=spoiled, libraries=libraries or self.new_libraries())
        if spoiled:
            os._exit(0)

    def fail_all(self, failure: ItemResult[Any]) -> None:
        failure.needs += self._needs()
        self._write(failure=failure, libraries=[])

    def _needs(self) -> list[Need]:
        return self._watcher.take() if self._watcher else list(self._clock_reads)

    def _write(self, **message: object) -> None:
        if os.getpid() != self._owner:  # the candidate forked, and its copy came back here
            os._exit(0)
        self._pipe.write(dumps(message, default=vars).encode() + b"\n")
        self._pipe.flush()

    def _timed(self, action: Callable[[], Value], seconds: float, busy_seconds: float) -> ItemResult[Value]:
        started = clock_gettime(CLOCK_MONOTONIC)
        try:
            with _time_limit(seconds, busy_seconds):
                result = ItemResult(action())
        except BaseException as error:
            result = self.failure(error)
        result.seconds = clock_gettime(CLOCK_MONOTONIC) - started
        return result


def how_it_ended(code: int) -> RunFault:
    if code == -signal.SIGKILL:  # by the launcher, or by the kernel
        return OUT_OF_MEMORY
    if code < 0:
        return RunFault("crash", f"crashed the interpreter ({signal.strsignal(-code)})")
    return RunFault("crash", f"ended the process with exit code {code}")


@contextmanager
def _time_limit(seconds: float, busy_seconds: float) -> Iterator[None]:
    started, used = clock_gettime(CLOCK_MONOTONIC), clock_gettime(CLOCK_PROCESS_CPUTIME_ID)

    def check(*_: object) -> None:
        elapsed = clock_gettime(CLOCK_MONOTONIC) - started
        is_busy = clock_gettime(CLOCK_PROCESS_CPUTIME_ID) - used > BUSY_SHARE * elapsed
        limit = busy_seconds if is_busy else seconds
        if elapsed >= limit:
            raise TimeLimitHit(
                RunFault("endless" if is_busy else "timeout", f"did not finish within {limit:.3g} s")
            )
        signal.setitimer(signal.ITIMER_REAL, limit - elapsed + 0.001)

    signal.signal(signal.SIGALRM, check)
    signal.setitimer(signal.ITIMER_REAL, min(seconds, busy_seconds))
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


def _set_limits(memory: int | None) -> None:
    limits = {resource.RLIMIT_FSIZE: LARGEST_FILE, resource.RLIMIT_CORE: 0, resource.RLIMIT_DATA: memory}
    for kind, most in limits.items():
        if most is not None:
            with suppress(ValueError):  # the user's own limit is lower
                resource.setrlimit(kind, (most, most))


def _put_clock_back(days: int, reads: set[Need]) -> None:
    """Replace the clocks of `time` and `datetime`, before the project can import them by name."""
    real = time.time

    def now() -> float:
        reads.add(Need("clock", ""))
        return real() - days * 86400

    class StandIn(type):
        def __instancecheck__(cls, value: object) -> bool:
            return isinstance(value, cls.__mro__[1])

    class Date(datetime.date, metaclass=StandIn):
        @classmethod
        def today(cls) -> Any:
            return cls.fromtimestamp(now())

    class Moment(datetime.datetime, metaclass=StandIn):
        @classmethod
        def now(cls, tz: Any = None) -> Any:
            return cls.fromtimestamp(now(), tz)

        @classmethod
        def utcnow(cls) -> Any:
            return cls.now(datetime.timezone.utc).replace(tzinfo=None)

        @classmethod
        def today(cls) -> Any:
            return cls.now()

    def of_now(convert: Any) -> Any:
        return lambda seconds=None: convert(now() if seconds is None else seconds)

    vars(time).update(time=now, localtime=of_now(time.localtime), gmtime=of_now(time.gmtime))
    vars(datetime).update(date=Date, datetime=Moment)
