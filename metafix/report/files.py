"""Sends reports where they were asked for. A path is checked first, and no one else's file is replaced."""

import hashlib
import os
import re
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from metafix import project
from metafix.errors import SetupError
from metafix.report import FORMATS, documents
from metafix.report.documents import Report
from metafix.report.screen import err, visible
from metafix.source.diff import NO_FILE
from metafix.source.files import contents, refuse_planted_link, write_if_unchanged
from metafix.store import Store
from metafix.text import clip

SOURCE_SUFFIXES = frozenset({".py", ".pyi", ".yaml", ".yml", ".toml", ".cfg", ".ini"})
MOST_NOTES = 10  # of one level, which is all that GitHub shows for a step
_DIGEST = "\n[digest]: #"  # Markdown does not show the definition of a link
_IN_TEXT = str.maketrans({"%": "%25", "\r": "%0D", "\n": "%0A"})
_IN_PROPERTY = _IN_TEXT | str.maketrans({":": "%3A", ",": "%2C"})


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

    def keep_earlier(self) -> bool:
        """Return whether the file holds an earlier output, and if so warn that it stays."""
        with self._explained():
            real = self._checked_path()
            if not real or self._replaceable(real) in (b"", NO_FILE):
                return False
        err().warning(f"{self._label} {self._path} is left as an earlier run wrote it")
        return True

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
    def __init__(self, paths: Mapping[str, Path], store_folder: Path) -> None:
        """Check the paths, which are given by format."""
        self._outputs: dict[str, Output] = {}
        taken: dict[Path, str] = {}
        for name, path in paths.items():
            is_ours = partial(_is_report, name, store_folder)
            self._outputs[name] = Output(f"--{name}", path, store_folder, is_ours)
            if not _is_stream(path) and (other := taken.setdefault(project.real_path(path), name)) != name:
                raise SetupError(f"--{other} and --{name} both name {path}")

    def publish(self, report: Report) -> bool:
        """Write the reports of a run that has just ended, and tell GitHub if this is its job."""
        is_complete = self.write(report)
        _tell_github(report)
        return is_complete

    def write(self, report: Report) -> bool:
        """Return whether all were written. One that fails is reported, and does not stop the others."""
        is_complete = True
        # Cut short by an error or an interrupt, a run has not found that there is nothing to change.
        has_patch = any(result.diff or result.suggestion for result in report.results)
        is_void = not has_patch and any(result.exit_code > 1 for result in report.results)
        for name, output in self._outputs.items():
            try:
                if is_void and FORMATS[name].holds_patches and output.keep_earlier():
                    continue
                output.write(_rendered(name, report))
            except SetupError as error:
                err().error(str(error))
                is_complete = False
        return is_complete


def _rendered(name: str, report: Report) -> bytes:
    data: bytes = getattr(documents, FORMATS[name].function)(report)
    return data + _digest_line(data) if FORMATS[name].has_digest else data


def _digest_line(data: bytes) -> bytes:
    return f"{_DIGEST}{hashlib.sha256(data).hexdigest()[:12]}\n".encode()


def _is_report(name: str, store_folder: Path, text: str) -> bool:
    """Return whether metafix wrote `text` as a report of this format, and nobody has edited it since."""
    if re.match(FORMATS[name].opening, text):
        body, has_digest, _ = text.rpartition(_DIGEST)
        return not has_digest or text == body + _digest_line(body.encode()).decode()
    if name != "patch" or not Store.exists(store_folder):
        return False
    # A patch without the mark is metafix's if it holds nothing but the diffs of stored runs.
    with Store(store_folder) as store, store.database.displaying():
        for _, result in store.runs(0):
            text = text.replace(result.diff, "")
    return not text


def _is_stream(path: Path) -> bool:
    """Return whether a rename cannot replace the path, as with /dev/stdout or a shell's `>(...)`."""
    is_descriptor = str(path) in ("/dev/stdout", "/dev/stderr") or path.parent == Path("/dev/fd")
    return is_descriptor or path.is_char_device() or path.is_fifo()


def _append(path: Path, data: bytes) -> None:
    with path.open("ab") as file:
        file.write(data)


def _tell_github(report: Report) -> None:
    """In a GitHub job, add the report to the step's summary, and annotate the faulty lines."""
    if path := os.environ.get("GITHUB_STEP_SUMMARY"):
        try:
            _append(Path(path), b"\n" + _rendered("markdown", report))
        except OSError as error:
            err().warning(f"GITHUB_STEP_SUMMARY cannot be written ({error.strerror})")
    if os.environ.get("GITHUB_ACTIONS") != "true":
        return
    workspace = Path(os.environ.get("GITHUB_WORKSPACE", report.root)).resolve()
    for result in report.results:
        account, has_patch = report.tell(result), bool(result.diff or result.suggestion)
        sections = account.only("failed", "patch", "suggestion", "doubts").sections
        text = "\n\n".join(str(item) for items in sections.values() for item in items)
        title = f"metafix: {account.status}" if has_patch else "metafix: the likeliest line"
        # Without a patch, or with a doubt, the line is only a suspect.
        level = "error" if result.diff and not result.doubts else "warning"
        for place in result.places[: MOST_NOTES if has_patch else 1]:
            file = project.relative(report.root / place["path"], workspace)
            runner_command(level, clip(text, 3000), file=file, line=str(place["line"]), title=title)


def runner_command(name: str, text: str, **properties: str) -> None:
    """Send a command to GitHub's runner. It is the one way past `Screen`, which makes them inert."""
    listed = ",".join(f"{key}={visible(value).translate(_IN_PROPERTY)}" for key, value in properties.items())
    print(f"::{name} {listed}::{visible(text).translate(_IN_TEXT)}", file=sys.stderr, flush=True)
