"""The `sitecustomize` of the Pythons that a case starts, where they must be redirected, traced or contained.

It stands alone and imports next to nothing, so that the child is as it would be without it.
"""

import marshal
import os
import sys
from importlib.machinery import SourceFileLoader

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from typing import Any

READING_EVENTS = frozenset(["open", "sqlite3.connect", "subprocess.Popen", "os.system"])


def redirect(prefix: str, areas: "list[str]") -> None:
    """Lead imports to the copy of the project, since an editable install points at the user's files."""
    if not prefix:
        return
    folders = tuple(os.path.join(area, "") for area in areas)

    def twin(path: "Any") -> "Any":
        copy = prefix + os.path.realpath(path) if isinstance(path, str) and path else prefix
        is_copied = (copy[len(prefix) :] + "/").startswith(folders) and os.path.realpath(copy) == copy
        return copy if is_copied and os.path.exists(copy) else path

    def make_loader(loader: SourceFileLoader, fullname: str, path: str) -> None:
        loader.name, loader.path = fullname, path if "site-packages" in str(path) else twin(path)

    sys.path[:] = map(twin, sys.path)
    SourceFileLoader.__init__ = make_loader  # type: ignore[method-assign, assignment]


def paths_read(event: str, arguments: "tuple[Any, ...]") -> "list[str]":
    """Return the paths that an audit event may read: one that is opened, or the words of a command."""
    try:
        if event == "open":
            names = [] if arguments[2] & os.O_WRONLY else [os.fsdecode(arguments[0])]
        elif event == "sqlite3.connect":
            from urllib.parse import unquote, urlsplit

            name = os.fsdecode(arguments[0])
            names = [unquote(urlsplit(name).path) if name.startswith("file:") else name]
        elif event in ("subprocess.Popen", "os.system"):
            command, folder = (arguments[:1], "") if event == "os.system" else arguments[1:3]
            words = [os.fsdecode(word) for word in command]
            words += " ".join(words).translate(dict.fromkeys(b"=<;|'\"", " ")).split()
            names = [os.path.join(os.fsdecode(folder or ""), word) for word in words]
        else:
            return []
        return [os.path.abspath(name) for name in names]
    except (TypeError, ValueError, OSError):  # a descriptor, for one
        return []


def log_lines(names: "Mapping[str, str]", log: str) -> None:
    """Log each line that is reached, and as line 0 each path that is read.

    They are written at once, since a child is often killed or skips its clean-up.
    """
    import threading

    seen: set[tuple[str, int]] = set()
    known: dict[str, str] = {}

    def write(entry: "tuple[str, int]") -> None:
        if entry not in seen:
            seen.add(entry)
            try:
                with open(log, "ab") as output:
                    output.write(marshal.dumps(entry))
            except OSError:  # the job is over
                pass

    def on_event(frame: "Any", event: str, argument: object) -> "Any":
        file = frame.f_code.co_filename
        if file not in known:
            known[file] = names.get(os.path.realpath(file), "")
        if not known[file]:
            return None
        if event != "call" and frame.f_lineno:
            write((known[file], frame.f_lineno))
        return on_event

    def on_audit(event: str, arguments: "tuple[Any, ...]") -> None:
        for path in paths_read(event, arguments):
            write((path, 0))

    sys.addaudithook(on_audit)
    threading.settrace(on_event)
    sys.settrace(on_event)


def lead_children(folder: str) -> None:
    """Put a folder first on the PYTHONPATH of every process that this one starts."""
    import subprocess

    start = subprocess.Popen.__init__

    def leading(python_path: "Any") -> str:
        others = os.fsdecode(python_path).split(os.pathsep) if python_path else []
        return os.pathsep.join(dict.fromkeys([folder, *others]))

    def start_prepared(popen: "Any", *arguments: "Any", **options: "Any") -> None:
        # Tests often give a child an environment of their own making, and so does tox.
        variables = os.environ if options.get("env") is None else options["env"]
        if variables.get("PYTHONPATH") != leading(variables.get("PYTHONPATH")):
            options["env"] = {**variables, "PYTHONPATH": leading(variables.get("PYTHONPATH"))}
        start(popen, *arguments, **options)

    os.environ["PYTHONPATH"] = leading(os.environ.get("PYTHONPATH"))
    subprocess.Popen.__init__ = start_prepared  # type: ignore[method-assign, assignment]


def sibling(name: str) -> "Any":
    """Load a module of the worker's that stands alone."""
    path = os.path.join(os.path.dirname(os.path.realpath(__file__)), f"{name}.py")
    module = sys.modules[f"_metafix_{name}"] = type(sys)(f"_metafix_{name}")
    SourceFileLoader(module.__name__, path).exec_module(module)
    return module


def main() -> None:
    folder = os.path.dirname(__file__)
    with open(os.path.join(folder, "settings"), "rb") as file:
        prefix, areas, fallback_path, traced, log, spy, rules = marshal.load(file)
    sys.path[:] = [entry for entry in sys.path if entry != folder] + list(fallback_path)
    redirect(prefix, areas)
    if rules:
        containment = sibling("containment")
        containment.Containment(containment.ContainmentRules(*rules), folder)
    if spy:
        lead_children(folder)
        sibling("spy").install(*spy)
    if traced:
        log_lines(traced, log)
    ours = sys.modules.pop(__name__)
    try:
        import sitecustomize  # type: ignore[import-not-found]  # noqa: F401 - the one that this hides
    except ImportError:
        sys.modules[__name__] = ours


if __name__ == "sitecustomize":
    main()
