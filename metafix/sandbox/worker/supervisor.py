"""The warm process. It never runs the project's code: it forks for each job, and again after a fault.

A job is one line of JSON, and so is its reply: the results, and what would warm a worker. Its keys,
besides the runner's own:
  runner         a module of this package with `run(job, project, channel)`, and perhaps `prepare(job)`
                 for work that can be done before the fork
  changes        the candidate's files
  items          the runner sends `channel.ready()`, then one result for each, in order
  seconds        for one item
  start_seconds  until ready (optional)
  total_seconds  after which the remaining items are not run (optional)
  memory         in bytes (optional)
  warmth         what earlier replies said would warm a worker
"""

from __future__ import annotations

import gc
import importlib
import json
import os
import resource
import select
import shutil
import signal
import tempfile
import time
import traceback
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NoReturn

from .project import Project

MEMORY = 2 << 30
LARGEST_FILE = 256 << 20
LARGEST_MESSAGE = 64 << 20
START_SECONDS = 30
# A runner's own timer gives a better report, so it gets the first chance.
GRACE_SECONDS = 1.0


class Channel:
    """The fork's way of reporting, apart from anything that the candidate prints."""

    def __init__(self, descriptor: int, project: Project) -> None:
        self._pipe, self._project, self._owner = open(descriptor, "wb"), project, os.getpid()  # noqa: SIM115

    def ready(self) -> None:
        self.share(self._project.imported())
        self._write({"ready": True})

    def share(self, warmth: dict[str, Any]) -> None:
        """Pass on what `Project.imported` gave. It must come before the last result."""
        if warmth:
            self._write({"warmth": warmth})

    def send(self, result: dict[str, Any], spoiled: bool = False) -> None:
        """`spoiled` ends this fork, so that the remaining items start from a clean state."""
        self._write({"result": result, "spoiled": spoiled})
        if spoiled:
            os._exit(0)

    def _write(self, message: dict[str, Any]) -> None:
        if os.getpid() != self._owner:  # the candidate forked, and its copy came back here
            os._exit(0)
        self._pipe.write(json.dumps(message).encode() + b"\n")
        self._pipe.flush()


class Supervisor:
    def __init__(self) -> None:
        self._requests, self._replies = open(os.dup(0), "rb"), open(os.dup(1), "wb")  # noqa: SIM115
        nothing = os.open(os.devnull, os.O_RDWR)
        os.dup2(nothing, 0)
        os.dup2(nothing, 1)
        self._project = Project(**json.loads(self._requests.readline()))
        self._warmth: list[dict[str, Any]] = []

    def serve(self) -> None:
        self._reply([])
        for line in self._requests:
            self._reply(self._results(json.loads(line)))

    def _reply(self, results: list[dict[str, Any]]) -> None:
        self._replies.write(json.dumps({"results": results, "warmth": self._warmth}).encode() + b"\n")
        self._replies.flush()
        self._warmth = []

    def _results(self, job: dict[str, Any]) -> list[dict[str, Any]]:
        with self._project.out_of_sight():
            runner = importlib.import_module(f"{__package__}.{job['runner']}")
        for warmth in job.pop("warmth"):
            self._project.warm(**warmth)
        if hasattr(runner, "prepare"):
            runner.prepare(job)
        gc.freeze()  # or each fork's first collection would copy every page
        items = job["items"]
        results: list[dict[str, Any]] = []
        end = time.monotonic() + job.get("total_seconds", float("inf"))
        while len(results) < len(items) and time.monotonic() < end:
            results += self._fork(runner, {**job, "items": items[len(results) :]}, end)
        return results + [{"fault": "was not run: time ran out", "unrun": True}] * (len(items) - len(results))

    def _fork(self, runner: Any, job: dict[str, Any], end: float) -> list[dict[str, Any]]:
        reader, writer = os.pipe()
        # A folder for each fork, so that no candidate leaves anything for the next.
        scratch = tempfile.mkdtemp()
        child = os.fork()
        if child == 0:
            os.close(reader)
            self._run_child(runner, job, writer, scratch)
        os.close(writer)
        results: list[dict[str, Any]] = []
        is_ready, fault = False, None
        inbox = _Inbox(reader, child)
        try:
            for message in inbox.messages(job, end):
                if "ready" in message:
                    is_ready = True
                elif "warmth" in message:
                    self._warmth += [] if job["changes"] else [message["warmth"]]
                else:
                    results.append(dict(message["result"]))
                    if message["spoiled"] or len(results) == len(job["items"]):
                        break
        except _Fault as error:
            fault = str(error)
        except (ValueError, KeyError, TypeError, RecursionError):
            fault = "wrote to the worker's own channel"
        finally:
            inbox.close()
            shutil.rmtree(scratch, ignore_errors=True)
        if fault and time.monotonic() < end:
            blamed = 1 if is_ready else len(job["items"]) - len(results)
            results += [{"fault": fault, "loading": not is_ready}] * blamed
        return results

    def _run_child(self, runner: Any, job: dict[str, Any], writer: int, scratch: str) -> NoReturn:
        try:
            os.setpgid(0, 0)
            os.close(self._requests.fileno())
            os.close(self._replies.fileno())
            if os.environ["HOME"] == os.environ["TMPDIR"]:
                os.environ["HOME"] = scratch
            os.environ["TMPDIR"] = tempfile.tempdir = scratch
            for kind, most in (
                (resource.RLIMIT_DATA, job.get("memory", MEMORY)),
                (resource.RLIMIT_FSIZE, LARGEST_FILE),
                (resource.RLIMIT_CORE, 0),
            ):
                with suppress(ValueError):  # the user's own limit is lower
                    resource.setrlimit(kind, (most, most))
            self._project.use(job["changes"])
            runner.run(job, self._project, Channel(writer, self._project))
        except BaseException:
            traceback.print_exc()
            os._exit(70)
        finally:
            os._exit(0)


class _Fault(Exception):
    pass


class _Inbox:
    """One fork's messages, each awaited for a limited time."""

    def __init__(self, descriptor: int, child: int) -> None:
        self._descriptor, self._child = descriptor, child
        self._status: int | None = None

    def messages(self, job: dict[str, Any], end: float) -> Iterator[Any]:
        seconds = job.get("start_seconds", max(START_SECONDS, job["seconds"]))
        deadline, pending = time.monotonic() + seconds + GRACE_SECONDS, bytearray()
        while True:
            chunk = self._read(min(deadline, end), seconds)
            pending += chunk
            if len(pending) > LARGEST_MESSAGE:
                raise _Fault("returned too much data")
            if b"\n" in chunk:
                *lines, pending = pending.split(b"\n")
                for message in map(json.loads, lines):
                    yield message
                    seconds = seconds if "warmth" in message else job["seconds"]
                deadline = time.monotonic() + seconds + GRACE_SECONDS

    def _read(self, deadline: float, seconds: float) -> bytes:
        while time.monotonic() < deadline:
            # Poll the child too: a grandchild can hold the pipe open after it has died.
            has_ended = self._has_ended()
            if select.select([self._descriptor], [], [], 0 if has_ended else 0.05)[0]:
                if chunk := os.read(self._descriptor, 1 << 20):
                    return chunk
                time.sleep(0.001)
            if has_ended:
                raise _Fault(how_it_ended(os.waitstatus_to_exitcode(self._status or 0)))
        raise _Fault(f"did not finish within {seconds:g} s")

    def _has_ended(self) -> bool:
        if self._status is None:
            pid, status = os.waitpid(self._child, os.WNOHANG)
            self._status = status if pid else None
        return self._status is not None

    def close(self) -> None:
        os.close(self._descriptor)
        with suppress(OSError):
            os.killpg(self._child, signal.SIGKILL)
        if self._status is None:
            os.kill(self._child, signal.SIGKILL)
            os.waitpid(self._child, 0)


def how_it_ended(code: int) -> str:
    if code < 0:
        return f"crashed the interpreter ({signal.strsignal(-code)})"
    return f"ended the process with exit code {code}"


def serve() -> None:
    Supervisor().serve()
