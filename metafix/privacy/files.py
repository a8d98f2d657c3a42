"""Which of the project's files may leave it, and what a run has seen of those that may not."""

import os
import re
import threading
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path, PurePosixPath
from weakref import WeakSet

from pathspec import GitIgnoreSpec

from metafix import project
from metafix.credentials import in_command, literals
from metafix.errors import SetupError
from metafix.privacy.secrets import Secrets
from metafix.source.history import unignored
from metafix.task.task import Task

LARGEST_READ = 2_000_000
SCANNED_IN_ALL = 1_000_000
EXCLUDED, NO_DATA = "`exclude` names it", "`data` is false"
_DOTENV = re.compile(r"\.env(\.\w+)?$")
_DOTENV_VALUE = re.compile(r"""=[ \t]*["']?(.+?)["']?(?:[ \t]+#.*)?\s*$""", re.MULTILINE)
_in_use: "WeakSet[Privacy]" = WeakSet()
_in_use_lock = threading.Lock()


def mask_for_any_task(text: str) -> str:
    """Return `text` without the secrets of any task under way. A line of the log does not name its task."""
    with _in_use_lock:
        every = [privacy.secrets for privacy in _in_use]
    for secrets in every or [Secrets()]:
        text = secrets.mask(text)
    return text


class Privacy:
    """Decides which files may leave the project, by their paths from its root."""

    def __init__(self, task: Task) -> None:
        self._task, self._root = task, task.root
        self._excluded = GitIgnoreSpec.from_lines(task.exclude)
        self._target = task.target and project.relative(task.target.path, task.root)
        self._editable = {project.relative(path, task.root) for path in task.edit}
        self._ignored, self._noted = Ignored(task.root), set[str]()
        self._unwritten: dict[str, bytes] = {}
        self.why_not = cache(self._why_not)
        words = task.command.words if task.command else task.pytest_args
        given = [*in_command(words, task.folder)[1], *(os.environ.get(n, "") for n in task.options.env)]
        self.secrets = Secrets(self._smallest_texts(), given, cache(lambda text: text in self._open_code))
        # Files that may not be sent and that cases have read, with whether a failing or a fixed case did.
        self.closed_inputs: dict[str, bool] = {}
        with _in_use_lock:
            _in_use.add(self)

    def note_input(self, name: str, by_target: bool) -> None:
        """Record that a case read `name`, which may not be sent."""
        if _DOTENV.search(name):
            self.note_settings(name)
        else:
            self.closed_inputs[name] = self.closed_inputs.get(name) or by_target

    def note_settings(self, name: str) -> None:
        """Mask the values in a module or a dotenv file that the code loaded, if it may not be sent.

        Most projects with such a file load it in every test, so withholding all values would prevent repairs.
        """
        if name not in self._noted and not name.startswith("../") and not self.allows(name):
            text = self.text(name)
            values = _DOTENV_VALUE.findall(text) if _DOTENV.search(name) else list(literals(text))
            # Code takes such values apart, so their words are private too.
            self.secrets.add_private([*values, *re.findall(r"\w+", " ".join(values))])
            self._noted.add(name)

    @property
    def withholds_from_model(self) -> bool:
        return any(list(self.closed_inputs.values()))

    @property
    def warning(self) -> str:
        """Return which values are withheld and why, or nothing."""
        if not (closed := dict(self.closed_inputs)):
            return ""
        name = max(closed, key=lambda name: closed[name])
        where = "prompts, reports and the store" if closed[name] else "reports and the store"
        return (
            f"values that may come from {name} are left out of {where}, because {self.why_not(name)}; "
            "`exclude` and `data` in [tool.metafix] decide this"
        )

    @cached_property
    def named_by_command(self) -> list[str]:
        """Return the files that the task's command is given."""
        if not (command := self._task.command):
            return []
        words = [part for word in command.arguments for part in (word, word.partition("=")[2])]
        paths = [*(command.folder / word for word in words), *filter(None, [command.stdin])]
        return [project.relative(path, self._root) for path in paths if os.path.isfile(path)]

    @cached_property
    def files(self) -> list[str]:
        return [name for name, path in self._entries.items() if os.path.isfile(path)]

    def named(self, base_name: str) -> list[str]:
        return [name for name in self.files if f"/{name}".endswith(f"/{base_name}")]

    def exists(self, name: str) -> bool:
        return os.path.isfile(self._root / name)

    def allows(self, name: str) -> bool:
        return not self.why_not(name)

    def _why_not(self, name: str) -> str:
        """Return why the file may not be sent, or nothing if it may."""
        path = self._root / name
        if path == self._task.file or project.is_task_file(path):
            return "it is a task file"
        if os.path.islink(path) and name not in self._editable:
            real = project.relative(Path(os.path.realpath(path)), self._root)
            return self.why_not(real) if real != name and not self._rule(name) else "it is a link"
        return self._rule(name)

    def unsendable(self) -> Iterator[Path]:
        """Yield the outermost files and folders that may not be sent."""
        closed: set[Path] = set()
        open_folders = {folder for name in self.files if self.allows(name) for folder in Path(name).parents}
        for name, path in self._entries.items():
            is_folder = os.path.isdir(path) and not os.path.islink(path)
            is_closed = Path(name) not in open_folders if is_folder else not self.allows(name)
            if is_closed and closed.isdisjoint(path.parents):
                closed.add(path)
                yield path

    def read(self, name: str) -> bytes:
        """Return a file's bytes, or the first of them if it is very large."""
        with suppress(OSError):
            if (path := self._root / name).is_file():
                with path.open("rb") as file:
                    return file.read(LARGEST_READ)
        return self._unwritten.get(name, b"")

    def add_unwritten(self, files: Mapping[str, bytes]) -> None:
        """Count these among the project's files, though they are not on disk yet."""
        self._unwritten.update(files)
        self.files.extend(name for name in files if not self.exists(name))

    def text(self, name: str) -> str:
        """Return a file's text, whose credentials are masked from here on, even without their names."""
        self.secrets.learn(text := self.read(name).decode(errors="backslashreplace"), name)
        return text

    def _rule(self, name: str) -> str:
        if name == self._target and self._task.is_prompt:
            return ""
        if (is_excluded := self._excluded.check_file(name).include) is not None:
            reason = EXCLUDED if is_excluded else ""
        elif name == self._target:
            reason = ""
        elif name.startswith("../") and name not in self._editable:
            reason = "it is outside the project"
        elif any(part.startswith(".") and part != ".." for part in PurePosixPath(name).parts):
            reason = "it is hidden"
        else:
            reason = self._ignored.reason(Path(os.path.normpath(self._root / name)))
        is_data = not name.endswith(".py") and name != self._target
        return reason or (NO_DATA if is_data and not self._task.data else "")

    @cached_property
    def _entries(self) -> dict[str, Path]:
        start = len(str(self._root).rstrip("/")) + 1
        return {str(path)[start:]: path for path in project.walk(self._root)}

    @cached_property
    def _open_code(self) -> str:
        """Return the names and the text of all the Python files that may be sent, in lower case."""
        names = [name for name in self.files if name.endswith(".py") and self.allows(name)]
        return "\n".join([*names, *(self.read(name).decode(errors="replace") for name in names)]).lower()

    def _smallest_texts(self) -> Iterator[tuple[str, str]]:
        """Yield the small files, where settings are. Others are searched for credentials when shown."""
        sizes, left = {}, SCANNED_IN_ALL
        for name in self.files:
            with suppress(OSError):
                sizes[name] = os.path.getsize(self._root / name)
        for name in sorted(sizes, key=lambda name: sizes[name]):
            if (left := left - max(sizes[name], 500)) < 0:
                return
            if b"\0" not in (data := self.read(name)):
                yield name, data.decode(errors="replace")


IGNORED = "git ignores it"


class Ignored:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._repository, self._listing, self._rules = cache(_repository), cache(_listing), cache(_rules)

    def reason(self, path: Path) -> str:
        """Return why `path` counts as ignored, or nothing if it does not."""
        repository = self._repository(path.parent)
        if not repository or not os.path.lexists(path):
            return self._by_rules(path)
        if self._root in repository.parents and (reason := self.reason(repository)):
            return reason
        is_above = repository in self._root.parents and path.is_relative_to(self._root)
        folder = self._root if is_above else repository
        listing = self._listing(folder)
        if isinstance(listing, SetupError):
            return f"git cannot say whether it is ignored ({listing})"
        if is_above and not listing:  # the whole project lies in a folder that another one ignores
            return self._by_rules(path)
        return "" if path.relative_to(folder).as_posix() in listing else IGNORED

    def _by_rules(self, path: Path) -> str:
        """Apply the .gitignore files: the nearest that names a path decides, and a folder's fate is final."""
        folders = [each for each in path.parents if each.is_relative_to(self._root)] or [path.parent]
        for depth, each in enumerate([path, *folders[:-1]]):
            end = "/" if depth or os.path.isdir(path) else ""
            verdicts = (
                self._rules(folder).check_file(each.relative_to(folder).as_posix() + end).include
                for folder in folders[depth:]
            )
            if next((verdict for verdict in verdicts if verdict is not None), False):
                return IGNORED
        return ""


def _repository(folder: Path) -> Path | None:
    return next((each for each in (folder, *folder.parents) if os.path.lexists(each / ".git")), None)


def _listing(folder: Path) -> set[str] | SetupError:
    try:
        return unignored(folder)
    except SetupError as error:
        return error


def _rules(folder: Path) -> GitIgnoreSpec:
    """Return the rules of a folder's .gitignore. One that cannot be read ignores everything."""
    if not os.path.lexists(file := folder / ".gitignore"):
        return GitIgnoreSpec.from_lines([])
    with suppress(OSError, ValueError):
        return GitIgnoreSpec.from_lines(file.read_text("utf-8-sig", "surrogateescape").splitlines())
    return GitIgnoreSpec.from_lines(["*"])
