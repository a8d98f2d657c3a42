"""Runs a script, or the user's own command, once for each item."""

from __future__ import annotations

import atexit
import builtins
import gc
import io
import json
import os
import pickle
import runpy
import shutil
import subprocess
import sys
import tempfile
import threading
import traceback
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any, NoReturn

from . import spy
from .fork import FLOOD, FLOODED, OUTPUT_KEPT, Fork, how_it_ended
from .inherited import lead_children
from .messages import ItemResult, Program, RunnerCall, ScriptInput, ScriptJob, ScriptRun
from .project import Project, Startup

MOST_FILES_SHOWN = 3


def run(job: ScriptJob, fork: Fork) -> None:
    project = fork.project
    fork.ready()
    for item in job.items:
        folder = Path(tempfile.mkdtemp())
        _lay_out(item, folder, project, job.program)
        # A process for each case: only so are its modules fresh, and `os._exit` an ordinary way to end.
        child = os.fork()
        if child == 0:
            if job.program.finds_runner:
                settings = str(folder / "runner"), dict(os.environ)
                lead_children(Startup(spy=settings).write())
                spy.install(*settings)
            main = partial(start, job.program, item.argv, project)
            _become_script(main, folder, fork, job.shows_files)
        exit_code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        report = folder / "report"
        result, libraries, made = (
            pickle.loads(report.read_bytes()) if report.exists() else (ItemResult(), [], {})
        )
        result = _completed(result, item, folder, exit_code)
        if result.value:
            result.value.files.update(made)
        fork.send(result, libraries=libraries)


def _lay_out(item: ScriptInput, folder: Path, project: Project, program: Program) -> None:
    home = Path(project.folder)
    if program.stdin:
        (folder / "stdin").symlink_to(_in_view(program.stdin, project))
    else:
        (folder / "stdin").write_bytes(item.stdin.encode(errors="surrogatepass"))
    if program.in_place:
        (folder / "work").symlink_to(home)
        return
    (folder / "work").mkdir()
    for name, text in item.files.items():
        if text is not None:
            path = folder / "work" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(text.encode(errors="surrogatepass"))
    # An argument may name a file beside the task. One that the case expects the script to make must be new.
    named = (os.path.normpath(argument.rpartition("=")[2]) for argument in item.argv)
    inputs = [name for name in named if not any(Path(out).is_relative_to(name) for out in item.outputs)]
    for name in [*item.files, *inputs]:
        path = folder / "work" / name
        if not name.startswith(("..", "/")) and os.path.exists(home / name) and not path.exists():
            with suppress(OSError):
                path.parent.mkdir(parents=True, exist_ok=True)
                if name in item.files and (home / name).is_file():  # the script may change it
                    shutil.copyfile(home / name, path)
                else:
                    path.symlink_to(home / name)


def _in_view(argument: str, project: Project) -> str:
    """Lead an absolute path into the project to its twin, where the view is a copy."""
    option, equals, path = argument.rpartition("=")
    is_inside = any(Path(path).is_relative_to(area) for area in project.setup.areas)
    return option + equals + project.seen(path) if is_inside else argument


def _thrown_away(argument: str, program: Program) -> str:
    """Lead an argument that names an output outside the project to a temporary folder."""
    option, equals, path = argument.rpartition("=")
    if path not in program.outputs:
        return argument
    return option + equals + os.path.join(tempfile.mkdtemp(), os.path.basename(path.rstrip("/")))


def _completed(
    result: ItemResult[Any], item: ScriptInput, folder: Path, exit_code: int
) -> ItemResult[ScriptRun]:
    files = {name: folder / "work" / name for name in item.outputs}
    written = [folder / "stdout", folder / "stderr", *files.values()]
    if exit_code < 0:
        return ItemResult(fault=how_it_ended(exit_code))
    if any(path.is_file() and path.stat().st_size > FLOOD for path in written):
        return ItemResult(fault=FLOODED)
    left = {name: _tail(path, FLOOD) for name, path in files.items()}
    stdout, stderr = (_tail(folder / name, FLOOD) or "" for name in ("stdout", "stderr"))
    logs = (_tail(folder / name, FLOOD) for name in ("runner", "runner-passed"))
    failed, passed = (RunnerCall(**json.loads(log)) if log else None for log in logs)
    result.value = ScriptRun(exit_code, stdout, left, stderr, failed, passed)
    result.output = stderr[-OUTPUT_KEPT:]
    return result


def _tail(path: Path, size: int) -> str | None:
    if not path.is_file():
        return None
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - size))
        return file.read().decode(errors="backslashreplace")


def _become_script(
    main: Callable[[], int | BaseException], folder: Path, fork: Fork, shows_files: bool
) -> NoReturn:
    exit_code, itself = 1, os.getpid()
    try:
        for number, name in enumerate(("stdin", "stdout", "stderr")):
            mode = os.O_RDWR | os.O_CREAT | os.O_APPEND if number else os.O_RDONLY
            os.dup2(os.open(folder / name, mode), number)
            stream = getattr(sys, name)
            stream.reconfigure(encoding="utf-8", errors=stream.errors)
        os.chdir(folder / "work")
        written: dict[str, str] = {}
        if shows_files:
            sys.addaudithook(partial(_note_write, written))
        result = fork.run(main)
        if isinstance(result.value, BaseException):
            result = replace(fork.failure(result.value), on_import=True, trace=result.trace)
        exit_code = 1 if result.value is None else int(result.value)  # type: ignore[arg-type]
        _shut_down()
        if os.getpid() == itself:
            report = result, fork.new_libraries(), _starts(written)
            (folder / "report").write_bytes(pickle.dumps(report))
    finally:
        os._exit(exit_code)


def _note_write(written: dict[str, str], event: str, arguments: tuple[Any, ...]) -> None:
    is_write = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
    with suppress(TypeError):  # a descriptor
        if is_write or event == "os.rename":
            name = os.fsdecode(arguments[0 if is_write else 1])
            if "__pycache__" not in name:
                written[name] = os.path.abspath(name)


def _starts(written: dict[str, str]) -> dict[str, str]:
    starts = {}
    for name in [name for name, path in written.items() if os.path.isfile(path)][:MOST_FILES_SHOWN]:
        with suppress(OSError), open(written[name], "rb") as file:
            data = file.read(OUTPUT_KEPT)
            starts[name] = "(not text)" if b"\0" in data else data.decode(errors="replace")
    return starts


def start(program: Program, arguments: Sequence[str], project: Project) -> int | BaseException:
    """Run a program to its end. Return the exit code, or why it could not be loaded."""
    if program.is_external:
        return subprocess.call([_in_view(word, project) for word in (program.path, *arguments)]) % 256
    path, package = os.path.normpath(os.path.join(project.root, program.path)), program.package
    sys.argv = [path, *arguments]
    if program.in_place:  # it must find no module that it would not find outside
        del sys.path[: len(project.setup.import_path)]
        sys.argv[1:] = [_in_view(_thrown_away(each, program), project) for each in arguments]
        if not project.is_own(path) or not os.path.exists(path):  # an installed program stays where it is
            path = sys.argv[0] = os.path.normpath(os.path.join(project.setup.root, program.path))
    main = sys.modules["__main__"] = ModuleType("__main__")
    if module := program.module:
        sys.path.insert(0, os.getcwd())
        return _run_main(partial(runpy.run_module, module, run_name="__main__", alter_sys=True))
    vars(main).update(__file__=path, __package__=package, __builtins__=builtins)
    if not package:
        sys.path.insert(0, os.path.dirname(path))
    return _run_main(lambda: exec(SourceFileLoader("__main__", path).get_code("__main__") or "", vars(main)))


def _run_main(main: Callable[[], object]) -> int | BaseException:
    """Return the exit code, or why the script could not be loaded."""
    try:
        main()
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
    """Return whether the error arose before any function of the script was called."""
    codes = [frame.f_code for frame, _ in traceback.walk_tb(error.__traceback__)]
    plumbing = ("<", os.path.dirname(__file__), runpy.__file__)
    theirs = [code for code in codes if not code.co_filename.startswith(plumbing)]
    return all(code.co_name == "<module>" for code in theirs)


def _shut_down() -> None:
    """Do what the interpreter does between a script's last line and its exit."""
    threading._shutdown()  # type: ignore[attr-defined]
    atexit._run_exitfuncs()
    left_open = [thing for thing in gc.get_objects() if issubclass(type(thing), io.IOBase)]
    for stream in (sys.stdout, sys.stderr, *left_open, sys.__stdout__, sys.__stderr__):
        with suppress(Exception):
            stream.flush()  # type: ignore[union-attr]
