"""Where reports go. A path is checked before any work, and a report never replaces anyone's source."""

import os
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from metafix.errors import SetupError
from metafix.records import History, Result
from metafix.report import junit, markdown, proposals
from metafix.report.screen import err
from metafix.source.files import write_atomically

SOURCE_SUFFIXES = frozenset({".py", ".pyi", ".yaml", ".yml", ".toml", ".cfg", ".ini"})
HEAD_BYTES = 100


@dataclass(frozen=True)
class Report:
    results: Sequence[Result]
    seconds: float
    patch: bytes
    histories: Callable[[], Sequence[History]]  # read only for the reports that need them
    root: Path = Path()


@dataclass(frozen=True)
class Format:
    render: Callable[[Report], bytes]
    opening: str  # by which an earlier report is known
    suffixes: tuple[str, ...]  # which no source, prompt or test has


def _html(report: Report) -> bytes:
    from metafix.report.html import render  # jinja2 takes a while to load

    return render(report.results, report.histories(), report.seconds).encode()


FORMATS = {
    "patch": Format(lambda report: report.patch, "--- a/", (".patch", ".diff")),
    "junit": Format(lambda report: junit.render(report.results, report.seconds), "<?xml", (".xml",)),
    "markdown": Format(
        lambda report: markdown.render(report.results, report.seconds).encode(), markdown.OPENING, ()
    ),
    "html": Format(_html, "<!doctype html>", (".html", ".htm")),
    "proposals": Format(
        lambda report: proposals.render(report.histories(), report.root), proposals.OPENING, ()
    ),
}


class ReportFiles:
    def __init__(self, paths: Mapping[str, Path | None], store_folder: Path) -> None:
        """`paths` are by format, which is also the flag's name."""
        self._paths = {name: path for name, path in paths.items() if path}
        taken: dict[Path, str] = {}
        for name, path in self._paths.items():
            try:
                if _is_stream(path):
                    continue
                real = Path(os.path.realpath(path))
                if (other := taken.setdefault(real, name)) != name:
                    raise SetupError(f"--{other} and --{name} both name {path}")
                if refusal := _refusal(path, real, FORMATS[name], store_folder):
                    raise SetupError(f"--{name} {path}: {refusal}")
                real.parent.mkdir(parents=True, exist_ok=True)
                tempfile.TemporaryFile(dir=real.parent).close()
            except OSError as error:
                raise SetupError(f"--{name} {path}: cannot be written ({error.strerror})") from None

    def write(self, report: Report) -> bool:
        """Whether all were written. One that fails is reported, and does not stop the others."""
        is_complete = True
        for name, path in self._paths.items():
            data = FORMATS[name].render(report)
            try:
                if _is_stream(path):
                    _append(path, data)
                else:
                    write_atomically({path: data})
            except OSError as error:
                err().error(f"--{name} {path}: cannot be written ({error.strerror})")
                is_complete = False
        return is_complete


def add_to_step_summary(report: Report) -> None:
    if path := os.environ.get("GITHUB_STEP_SUMMARY"):
        try:
            _append(Path(path), b"\n" + FORMATS["markdown"].render(report))
        except OSError as error:
            err().warning(f"GITHUB_STEP_SUMMARY cannot be written ({error.strerror})")


def _refusal(path: Path, real: Path, format: Format, store_folder: Path) -> str | None:
    if real.is_dir():
        return "is a folder"
    if {path.suffix.lower(), real.suffix.lower()} & SOURCE_SUFFIXES:
        return "a report cannot have the name of a source, task or configuration file"
    if real.is_relative_to(store_folder) or ".git" in real.parts:
        return "is inside the store" if real.is_relative_to(store_folder) else "is inside .git"
    if not real.exists():
        return None
    with real.open("rb") as file:
        head = file.read(HEAD_BYTES)
    has_only_a_reports_name = real.suffix.lower() in format.suffixes and real.stat().st_nlink == 1
    if head and not head.startswith(format.opening.encode()) and not has_only_a_reports_name:
        return "holds something other than an earlier report; remove it, or name another file"
    return None


def _is_stream(path: Path) -> bool:
    """Such as /dev/stdout or a shell's `>(...)`, which cannot be replaced by a rename."""
    is_descriptor = str(path) in ("/dev/stdout", "/dev/stderr") or path.parent == Path("/dev/fd")
    return is_descriptor or path.is_char_device() or path.is_fifo()


def _append(path: Path, data: bytes) -> None:
    with path.open("ab") as file:
        file.write(data)
