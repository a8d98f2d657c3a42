"""Reads a command's output: the errors that a checker reports by file and line, and tracebacks."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace

from metafix.worker.messages import Frame

_ON_ONE_LINE = re.compile(r"\s*(?P<path>[^\s:][^:]*):(?P<line>\d+)(?::\d+)*:?\s+(?:- )?(?P<message>\S.*)")
_UNDER_ITS_MESSAGE = re.compile(r"\s*--> (?P<path>[^:]+):(?P<line>\d+)\S*")  # as ruff and ty print it
_FRAME = re.compile(r'^ +File "(.+)", line (\d+), in (\S+)', re.MULTILINE)

# From a path as printed to the project's name for that file; nothing if it is not the project's.
Resolve = Callable[[str], str]


@dataclass(frozen=True)
class Diagnostic:
    path: str
    line: int
    message: str
    notes: tuple[str, ...] = ()

    @property
    def key(self) -> tuple[str, str]:
        """Return what stays the same when lines move."""
        return self.path, re.sub(r"\b\d+\b", "", self.message)


def diagnostics(output: str, resolve: Resolve) -> list[Diagnostic]:
    found: list[Diagnostic] = []
    lines = output.splitlines()
    for above, line in zip(["", *lines], lines, strict=False):
        match = _UNDER_ITS_MESSAGE.fullmatch(line) or _ON_ONE_LINE.fullmatch(line)
        if not match or not (path := resolve(match["path"])):
            continue
        message = match.groupdict().get("message", above).strip()
        if not message.startswith("note:"):
            found.append(Diagnostic(path, int(match["line"]), message))
        elif found:
            found[-1] = replace(found[-1], notes=(*found[-1].notes, message))
    return found


def last_traceback(output: str, resolve: Resolve) -> list[Frame] | None:
    """Return the project's frames in the last traceback, or None if there is no traceback."""
    _, header, text = output.rpartition("Traceback (most recent call last):")
    frames = (Frame(resolve(path), int(line), function) for path, line, function in _FRAME.findall(text))
    return [frame for frame in frames if frame.path] if header else None
