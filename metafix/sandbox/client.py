"""metafix's end of a warm worker."""

import json
import tempfile
import threading
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Self

from metafix.errors import SetupError
from metafix.sandbox.sandbox import HERE, Process, Sandbox, needing_room
from metafix.source.workspace import Changes, Workspace

Result = dict[str, Any]


class Worker:
    """Started on first use, and again if a candidate manages to kill it. Safe to share between threads."""

    def __init__(
        self, sandbox: Sandbox, workspace: Workspace, hash_seed: int = 0, cold: bool = False
    ) -> None:
        """A `cold` worker imports and compiles everything anew for each job."""
        self._sandbox, self._workspace, self._hash_seed = sandbox, workspace, hash_seed
        self._cold = cold
        self._warmed = 0  # how much of the sandbox's warmth the process has had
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

    def run(
        self, runner: str, changes: Changes, items: Sequence[Any], seconds: float, **job: Any
    ) -> list[Result]:
        """One result for each item, from `worker/<runner>.py` in a fork that imports `changes`.

        An item that kills the fork or outlasts `seconds` gives {"fault": why}. See `worker/supervisor.py`
        for the other keys of a job.
        """
        request = {"runner": runner, "changes": dict(changes), "items": items, "seconds": seconds, **job}
        with self._turn:
            results = self._exchange(request)
        if results is not None:
            return results
        if len(items) == 1 or self._closed:
            return [{"fault": "killed the worker"} for _ in items]
        halves = (items[: len(items) // 2], items[len(items) // 2 :])
        return [result for half in halves for result in self.run(runner, changes, half, seconds, **job)]

    def start(self) -> bool:
        """Lets the process start up meanwhile, without waiting for it. False once the worker is closed."""
        with self._state:
            if not self._closed:
                self._process = self._process or self._launch()
            return not self._closed

    def restart(self) -> None:
        """The next job gets a new process, which reads the workspace anew."""
        with self._turn:
            self._discard()

    def close(self) -> None:
        """Also makes a `run` in another thread return at once."""
        with self._state:
            self._closed = True
            if self._process:
                self._process.close()
        with self._turn:
            self._discard()
            self._stderr.close()

    def _exchange(self, request: dict[str, Any]) -> list[Result] | None:
        if not self.start():
            return None
        if not self._is_set_up and self._send(self._setup()) is None and not self._closed:
            self._discard()
            self._stderr.seek(0)
            cause = self._stderr.read()[-1000:].decode(errors="replace").strip()
            raise SetupError(f"the worker did not start in {self._sandbox.task.python}: {cause}")
        self._is_set_up = True
        warmth = [] if self._cold else self._sandbox.warmth[self._warmed :]
        self._warmed += len(warmth)
        reply = self._send({**request, "warmth": warmth})
        if reply is None:
            self._discard()
            return None
        self._sandbox.warmth += [] if self._cold else reply["warmth"]
        results: list[Result] = reply["results"]
        return results

    def _launch(self) -> Process:
        task = self._sandbox.task
        return self._sandbox.start(
            [str(task.python), str(HERE / "worker" / "boot.py")],
            self._sandbox.new_scratch(),
            cwd=task.folder,
            stderr=self._stderr,
            variables={"PYTHONHASHSEED": str(self._hash_seed)},
        )

    def _setup(self) -> dict[str, Any]:
        files = {name: file for name, file in self._workspace.files.items() if name.endswith(".py")}
        return {
            "files": {
                name: {"path": str(file.path.resolve()), "text": file.text} for name, file in files.items()
            },
            "import_path": list(map(str, self._sandbox.import_path)),
            "tree": str(self._sandbox.tree),
        }

    def _send(self, message: dict[str, Any]) -> Any:
        assert self._process and self._process.popen.stdin and self._process.popen.stdout
        with suppress(BrokenPipeError):
            self._process.popen.stdin.write(json.dumps(message).encode() + b"\n")
            self._process.popen.stdin.flush()
        line = self._process.popen.stdout.readline()
        return json.loads(line) if line.endswith(b"\n") else None

    def _discard(self) -> None:
        process, self._process, self._is_set_up, self._warmed = self._process, None, False, 0
        if process:
            process.close()
            for pipe in filter(None, (process.popen.stdin, process.popen.stdout)):
                with suppress(BrokenPipeError):
                    pipe.close()
