"""Where reports and exports go. A path is checked before any work, and no one else's file is replaced."""

import os
import re
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from metafix import project
from metafix.errors import SetupError
from metafix.records import History, Result
from metafix.report import junit, markdown, proposals
from metafix.report.screen import err
from metafix.source.diff import NO_FILE
from metafix.source.safe_write import contents, refuse_planted_link, write_if_unchanged
from metafix.store.store import Store

SOURCE_SUFFIXES = frozenset({".py", ".pyi", ".yaml", ".yml", ".toml", ".cfg", ".ini"})
PATCH_MARK = "# Written by metafix.\n"  # git and patch skip whatever comes before the first header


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
    opening: str  # a pattern for the start of the file, which only metafix would write


def _html(report: Report) -> bytes:
    from metafix.report.html import render  # jinja2 takes a while to load

    return render(report.results, report.histories(), report.seconds).encode()


def _patch(report: Report) -> bytes:
    return PATCH_MARK.encode() + report.patch if report.patch else b""


FORMATS = {
    "patch": Format(_patch, re.escape(PATCH_MARK)),
    "junit": Format(
        lambda report: junit.render(report.results, report.seconds), r'<\?xml.*\s<testsuites name="metafix"'
    ),
    "markdown": Format(
        lambda report: markdown.render(report.results, report.seconds).encode(), re.escape(markdown.OPENING)
    ),
    "html": Format(
        _html, r"<!doctype html>\n<html.*\n<head>\n(<meta .*\n)*<meta http-equiv.*\n<title>metafix: "
    ),
    "proposals": Format(
        lambda report: proposals.render(report.histories(), report.root),
        re.escape(proposals.OPENING) + r' \[(\]\}|\{"title": .*"body": "' + re.escape(markdown.OPENING) + ")",
    ),
}


class Output:
    """A file or stream that the user named. Making it, or writing it, raises SetupError if that is unsafe."""

    def __init__(self, label: str, path: Path, store_folder: Path, is_ours: Callable[[str], bool]) -> None:
        self._label, self._path, self._store_folder, self._is_ours = label, path, store_folder, is_ours
        with self._explained():
            if real := self._checked_path():
                self._replaceable(real)
                real.parent.mkdir(parents=True, exist_ok=True)
                tempfile.TemporaryFile(dir=real.parent).close()

    def write(self, data: bytes) -> None:
        # Checked again, since a run may have taken hours.
        with self._explained():
            if real := self._checked_path():
                write_if_unchanged({real: data}, {real: self._replaceable(real)})
            else:
                _append(self._path, data)

    def _checked_path(self) -> Path | None:
        """Return the file's real path, or None for a stream."""
        refuse_planted_link(self._path)
        if _is_stream(self._path):
            return None
        real = project.real_path(self._path)
        if real.is_dir():
            raise SetupError("is a folder")
        if {self._path.suffix.lower(), real.suffix.lower()} & SOURCE_SUFFIXES:
            raise SetupError("a report cannot have the name of a source, task or configuration file")
        if project.is_in_git(real):
            raise SetupError("is inside .git")
        if project.holds(self._store_folder, real):
            raise SetupError("is inside the store")
        return real

    def _replaceable(self, real: Path) -> bytes:
        """Return what the file holds, which must be nothing or an earlier output of this kind."""
        data = contents(real)
        if data not in (b"", NO_FILE) and not self._is_ours(data.decode(errors="replace")):
            raise SetupError("holds something other than an earlier report; remove it, or name another file")
        return data

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except SetupError as error:
            raise SetupError(f"{self._label} {self._path}: {error}") from None
        except OSError as error:
            raise SetupError(f"{self._label} {self._path}: cannot be written ({error.strerror})") from None


class ReportFiles:
    def __init__(self, paths: Mapping[str, Path | None], store_folder: Path) -> None:
        """`paths` are by format, which is also the flag's name."""
        self._outputs: dict[str, Output] = {}
        taken: dict[Path, str] = {}
        for name, path in paths.items():
            if not path:
                continue
            self._outputs[name] = Output(
                f"--{name}", path, store_folder, partial(_is_report, name, store_folder)
            )
            if not _is_stream(path) and (other := taken.setdefault(project.real_path(path), name)) != name:
                raise SetupError(f"--{other} and --{name} both name {path}")

    def write(self, report: Report) -> bool:
        """Return whether all were written. One that fails is reported, and does not stop the others."""
        is_complete = True
        for name, output in self._outputs.items():
            try:
                output.write(FORMATS[name].render(report))
            except SetupError as error:
                err().error(str(error))
                is_complete = False
        return is_complete


def add_to_step_summary(report: Report) -> None:
    if path := os.environ.get("GITHUB_STEP_SUMMARY"):
        try:
            _append(Path(path), b"\n" + FORMATS["markdown"].render(report))
        except OSError as error:
            err().warning(f"GITHUB_STEP_SUMMARY cannot be written ({error.strerror})")


def _is_report(name: str, store_folder: Path, text: str) -> bool:
    if re.match(FORMATS[name].opening, text):
        return True
    if name != "patch" or not Store.exists(store_folder):
        return False
    # A patch without the mark is metafix's if it holds nothing but the diffs of stored runs.
    with Store(store_folder) as store, store.database.displaying():
        for _, result in store.runs(0):
            text = text.replace(result.diff, "")
    return not text


def _is_stream(path: Path) -> bool:
    """Such as /dev/stdout or a shell's `>(...)`, which cannot be replaced by a rename."""
    is_descriptor = str(path) in ("/dev/stdout", "/dev/stderr") or path.parent == Path("/dev/fd")
    return is_descriptor or path.is_char_device() or path.is_fifo()


def _append(path: Path, data: bytes) -> None:
    with path.open("ab") as file:
        file.write(data)
