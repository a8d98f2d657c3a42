"""The process that stays. It never runs the project's code: it forks for each job, and again after a fault.

It reads a WorkerSetup, then one job on each line, and answers each with a JobReply.
"""

from __future__ import annotations

import gc
import importlib
import json
import os
import select
import signal
import sys
import time
import traceback
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, NoReturn

from .containment import ContainmentRules
from .fork import Fork, how_it_ended
from .messages import Conditions, ItemResult, RunFault, WantedTest, WorkerJob, name_of, read_request
from .project import Project

LARGEST_MESSAGE = 64 << 20
# A runner's own timer gives a better report, so it gets the first chance.
GRACE_SECONDS = 1.0
# Waking for every result of a long job would cost more than running a quick test does.
GATHERING_SECONDS = 0.01
UNRUN = RunFault("unrun", "was not run: time ran out")
GARBLED = RunFault("crash", "wrote to the worker's channel")


class Supervisor:
    def __init__(self) -> None:
        self._requests, self._replies = open(os.dup(0), "rb"), open(os.dup(1), "wb")  # noqa: SIM115
        nothing = os.open(os.devnull, os.O_RDWR)
        os.dup2(nothing, 0)
        os.dup2(nothing, 1)
        self._project = Project(read_request(self._requests.readline()))
        self._rules: ContainmentRules | None = None  # of the job in hand

    def serve(self) -> None:
        self._answer({})
        for job, libraries, rules in map(read_request, self._requests):
            self._rules = ContainmentRules(*rules) if rules else None
            self._warm_up(job, libraries)
            reply: dict[str, Any] = {"results": [], "survey": None, "needs": [], "libraries": []}
            end = time.monotonic() + job.how.total_seconds
            while job.items and time.monotonic() < end:
                job = self._fork(job, end, reply)
            reply["results"] += (ItemResult(fault=UNRUN, name=name_of(item)) for item in job.items)
            self._answer(reply)

    def _answer(self, reply: dict[str, Any]) -> None:
        self._replies.write(json.dumps(reply, default=vars).encode() + b"\n")
        self._replies.flush()

    def _warm_up(self, job: WorkerJob[Any], libraries: list[str]) -> None:
        """Import what the job's forks will need. If that fails, they find out why."""
        os.chdir(self._project.folder)  # it is a new one for each job
        if job.uses_pytest:
            self._project.preload(["pytest"])
        if not job.uses_pytest or "pytest" in sys.modules:
            with self._project.out_of_sight():
                self._project.preload([f"{__package__}.{job.runner}"])
        self._project.preload(libraries)
        gc.freeze()  # or each fork's first collection would copy every page

    def _fork(self, job: WorkerJob[Any], end: float, reply: dict[str, Any]) -> WorkerJob[Any]:
        """Run items until the fork ends, add their results to `reply`, and return what is left of the job."""
        reader, writer = os.pipe()
        if (child := os.fork()) == 0:
            os.close(reader)
            self._run_child(job, writer)
        os.close(writer)
        inbox, items, is_ready = _Inbox(reader, child), job.items, False
        results: list[dict[str, Any]] = []
        try:
            for message in inbox.messages(job.how, end):
                reply["libraries"] += message["libraries"]
                if "ready" in message:
                    is_ready = True
                    if message["tests"] is not None:
                        items = [WantedTest(**test) for test in message["tests"]]
                    reply.update(survey=reply["survey"] or message["survey"], needs=message["needs"])
                elif "failure" in message:
                    results += [dict(message["failure"])] * len(items)
                else:
                    results.append(dict(message["result"]))
                if message.get("spoiled") or len(results) >= len(items):
                    break
        except (_ForkFailed, ValueError, KeyError, TypeError, RecursionError) as error:
            fault = error.args[0] if isinstance(error, _ForkFailed) else GARBLED
            if time.monotonic() < end:
                blamed = 1 if is_ready else len(items)
                results += [vars(ItemResult(fault=fault, on_import=not is_ready))] * blamed
        finally:
            inbox.close()
        reply["results"] += ({**result, "name": name_of(item)} for item, result in zip(items, results))
        last = results[-1].get("fault") if results else None
        has_looped = isinstance(last, dict) and last.get("kind") == "endless" and job.how.looping_seconds
        how = replace(job.how, busy_seconds=job.how.looping_seconds) if has_looped else job.how
        return replace(job, items=items[len(results) :], how=how)

    def _run_child(self, job: WorkerJob[Any], pipe: int) -> NoReturn:
        try:
            gc.enable()
            os.setpgid(0, 0)
            os.close(self._requests.fileno())
            os.close(self._replies.fileno())
            fork = Fork(job, self._project, self._rules, pipe)
            runner = fork.load(partial(importlib.import_module, f"{__package__}.{job.runner}"))
            if runner.value:
                runner.value.run(job, fork)
            else:  # pytest is missing, or too old
                fork.fail_all(runner)
        except BaseException:
            traceback.print_exc()
            os._exit(70)
        finally:
            os._exit(0)


class _ForkFailed(Exception):
    """Its argument is the RunFault."""


class _Inbox:
    """One fork's messages, each awaited for a limited time."""

    def __init__(self, descriptor: int, child: int) -> None:
        self._descriptor, self._child = descriptor, child
        self._status: int | None = None

    def messages(self, how: Conditions, end: float) -> Iterator[Any]:
        seconds, started = how.start_seconds, time.monotonic()
        deadline, pending = time.monotonic() + seconds + GRACE_SECONDS, bytearray()
        while True:
            chunk = self._read(min(deadline, end), seconds)
            pending += chunk
            if len(pending) > LARGEST_MESSAGE:
                raise _ForkFailed(RunFault("crash", "returned too much data"))
            if b"\n" in chunk:
                *lines, pending = pending.split(b"\n")
                for message in map(json.loads, lines):
                    yield message
                    seconds = how.longest if "ready" in message else seconds
                deadline = time.monotonic() + seconds + GRACE_SECONDS
                time.sleep(min(GATHERING_SECONDS, (time.monotonic() - started) / 50))

    def close(self) -> None:
        os.close(self._descriptor)
        with suppress(OSError):
            os.killpg(self._child, signal.SIGKILL)
        if self._status is None:
            os.kill(self._child, signal.SIGKILL)
            os.waitpid(self._child, 0)

    def _read(self, deadline: float, seconds: float) -> bytes:
        while time.monotonic() < deadline:
            # Poll the child too: a grandchild can hold the pipe open after it has died.
            has_ended = self._has_ended()
            if select.select([self._descriptor], [], [], 0 if has_ended else 0.05)[0]:
                if chunk := os.read(self._descriptor, 1 << 20):
                    return chunk
                time.sleep(0.001)
            if has_ended:
                raise _ForkFailed(how_it_ended(os.waitstatus_to_exitcode(self._status or 0)))
        raise _ForkFailed(RunFault("timeout", f"did not finish within {seconds:.3g} s"))

    def _has_ended(self) -> bool:
        if self._status is None:
            pid, status = os.waitpid(self._child, os.WNOHANG)
            self._status = status if pid else None
        return self._status is not None
