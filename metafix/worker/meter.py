"""Limits on a candidate in steps, so that a busy machine does not change which candidates pass.

A step is a line of editable code, or a call of any Python function. Counting them is slow, so a case first
runs against a short timer, and is counted only if it outlasts that.
"""

from __future__ import annotations

import signal
import sys
import threading
from collections.abc import Callable, Mapping
from time import CLOCK_MONOTONIC, CLOCK_THREAD_CPUTIME_ID, clock_gettime
from types import CodeType, FrameType
from typing import Any, NamedTuple

from .observe import TimeLimitHit

SPARE_STEPS, SLOWDOWN = 20_000, 10  # what a candidate may take beyond the unedited code, and times as much
# The timer is too short for that many steps, so whatever beats it is within the limit.
SPARE_SECONDS, TIMER_SLOWDOWN = 0.0005, 3
COUNTED_STEP_SECONDS = 2e-6  # generous: the clock only stops what takes no steps, such as a regex
WAITING_SECONDS = 2.0


class Usage(NamedTuple):
    steps: int = 0
    seconds: float = 0.0


class Meter:
    def __init__(self, names: Mapping[str, str]) -> None:
        self._names = names
        self._end = self._last_moment = float("inf")
        self._has_expired = False
        self.steps = 0  # of the last counted action
        self.entered: set[CodeType] = set()  # the editable code that it ran
        signal.signal(signal.SIGVTALRM, signal.SIG_DFL)

    def within(self, action: Callable[[], Any], usual: Usage, trust: int, reset: Callable[[], None]) -> Any:
        """Raises OutOfTime if it takes far more steps than is usual."""
        try:
            return self.timed(action, trust * (SPARE_SECONDS + TIMER_SLOWDOWN * usual.seconds))
        except TimeLimitHit:
            reset()
        most = trust * (SPARE_STEPS + SLOWDOWN * usual.steps)
        return self.counted(action, most, most * COUNTED_STEP_SECONDS + trust * SLOWDOWN * usual.seconds)

    def counted(self, action: Callable[[], Any], most: int, seconds: float) -> Any:
        names, steps, entered = self._names, 0, set()

        def on_call(frame: FrameType, event: str, argument: Any) -> Any:
            nonlocal steps
            steps += 1
            if not names[frame.f_code.co_filename]:
                return None
            entered.add(frame.f_code)
            return on_line

        def on_line(frame: FrameType, event: str, argument: Any) -> Any:
            nonlocal steps
            steps += 1
            if steps > most:
                self._has_expired, self._end = True, 0
                raise TimeLimitHit
            return on_line

        def traced() -> Any:
            threading.settrace(on_call)
            sys.settrace(on_call)
            try:
                return action()
            finally:
                sys.settrace(None)
                threading.settrace(None)  # type: ignore[arg-type, unused-ignore]

        try:
            return self.timed(traced, seconds)
        finally:
            self.steps, self.entered = min(steps, most), entered

    def timed(self, action: Callable[[], Any], seconds: float) -> Any:
        # CPU timers tick too coarsely for this, so a real one says when to look. It repeats because
        # the candidate may swallow the exception. Code that never yields to it ends the fork instead.
        self._has_expired, self._end = False, cpu_seconds() + seconds
        self._last_moment = clock_gettime(CLOCK_MONOTONIC) + WAITING_SECONDS + SLOWDOWN * seconds
        signal.signal(signal.SIGALRM, self._check)
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.25 + 2 * seconds)
        signal.setitimer(signal.ITIMER_REAL, seconds, 0.001)
        try:
            value = action()
        finally:
            self._end = self._last_moment = float("inf")
            signal.setitimer(signal.ITIMER_REAL, 0)
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        if self._has_expired:
            raise TimeLimitHit
        return value

    def _check(self, _: int, frame: FrameType | None) -> None:
        is_stuck = clock_gettime(CLOCK_MONOTONIC) > self._last_moment
        if is_stuck or cpu_seconds() > self._end:
            # Only beneath the project's code, since pytest must stay fit for the next candidate.
            while frame and not self._names[frame.f_code.co_filename]:
                frame = frame.f_back
            if frame or is_stuck:
                self._has_expired = True
                raise TimeLimitHit


def cpu_seconds() -> float:
    return clock_gettime(CLOCK_THREAD_CPUTIME_ID)
