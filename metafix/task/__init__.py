"""From a command line to tasks: finds task files, pytest's arguments or a command, and loads each."""

import glob
import os
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from metafix import project
from metafix.credentials import in_command
from metafix.errors import SetupError
from metafix.records import Started
from metafix.source.history import tracked
from metafix.source.syntax import accept_syntax_of
from metafix.task.command import (
    EXAMPLE,
    Command,
    is_program,
    prefers_unittest,
    read_command,
    tool_variables,
    unittest_command,
)
from metafix.task.python import find_python, other_members, version_of
from metafix.task.schema import (
    Case,
    Limits,
    ModelSettings,
    Options,
    ProjectSettings,
    TaskFile,
    place,
    validated,
)
from metafix.task.task import STANDARD_INPUT, Issue, Kind, Target, Task, read_issue
from metafix.worker.messages import RunnerCall

_TEST_SUFFIXES = (".py", ".txt", ".rst", ".md")
# Other tools have a task.yaml too.
_TASK_KEY = re.compile(rb"^(target|tests|cases) *:|^\{|^\xff\xfe", re.MULTILINE)
_INPUTS, _EXPECTATIONS = ("input", "args", "kwargs", "call"), ("expected", "expected_py", "raises", "checks")
_KEYS_BY_KIND = {
    "function": {*_INPUTS, *_EXPECTATIONS, "name", "tolerance"},
    "script": {"name", "argv", "stdin", "files", "stdout", "exit_code", "output_files", "checks"},
    "prompt": {"name", "input", "expected", "checks"},
}
_RELATIVE_IMPORT = re.compile(rb"^\s*from\s+\.", re.MULTILINE)


@dataclass(frozen=True)
class Request:
    """A task that has been named but not read, since one bad task must not stop the others."""

    label: str
    file: Path | None = None
    command: Command | None = None
    tests: tuple[str, ...] = ()  # the paths among pytest's arguments, from the root
    pytest_args: tuple[str, ...] = ()
    python: str | None = None  # that was told to run pytest
    issue: Issue | None = None
    new_tests: Mapping[str, bytes] = field(default_factory=dict)

    def load(self, root: Path, settings: ProjectSettings, options: Options) -> Task:
        task = replace(self._plain(root, settings, options), label=self.label, issue=self.issue)
        return with_new_tests(task, self.new_tests, self.pytest_args) if self.new_tests else task

    def _plain(self, root: Path, settings: ProjectSettings, options: Options) -> Task:
        if self.file:
            return load_task(self.file, root, settings, options)
        if self.command:
            return _command_task(self.command, root, settings, options)
        options = options.model_copy(update={"python": options.python or self.python})
        task = _Loader(self.label, {"tests": self.tests or (".",)}, root, root).task(settings, options)
        return replace(task, pytest_args=self.pytest_args)


def discover(
    paths: Sequence[str], root: Path, choice: Sequence[str] = (), python: str | None = None
) -> list[Request]:
    """Return a task for each task file, and one for all the other paths together, which hold tests.

    `choice` holds pytest's options that choose among the tests.
    """
    files: list[Path] = []
    tests: list[str] = []
    for given in paths:
        path = Path(given.partition("::")[0])
        if os.path.isdir(path):
            found = [] if choice else _task_files(path)
            files += found
            tests += [] if found else [given]
        elif path.suffix.lower() in (".yaml", ".yml"):
            files.append(path)
        elif not os.path.exists(path) or is_program(path):
            cause = "holds no tests" if os.path.exists(path) else "no such file or folder"
            command = shlex.join(["python", *paths] if is_program(Path(paths[0])) else paths)
            raise SetupError(f"{given}: {cause}; a command goes after two dashes: metafix run -- {command}")
        elif path.suffix in _TEST_SUFFIXES:
            tests.append(given)
        else:
            raise SetupError(f"{given}: not a task file (.yaml), a folder or a pytest file")
    if files and choice and not tests:
        raise SetupError(f"{choice[0]} chooses among pytest's tests, and {files[0]} is a task file")
    if not paths and not choice:
        files = [f for f in _task_files(root) if os.access(f, os.R_OK) and _TASK_KEY.search(f.read_bytes())]
    by_label = {project.relative(file.parent.resolve() / file.name, root): file for file in files}
    requests = [Request(label, file) for label, file in by_label.items()]
    if tests or not files:
        requests.append(from_tests(tests, root, choice, python))
    return requests


def from_tests(paths: Sequence[str], root: Path, choice: Sequence[str], python: str | None) -> Request:
    """Return a task for these tests, or else for all, under the project's own runner."""
    request = _pytest([*paths, *choice], Path.cwd(), root)
    if not choice and prefers_unittest(root, partial(find_python, python, root)):
        return from_command(unittest_command(root, request.tests), root)
    return request


def from_issue(name: str, given: Sequence[Request], root: Path, python: str | None) -> Request:
    """Return a task for a bug report. It starts from the `given` task, or else from the tests it names."""
    issue = read_issue(name)
    if given[1:]:
        raise SetupError(f"--issue goes with one task, and these paths hold {len(given)}")
    if given:
        return replace(given[0], issue=issue)
    tests, label = list(issue.named_tests(root)), "the report" if name == STANDARD_INPUT else Path(name).name
    return replace(
        from_tests(tests, root, (), python), label=label, issue=replace(issue, has_start=bool(tests))
    )


def with_new_tests(task: Task, tests: Mapping[str, bytes], paths: Sequence[str] = ()) -> Task:
    """Return the task as one for the project's tests at `paths`, or else all, with `tests` among them."""
    root, paths = task.root, tuple(paths)
    command = unittest_command(root, paths) if prefers_unittest(root, lambda: task.python) else None
    task = replace(task, folder=root, file=None, target=None, cases=(), holdout=(), new_tests=tests)
    return replace(task, tests=paths or (".",), pytest_args=paths, command=command, unittest=command)


def from_command(command: Command, root: Path, choice: Sequence[str] = ()) -> Request:
    if command.is_pytest:
        return _pytest([*command.arguments, *choice], command.folder, root, command.chosen_python)
    if choice:
        raise SetupError(f"{choice[0]} chooses among pytest's tests, and `{command.text}` does not run them")
    return Request(command.text, command=command)


def are_paths(words: Sequence[str], root: Path, python: str | None) -> bool:
    """Return whether the words after `--` are paths. A package's folder may share a program's name."""
    path = Path(words[0].partition("::")[0])
    if path.is_dir():
        return "/" in words[0] or not read_command(words, root).installed(find_python(python, root))
    is_test = path.suffix in _TEST_SUFFIXES and not is_program(path)
    return is_test or path.suffix.lower() in (".yaml", ".yml") or words[0].startswith("-")


def as_before(started: Started, root: Path) -> Request:
    """Return the task of a stored run."""
    tests = {name: text.encode() for name, text in started.new_tests.items()}
    if not all(project.is_test_module(name, root) for name in tests):
        raise SetupError(f"run {started.run} would add a file that is not a test of this project's")
    if tests:
        paths = (path for path in started.paths if path in tests or os.path.isfile(root / path))
        request = Request(started.task, pytest_args=tuple(paths), new_tests=tests)
    elif started.command:
        stdin = root / started.stdin if started.stdin else None
        request = from_command(read_command(started.command, (root / started.folder).resolve(), stdin), root)
    else:
        request = discover([os.path.join(root, path) for path in started.paths], root)[0]
    return replace(request, label=started.task, issue=Issue(started.issue)) if started.issue else request


def _task_files(folder: Path) -> list[Path]:
    return [each for each in project.walk(folder) if project.is_task_file(each) and each.is_file()]


def _pytest(words: Sequence[str], folder: Path, root: Path, python: str | None = None) -> Request:
    """Return a task for pytest's arguments, with each path made to start at the root, where it runs."""
    arguments, tests = [], []
    for previous, word in zip(["", *words], words, strict=False):
        option, equals, value = word.partition("=") if word.startswith("-") else ("", "", word)
        file, mark, node = value.partition("::")
        if file and previous not in ("-k", "-m", "-p") and os.path.exists(folder / file):
            word = option + equals + project.relative((folder / file).resolve(), root) + mark + node
            if not option and not previous.startswith("--"):
                tests.append(word)
        elif file.endswith(".py") and not option:
            raise SetupError(f"{word}: no such file or folder")
        arguments.append(word)
    label = shlex.join(["pytest", *in_command(arguments, root)[0]])
    if tests and tests == arguments:
        label = " ".join(tests)
    return Request(label, tests=tuple(tests), pytest_args=tuple(arguments), python=python)


def load_task(path: Path, root: Path, settings: ProjectSettings, options: Options) -> Task:
    from metafix.task import reader  # slow to load, and most runs have no task file

    path = path.parent.resolve() / path.name
    label = project.relative(path, root)
    if not (data := reader.read(path, label)):
        raise SetupError(f"{label}: the file is empty; a task needs a target and cases")
    python = find_python(options.python, path.parent, project.marked_root(path.parent) or path.parent)
    accept_syntax_of(python, version_of(python))  # for the expressions in its cases
    return _Loader(label, data, path.parent, root, path).task(settings, options)


def _command_task(command: Command, root: Path, settings: ProjectSettings, options: Options) -> Task:
    """Return a task that wants the command to exit with 0."""
    chosen, folder = options.python or command.chosen_python, command.folder
    python = find_python(chosen, folder, root, default=command.interpreter or None)
    script = command.script(python)
    if script and not chosen and not command.interpreter and (script.parent / "python").is_file():
        python = script.parent / "python"  # an installed program runs in the environment that holds it
    is_own = script and script.suffix == ".py" and not script.is_relative_to(python.parent)
    is_target = script and is_own and not project.is_test_or_setup(Path(script.name), Path())
    task = _Loader(command.text, {"target": str(script)} if is_target else {}, folder, root).task(
        settings, options
    )
    if command.is_unittest:
        return replace(task, python=python, command=command, unittest=command, tests=(".",))
    case = Case.model_construct(name=command.text, argv=command.arguments)
    task = replace(task, variables=tool_variables(root))
    return replace(task, python=python, command=command, cases=(case,), places={case.name: command.text})


def with_runner(task: Task, runner: RunnerCall) -> Task:
    """Return a command's task as one for the tests that the command turned out to run."""
    python, *words = runner.words
    command = read_command(["python", *words], Path(runner.folder))
    # An environment that the command has only just made went with its view.
    found = Path(python) if os.path.exists(python) else task.python
    task = replace(
        task, python=found, target=None, cases=(), tests=(".",), variables=runner.variables, wrapper=task
    )
    if not command.is_pytest:
        return replace(task, unittest=command)
    request = _pytest(command.arguments, command.folder, task.root)
    return replace(task, folder=task.root, tests=request.tests or (".",), pytest_args=request.pytest_args)


class _Loader:
    def __init__(self, label: str, data: Any, folder: Path, root: Path, file: Path | None = None) -> None:
        self._label, self._data, self._folder, self._root, self._file = label, data, folder, root, file
        self._tree = project.marked_root(folder) or folder
        self._spec = validated(TaskFile, data, label) if file else TaskFile.model_construct(**data)

    def task(self, settings: ProjectSettings, options: Options) -> Task:
        spec = self._spec
        if self._file and not spec.cases and not spec.tests:
            raise self._error("the task has no cases; add 'cases' or 'tests'", "cases")
        for index, test in enumerate(spec.tests):
            if not os.path.exists(self._folder / test.partition("::")[0]):
                raise self._error(f"there is no test path {test}", "tests", index)
        target = self._target()
        places: dict[str, str] = {}
        flagged_model = {"name": options.model} if options.model else {}

        def chosen(key: str) -> Any:
            return getattr(spec if key in spec.model_fields_set else settings, key)

        def merged(key: str) -> dict[str, Any]:
            below, above = (getattr(layer, key).model_dump(exclude_unset=True) for layer in (settings, spec))
            return dict(below | above)

        patterns, base = chosen("edit"), self._folder if spec.edit else self._root
        python = find_python(options.python, self._folder, self._tree)
        found = self._found(target, patterns, base, python)
        return Task(
            label=self._label,
            root=self._root,
            folder=self._folder,
            file=self._file,
            python=python,
            target=target,
            goal=spec.goal.strip(),
            hints=(*chosen("hints"), *options.hint),
            cases=self._cases("cases", target, places),
            holdout=self._cases("holdout", target, places),
            places=places,
            tests=spec.tests,
            pytest_args=spec.tests,
            command=None,
            edit=self._editable(target, found),
            texts=self._texts(found, are_named=bool(patterns)),
            gates=chosen("gates"),
            # A task may hold back more than its project does, but never less.
            exclude=(*settings.exclude, *(line for line in spec.exclude if not line.startswith("!"))),
            data=spec.data and settings.data,
            allow=frozenset(chosen("allow")),
            imports=chosen("imports"),
            tolerance=chosen("tolerance"),
            model=ModelSettings.model_validate(merged("model") | flagged_model),
            limits=Limits(**merged("limits") | options.limits()),
            options=options,
        )

    def _target(self) -> Target | None:
        if not self._spec.target:
            if self._spec.cases or self._spec.holdout:
                raise self._error("cases need a 'target', such as dates.py::normalize_date", "cases")
            return None
        file, _, name = (part.strip() for part in self._spec.target.replace("\\", "/").partition("::"))
        path = Path(os.path.normpath(self._folder / file))
        if not os.path.isfile(path):
            raise self._error(f"there is no file {file} beside the task; write FILE.py::FUNCTION", "target")
        path = path.parent.resolve() / path.name
        if path.suffix.lower() in (".txt", ".md") and not name:
            return Target("prompt", path, "", path.parent)
        if path.suffix != ".py":
            raise self._error("the target must be a .py file, or a prompt in .txt or .md", "target")
        name = name.removesuffix("()").replace("::", ".")
        if "::" in self._spec.target and not all(part.isidentifier() for part in name.split(".")):
            raise self._error(f"'{name}' is not a function or Class.method", "target")
        return Target("function" if name else "script", path, name, _import_root(path))

    def _cases(self, key: str, target: Target | None, places: dict[str, str]) -> tuple[Case, ...]:
        named = []
        for index, case in enumerate(getattr(self._spec, key)):
            assert target
            if fault := _misfit(case, target.kind):
                raise self._error(fault, key, index)
            for file, text in case.files.items():
                if text is None and not os.path.exists(self._folder / file):
                    raise self._error(f"there is no file {file} beside the task", key, index)
            name = case.name.strip() or f"{key.removesuffix('s')} {index + 1}"
            if name in places:
                raise self._error(f"the name '{name}' is already used at {places[name]}", key, index)
            places[name] = place(self._label, self._data, (key, index))
            named.append(case.model_copy(update={"name": name}))
        return tuple(named)

    def _found(self, target: Target | None, patterns: Sequence[str], base: Path, python: Path) -> list[Path]:
        """Return the files among which are those that may change."""
        if target and target.kind == "prompt":
            return []
        if patterns:
            return [path for pattern in patterns for path in self._matching(pattern, base)]
        if target and self._file:
            package = target.import_root / target.path.relative_to(target.import_root).parts[0]
            return [target.path, *self._walk(package)]
        trees = [self._tree, *other_members(self._tree, python)]
        return [*([target.path] if target else []), *(path for tree in trees for path in self._walk(tree))]

    def _texts(self, found: Sequence[Path], are_named: bool) -> tuple[Path, ...]:
        """Return the text files that may change: those that `edit` names, or a package's tracked ones."""
        tree = self._tree
        others = [path for path in found if path.suffix != ".py" and not project.is_off_limits(path, tree)]
        if not are_named:
            others = [path for path in others if project.is_in_package(path, tree)]
            known = tracked(tree) if others else set()
            others = [path for path in others if project.relative(path, tree) in known]
        return tuple(path for path in others if path.is_file() and not path.is_symlink())

    def _editable(self, target: Target | None, found: Sequence[Path]) -> tuple[Path, ...]:
        if target and target.kind == "prompt":
            return (target.path,)
        test_files = {(self._folder / test.partition("::")[0]).resolve() for test in self._spec.tests}
        # Beside plain cases, a folder called tests that holds the task itself holds the code as well.
        within = self._folder if self._file and not self._spec.tests else self._tree
        by_real_path: dict[Path, Path] = {}
        for path in found:
            is_code = path.suffix == ".py" and path.is_file() and path.resolve() not in test_files
            is_target = target and path == target.path and not self._spec.tests
            if is_code and (is_target or not project.is_test_or_setup(path, within)):
                by_real_path.setdefault(path.resolve(), path)
        if not by_real_path and not self._file:
            raise SetupError(
                f"{self._tree} has no Python file to edit, besides tests; run metafix in your project, "
                f"or give it a command that crashes: {EXAMPLE}"
            )
        if not by_real_path:
            raise self._error("there is no Python file to edit; tests and their set-up never change", "edit")
        return tuple(by_real_path.values())

    def _matching(self, pattern: str, base: Path) -> list[Path]:
        names = glob.glob(pattern, root_dir=base, recursive=True) if "\0" not in pattern else []
        if not names:
            raise self._error(f"'edit' names {pattern}, which matches no file", "edit")
        matches = (Path(os.path.normpath(base / name)) for name in sorted(names))
        return [path for match in matches for path in (match, *self._walk(match))]

    def _walk(self, folder: Path) -> list[Path]:
        """Return the folder's files, less links that leave the project: nobody asked for those to change."""
        homes = (folder, self._tree, self._root)
        return [
            path
            for path in project.walk(folder)
            if not path.is_symlink() or any(project.holds(home, path) for home in homes)
        ]

    def _error(self, cause: str, *location: int | str) -> SetupError:
        return SetupError(f"{place(self._label, self._data, location)}: {cause}")


def _misfit(case: Case, kind: Kind) -> str | None:
    """Return why a case does not suit a kind of target, if it does not."""
    allowed = _KEYS_BY_KIND[kind]
    if stray := sorted(case.model_fields_set - allowed):
        hint = "; name a function as file.py::function" if kind == "script" else ""
        return f"'{stray[0]}' does not apply to a {kind} target{hint}"
    if kind != "script" and not any(map(case.has, _EXPECTATIONS)):
        return f"this case expects nothing; add {' or '.join(k for k in _EXPECTATIONS if k in allowed)}"
    if kind == "function" and not any(map(case.has, _INPUTS)):
        return "this case has no input; add input, args, kwargs or call (args: [] for no arguments)"
    if kind == "prompt" and not (isinstance(case.input, str) and isinstance(case.expected, str | None)):
        return "a prompt's case needs text as its 'input', and as its 'expected' if it has one"
    return None


def _import_root(path: Path) -> Path:
    folder = path.parent
    # A relative import makes a package even of a folder with no __init__.py.
    if os.access(path, os.R_OK) and _RELATIVE_IMPORT.search(path.read_bytes()):
        folder = folder.parent
    while (folder / "__init__.py").is_file() and folder != folder.parent:
        folder = folder.parent
    return folder
