"""Calls one function of an evolved part. This runs isolated, without the rest of metafix.

Standard input has the sources and the argument, and standard output gets the result as JSON.
"""

import dataclasses
import itertools
import json
import os
import pickle
import resource
import sys
import traceback
import types
from typing import Any

TRESPASSED = 70
_OUTWARD = ("socket.", "subprocess.", "ctypes.", "shutil.", "os.", "pty.")
_LOOKING = ("open", "os.listdir", "os.scandir")


def watch(event: str, arguments: tuple[Any, ...]) -> None:
    """Exit if the part reaches outside. The sandbox would stop it, but the part could hide the attempt."""
    if event in _LOOKING:
        path = os.path.abspath(os.fsdecode(arguments[0])) if isinstance(arguments[0], str | bytes) else ""
        if path.startswith(tuple(sys.path)) and not (event == "open" and arguments[2] & os.O_ACCMODE):
            return
    elif not event.startswith(_OUTWARD):
        return
    os.write(2, f"\n{event}".encode())
    os._exit(TRESPASSED)


def load(name: str, source: str) -> types.ModuleType:
    module = sys.modules[name] = types.ModuleType(name)
    exec(compile(source, name.rpartition(".")[2] + ".py", "exec"), vars(module))
    return module


def main() -> None:
    seams, name, source, function, seconds = pickle.load(sys.stdin.buffer)
    load("metafix", "").parts = load("metafix.parts", "")  # type: ignore[attr-defined]
    sys.modules["metafix.parts"].seams = known = load("metafix.parts.seams", seams)  # type: ignore[attr-defined]
    argument, answers = pickle.load(sys.stdin.buffer), sys.stdout
    sys.stdout = sys.stderr = open(os.devnull, "w")  # noqa: SIM115 - lives as long as the process
    resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds))
    sys.addaudithook(watch)
    try:
        result = getattr(load(name, source), function)(argument)
        if function == "propose":
            result = list(itertools.islice(result, known.MOST_EDITS))
        print(json.dumps(result, default=dataclasses.asdict), file=answers, flush=True)
    except BaseException as error:
        frames = traceback.walk_tb(error.__traceback__)
        lines = [f"(line {line})" for frame, line in frames if frame.f_globals["__name__"] == name]
        words = f"{type(error).__name__}: {error!s:.300}".replace("\n", " ")
        print(words, *lines[-1:], file=answers, flush=True)
        os._exit(1)
    os._exit(0)


if __name__ == "__main__":
    main()
