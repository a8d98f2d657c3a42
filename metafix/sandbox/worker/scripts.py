"""Runner: each item is one run of a script: its `argv`, `stdin`, `files` and the `outputs` to read back."""

from __future__ import annotations

import atexit
import builtins
import gc
import io
import json
import os
import sys
import tempfile
import threading
import traceback
from contextlib import suppress
from pathlib import Path
from types import ModuleType
from typing import Any, NoReturn

from .children import Children
from .observe import FLOOD, OUTPUT_KEPT, describe, frames, observed
from .project import Project
from .supervisor import Channel, how_it_ended


def run(job: dict[str, Any], project: Project, channel: Channel) -> None:
    children = Children(project, job["trace"], [])
    channel.ready()
    for item in job["items"]:
        folder = Path(tempfile.mkdtemp())
        _lay_out(item, folder)
        # A process for each case: only so are its modules fresh, and `os._exit` an ordinary way to end.
        child = os.fork()
        if child == 0:
            _become_script(item, folder, job, project)
        exit_code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        result = json.loads(_tail(folder / "report", FLOOD) or "{}")
        channel.share(result.pop("warmth", {}))
        children.add_lines(result)
        channel.send({**_left_behind(item, folder, exit_code), **result})


def _lay_out(item: dict[str, Any], folder: Path) -> None:
    (folder / "work").mkdir()
    (folder / "stdin").write_bytes(item["stdin"].encode(errors="surrogatepass"))
    for name, text in item["files"].items():
        path = folder / "work" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode(errors="surrogatepass"))


def _left_behind(item: dict[str, Any], folder: Path, exit_code: int) -> dict[str, Any]:
    if exit_code < 0:
        return {"fault": how_it_ended(exit_code)}
    files = {name: folder / "work" / name for name in item["outputs"]}
    written = [folder / "stdout", folder / "stderr", *files.values()]
    if any(path.is_file() and path.stat().st_size > FLOOD for path in written):
        return {"fault": f"printed more than {FLOOD // 1_000_000} MB"}
    return {
        "exit_code": exit_code,
        "stdout": _tail(folder / "stdout", FLOOD) or "",
        "output": _tail(folder / "stderr", OUTPUT_KEPT) or "",
        "files": {name: _tail(path, FLOOD) for name, path in files.items()},
    }


def _tail(path: Path, size: int) -> str | None:
    if not path.is_file():
        return None
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - size))
        return file.read().decode(errors="backslashreplace")


def _become_script(item: dict[str, Any], folder: Path, job: dict[str, Any], project: Project) -> NoReturn:
    exit_code, itself = 1, os.getpid()
    try:
        for number, name in enumerate(("stdin", "stdout", "stderr")):
            os.dup2(os.open(folder / name, os.O_RDWR | os.O_CREAT | os.O_APPEND), number)
            stream = getattr(sys, name)
            stream.reconfigure(encoding="utf-8", errors=stream.errors)
        os.chdir(folder / "work")
        sys.argv = [job["path"], *item["argv"]]
        result = observed(lambda: _run_main(job, project), job, project)
        exit_code = result.pop("exit_code", 1)
        _shut_down()
        if os.getpid() == itself:
            (folder / "report").write_text(json.dumps({**result, "warmth": project.imported()}))
    finally:
        os._exit(exit_code)


def _run_main(job: dict[str, Any], project: Project) -> dict[str, Any]:
    main = sys.modules["__main__"] = ModuleType("__main__")
    vars(main).update(__file__=job["path"], __package__=job["package"], __builtins__=builtins)
    if not job["package"]:
        sys.path.insert(0, os.path.dirname(job["path"]))
    try:
        exec(project.code(os.path.realpath(job["path"])), vars(main))
    except SystemExit as end:
        if end.code is None or isinstance(end.code, int):
            return {"exit_code": (end.code or 0) % 256}
        print(end.code, file=sys.stderr)
        return {"exit_code": 1}
    except (ImportError, SyntaxError) as error:
        if not _is_failure_to_load(error):
            raise
        return {"error": describe(error), "frames": frames(error, project), "loading": True}
    return {"exit_code": 0}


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
