"""The process that stays. It never runs the project's code: it forks for each job, and again after a fault.

It reads a Setup, then one Job on each line, and answers each with a JobReply.
"""

from __future__ import annotations

import gc
import importlib
import json
import os
import resource
import time
import traceback
from contextlib import suppress
from dataclasses import replace
from typing import Any, NoReturn

from .channel import Channel, ForkFailed, Inbox
from .children import prepare_children
from .clock import put_back
from .containment import Containment, ContainmentRules
from .jobs import WantedTest, WorkerJob, name_of, read_request
from .messages import ItemResult, RunFault
from .observe import Instruments
from .project import Project

LARGEST_FILE = 1 << 30
UNRUN = RunFault("unrun", "was not run: time ran out")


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
        for request in map(read_request, self._requests):
            self._rules = ContainmentRules(*request["containment"]) if request["containment"] else None
            self._answer(self._reply(request["job"], request["preload"]))

    def _answer(self, reply: dict[str, Any]) -> None:
        self._replies.write(json.dumps(reply, default=vars).encode() + b"\n")
        self._replies.flush()

    def _reply(self, job: WorkerJob[Any], libraries: list[str]) -> dict[str, Any]:
        os.chdir(self._project.folder)  # it is a new one for each job
        with self._project.out_of_sight():
            runner = importlib.import_module(f"{__package__}.{job.runner}")
        self._project.preload([*libraries, "pytest"] if job.uses_pytest else libraries)
        gc.freeze()  # or each fork's first collection would copy every page
        reply: dict[str, Any] = {"results": [], "survey": None, "needs": [], "libraries": []}
        end = time.monotonic() + job.how.total_seconds
        while job.items and time.monotonic() < end:
            job = self._fork(runner, job, end, reply)
        reply["results"] += (ItemResult(fault=UNRUN, name=name_of(item)) for item in job.items)
        return reply

    def _fork(self, runner: Any, job: WorkerJob[Any], end: float, reply: dict[str, Any]) -> WorkerJob[Any]:
        """Adds to `reply`, and gives back what is left of the job."""
        reader, writer = os.pipe()
        child = os.fork()
        if child == 0:
            os.close(reader)
            self._run_child(runner, job, writer)
        os.close(writer)
        inbox, items, is_ready = Inbox(reader, child), job.items, False
        results: list[dict[str, Any]] = []
        try:
            for message in inbox.messages(job.how, end):
                if "ready" in message:
                    is_ready = True
                    if message["tests"] is not None:
                        items = [WantedTest(**test) for test in message["tests"]]
                    reply.update(survey=reply["survey"] or message["survey"], needs=message["needs"])
                elif "libraries" in message:
                    reply["libraries"] += message["libraries"]
                elif "failure" in message:
                    results += [dict(message["failure"])] * len(items)
                else:
                    results.append(dict(message["result"]))
                if message.get("spoiled") or len(results) >= len(items):
                    break
        except (ForkFailed, ValueError, KeyError, TypeError, RecursionError) as error:
            fault = (
                error.args[0]
                if isinstance(error, ForkFailed)
                else RunFault("crash", "wrote to the worker's channel")
            )
            if time.monotonic() < end:
                results += [vars(ItemResult(fault=fault, on_import=not is_ready))] * (
                    1 if is_ready else len(items)
                )
        finally:
            inbox.close()
        reply["results"] += ({**result, "name": name_of(item)} for item, result in zip(items, results))
        last = results[-1].get("fault") if results else None
        has_looped = isinstance(last, dict) and last.get("kind") == "endless" and job.how.looping_seconds
        how = replace(job.how, busy_seconds=job.how.looping_seconds) if has_looped else job.how
        return replace(job, items=items[len(results) :], how=how)

    def _run_child(self, runner: Any, job: WorkerJob[Any], writer: int) -> NoReturn:
        try:
            gc.enable()
            os.setpgid(0, 0)
            os.close(self._requests.fileno())
            os.close(self._replies.fileno())
            limits = {resource.RLIMIT_FSIZE: LARGEST_FILE, resource.RLIMIT_CORE: 0}
            for kind, most in {
                **limits,
                **({resource.RLIMIT_DATA: job.how.memory} if job.how.memory else {}),
            }.items():
                with suppress(ValueError):  # the user's own limit is lower
                    resource.setrlimit(kind, (most, most))
            if job.how.days_ago:
                put_back(job.how.days_ago)
            instruments = Instruments(job.how, self._project)
            log = instruments.tracer.log if instruments.tracer else ""
            fallback_path = self._project.fallback_path() if job.uses_pytest else []
            startup = prepare_children(self._project, log, fallback_path, self._rules)
            if self._rules:  # after the watcher's hook, which must see what this one refuses
                with self._project.out_of_sight():
                    Containment(self._rules, startup)
            self._project.take_precedence()
            runner.run(job, self._project, instruments, Channel(writer, instruments.watcher))
        except BaseException:
            traceback.print_exc()
            os._exit(70)
        finally:
            os._exit(0)


def serve() -> None:
    Supervisor().serve()
