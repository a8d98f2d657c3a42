"""metafix's end of a worker."""

import json
import logging
import os
import tempfile
import threading
from contextlib import suppress
from dataclasses import replace
from functools import cache
from typing import Any, Self, TypeVar, cast

from pydantic import TypeAdapter, ValidationError

from metafix.errors import SetupError
from metafix.sandbox.policy import WORKER
from metafix.sandbox.process import Process, needing_room
from metafix.sandbox.sandbox import Sandbox
from metafix.source.workspace import Patch, Workspace
from metafix.worker.messages import (
    ItemResult,
    JobReply,
    RunFault,
    WorkerJob,
    WorkerSetup,
    name_of,
    write_request,
)

Value = TypeVar("Value")
log = logging.getLogger(__name__)


class Worker:
    """Runs jobs in a process that starts on first use, and again if it is killed. Threads may share it."""

    def __init__(
        self, sandbox: Sandbox, workspace: Workspace, fresh: bool = False, is_open: bool = False
    ) -> None:
        """A `fresh` worker preloads nothing, and has another hash seed.

        One that `is_open` runs in the open view, so no text that it returns may be kept or shown.
        """
        self._sandbox, self._workspace, self.is_fresh, self.is_open = sandbox, workspace, fresh, is_open
        self._process: Process | None = None
        self._is_set_up = False
        with needing_room():
            self._stderr = tempfile.TemporaryFile()  # noqa: SIM115 - lives as long as the worker
        self._turn, self._state = threading.Lock(), threading.Lock()
        self._closed = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def run(self, job: WorkerJob[Value], changes: Patch) -> JobReply[Value]:
        """Return a result for each item, from a fork that finds `changes` in the project's files."""
        with self._turn, self._sandbox.turn:
            seconds = min(job.how.total_seconds, self._sandbox.seconds_left())
            reply = self._exchange(replace(job, how=replace(job.how, total_seconds=seconds)), changes)
        self._sandbox.seconds_left()
        if reply is not None:
            with suppress(ValidationError):
                return cast(JobReply[Value], _reader(job.returns).validate_python(reply))
        if len(job.items) == 1 or self._closed:
            fault = RunFault("crash", "killed the worker")
            return JobReply([ItemResult(fault=fault, name=name_of(item)) for item in job.items])
        log.debug("the worker was killed; running its %d items again in halves", len(job.items))
        middle = len(job.items) // 2
        halves = (replace(job, items=items) for items in (job.items[:middle], job.items[middle:]))
        return JobReply([result for half in halves for result in self.run(half, changes).results])

    def start(self) -> bool:
        """Start the process without waiting for it. Return False once the worker is closed."""
        with self._state:
            if not self._closed:
                self._process = self._process or self._launch()
            return not self._closed

    @property
    def is_closed(self) -> bool:
        return self._closed

    def restart(self) -> None:
        """End the process. The next job gets a new one, which reads the workspace anew."""
        with self._turn:
            self._discard()

    def close(self) -> None:
        """End the process for good, which makes a `run` in another thread return at once."""
        with self._state:
            self._closed = True
            if self._process:
                self._process.close()
        with self._turn:
            self._discard()
            self._stderr.close()

    def _exchange(self, job: WorkerJob[Any], changes: Patch) -> Any:
        assert not self.is_open or self._sandbox.may_open(changes)
        if not self.start():
            return None
        assert self._process
        if not self._is_set_up and self._send(self._setup(self._process.prefix)) is None and not self._closed:
            self._discard()
            self._stderr.seek(0)
            cause = self._stderr.read()[-1000:].decode(errors="replace").strip()
            raise SetupError(f"the worker did not start in {self._sandbox.python}: {cause}")
        self._is_set_up = True
        if changes:
            self._process.may_lend = False
        self._process.tell(self._sandbox.files(changes))
        is_trusted = self._sandbox.is_trusted(changes) and not job.how.is_experiment
        is_cold = self.is_fresh or self.is_open or job.how.watch
        rules = self._sandbox.containment(self._process.folder, is_trusted, self.is_open)
        reply = self._send([job, [] if is_cold else self._sandbox.libraries, rules])
        if reply is None:
            self._discard()
        elif not changes and not self.is_open:  # a candidate has no say in what outlives it
            self._sandbox.libraries = [*dict.fromkeys(self._sandbox.libraries + reply["libraries"])]
        return reply

    def _launch(self) -> Process:
        log.debug("starting a worker (fresh: %s, open view: %s)", self.is_fresh, self.is_open)
        seed = os.environ.get("PYTHONHASHSEED", "")
        process = self._sandbox.start(
            [str(self._sandbox.python), str(WORKER / "__init__.py")],
            {},
            cwd=self._sandbox.folder,
            stderr=self._stderr,
            variables={"PYTHONHASHSEED": seed if seed.isdigit() else str(int(self.is_fresh))},
            policy=self._sandbox.open_policy if self.is_open else None,
        )
        if not self.is_open and not self._sandbox.lender:
            self._sandbox.lender, process.may_lend = process, True
        return process

    def _setup(self, prefix: str) -> WorkerSetup:
        sandbox, files = self._sandbox, self._workspace.files
        return WorkerSetup(
            prefix=prefix,
            files={name: str(file.path.resolve()) for name, file in files.items() if name.endswith(".py")},
            root=str(self._workspace.root),
            folder=str(sandbox.folder),
            tree=str(sandbox.tree),
            areas=list(map(str, sandbox.policy.areas)),
            import_path=list(map(str, sandbox.import_path)),
            withheld=sandbox.withheld,
            shown=["/"] if sandbox.is_on else list(map(str, sandbox.policy.readable)),
        )

    def _send(self, message: object) -> Any:
        process = self._process
        assert process and process.popen.stdin and process.popen.stdout
        with suppress(BrokenPipeError):
            process.popen.stdin.write(write_request(message))
            process.popen.stdin.flush()
        line = process.popen.stdout.readline()
        if process.prefix:  # a path reads as it would outside, and the same from every worker
            line = line.replace(json.dumps(process.prefix).strip('"').encode(), b"")
        return json.loads(line) if line.endswith(b"\n") else None

    def _discard(self) -> None:
        process, self._process, self._is_set_up = self._process, None, False
        if process:
            process.discard()


@cache
def _reader(value: Any) -> TypeAdapter[Any]:
    return TypeAdapter(JobReply[value])
