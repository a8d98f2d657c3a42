"""Runner: each item is one run of a script: its `argv`, `stdin`, `files` and the `outputs` to read back."""

from __future__ import annotations

import atexit
import builtins
import gc
import io
import os
import pickle
import sys
import tempfile
import threading
import traceback
from contextlib import suppress
from dataclasses import replace
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any, NoReturn

from .channel import Channel, how_it_ended
from .children import prepare_children
from .messages import Job, Result, ScriptRun
from .observe import FLOOD, FLOODED, OUTPUT_KEPT, Instruments
from .project import Project


def run(job: Job, project: Project, instruments: Instruments, channel: Channel) -> None:
    prepare_children(project, instruments.tracer.log if instruments.tracer else "", [])
    channel.ready()
    path = os.path.join(project.root, job.options["path"])
    for item in job.items:
        folder = Path(tempfile.mkdtemp())
        _lay_out(item, folder, Path(project.folder))
        # A process for each case: only so are its modules fresh, and `os._exit` an ordinary way to end.
        child = os.fork()
        if child == 0:
            _become_script([path, *item["argv"]], job.options["package"], folder, instruments)
        exit_code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        report = folder / "report"
        result, libraries = pickle.loads(report.read_bytes()) if report.exists() else (Result(), [])
        channel.share_libraries(libraries)
        channel.send(_completed(result, item, folder, exit_code))


def _lay_out(item: dict[str, Any], folder: Path, home: Path) -> None:
    (folder / "work").mkdir()
    (folder / "stdin").write_bytes(item["stdin"].encode(errors="surrogatepass"))
    for name, text in item["files"].items():
        path = folder / "work" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode(errors="surrogatepass"))
    # An argument may name a file beside the task. One that the case expects the script to make must be new.
    for name in (os.path.normpath(argument.rpartition("=")[2]) for argument in item["argv"]):
        path = folder / "work" / name
        is_output = any(Path(output).is_relative_to(name) for output in item["outputs"])
        if not name.startswith(("..", "/")) and not is_output and os.path.exists(home / name):
            with suppress(OSError):  # the case gives a file of that name
                path.parent.mkdir(parents=True, exist_ok=True)
                path.symlink_to(home / name)


def _completed(result: Result[Any], item: dict[str, Any], folder: Path, exit_code: int) -> Result[ScriptRun]:
    files = {name: folder / "work" / name for name in item["outputs"]}
    written = [folder / "stdout", folder / "stderr", *files.values()]
    if exit_code < 0:
        return Result(fault=how_it_ended(exit_code))
    if any(path.is_file() and path.stat().st_size > FLOOD for path in written):
        return Result(fault=FLOODED)
    left = {name: _tail(path, FLOOD) for name, path in files.items()}
    result.value = ScriptRun(exit_code, _tail(folder / "stdout", FLOOD) or "", left)
    result.output = _tail(folder / "stderr", OUTPUT_KEPT) or ""
    return result


def _tail(path: Path, size: int) -> str | None:
    if not path.is_file():
        return None
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - size))
        return file.read().decode(errors="backslashreplace")


def _become_script(argv: list[str], package: str | None, folder: Path, instruments: Instruments) -> NoReturn:
    exit_code, itself = 1, os.getpid()
    try:
        for number, name in enumerate(("stdin", "stdout", "stderr")):
            os.dup2(os.open(folder / name, os.O_RDWR | os.O_CREAT | os.O_APPEND), number)
            stream = getattr(sys, name)
            stream.reconfigure(encoding="utf-8", errors=stream.errors)
        os.chdir(folder / "work")
        sys.argv = argv
        result = instruments.run(lambda: _run_main(argv[0], package))
        if isinstance(result.value, BaseException):
            result = replace(instruments.failure(result.value), on_import=True, trace=result.trace)
        exit_code = 1 if result.value is None else int(result.value)  # type: ignore[arg-type]
        _shut_down()
        if os.getpid() == itself:
            libraries = instruments.watcher.new_libraries() if instruments.watcher else []
            (folder / "report").write_bytes(pickle.dumps((result, libraries)))
    finally:
        os._exit(exit_code)


def _run_main(path: str, package: str | None) -> int | BaseException:
    """The exit code, or why the script could not be loaded."""
    main = sys.modules["__main__"] = ModuleType("__main__")
    vars(main).update(__file__=path, __package__=package, __builtins__=builtins)
    if not package:
        sys.path.insert(0, os.path.dirname(path))
    try:
        exec(SourceFileLoader("__main__", path).get_code("__main__") or "", vars(main))
    except SystemExit as end:
        if end.code is None or isinstance(end.code, int):
            return (end.code or 0) % 256
        print(end.code, file=sys.stderr)
        return 1
    except (ImportError, SyntaxError) as error:
        if not _is_failure_to_load(error):
            raise
        return error
    return 0


def _is_failure_to_load(error: BaseException) -> bool:
    """Whether it arose before any function of the script was called."""
    codes = [frame.f_code for frame, _ in traceback.walk_tb(error.__traceback__)]
    theirs = [code for code in codes if not code.co_filename.startswith(("<", os.path.dirname(__file__)))]
    return all(code.co_name == "<module>" for code in theirs)


def _shut_down() -> None:
    """What the interpreter does between a script's last line and its exit."""
    threading._shutdown()  # type: ignore[attr-defined]
    atexit._run_exitfuncs()
    left_open = [thing for thing in gc.get_objects() if issubclass(type(thing), io.IOBase)]
    for stream in (sys.stdout, sys.stderr, *left_open, sys.__stdout__, sys.__stderr__):
        with suppress(Exception):
            stream.flush()  # type: ignore[union-attr]
