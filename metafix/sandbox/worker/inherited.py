"""The `sitecustomize` of every Python that a case starts: serves the candidate's text and records lines.

It stands alone and imports next to nothing, so that the child is as it would be without it.
"""

import marshal
import os
import sys
from importlib.machinery import ModuleSpec, SourceFileLoader

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def serve_imports(texts: "dict[str, str]") -> None:
    from_disk = SourceFileLoader.get_code

    def get_code(loader: SourceFileLoader, fullname: str) -> "Any":
        path = os.path.realpath(loader.path)
        if path in texts:
            return compile(texts[path], path, "exec", dont_inherit=True)
        return from_disk(loader, fullname)

    SourceFileLoader.get_code = get_code  # type: ignore[method-assign, assignment]


class Script:
    """Python reads a script straight from disk, unless a path hook claims it as it would a zip file."""

    def __init__(self, text: str) -> None:
        self._text, self._path = text, os.path.abspath(sys.argv[0])

    def claim(self, entry: str) -> "Any":
        if os.path.abspath(entry) != self._path:
            raise ImportError
        return self

    def find_spec(self, name: str, target: object = None) -> "Any":
        spec = ModuleSpec(name, self, origin=self._path)  # type: ignore[arg-type]
        return spec if name == "__main__" else None

    def get_code(self, name: str) -> "Any":
        itself = "__import__('sys').path_importer_cache[__import__('sys').path[0]]"
        return compile(f"{itself}.run(globals())", "<metafix>", "exec")

    def run(self, namespace: "dict[str, Any]") -> None:
        sys.path[0] = os.path.dirname(os.path.realpath(self._path))
        namespace.update(__spec__=None, __package__=None, __loader__=SourceFileLoader("__main__", self._path))
        exec(compile(self._text, self._path, "exec", dont_inherit=True), namespace)

    def exec_module(self, module: object) -> None:
        """Never called, but a loader is known by it."""


def record_lines(paths: "set[str]", folder: str) -> None:
    import atexit

    lines: dict[str, set[int]] = {}
    real: dict[str, str] = {}

    def on_event(frame: "Any", event: str, argument: object) -> "Any":
        file = frame.f_code.co_filename
        if file not in real:
            real[file] = os.path.realpath(file)
        if real[file] not in paths:
            return None
        if event != "call":
            lines.setdefault(real[file], set()).add(frame.f_lineno)
        return on_event

    @atexit.register
    def save() -> None:
        sys.settrace(None)
        if os.path.isdir(folder):
            with open(os.path.join(folder, f"lines{os.getpid()}"), "wb") as file:
                marshal.dump(lines, file)

    sys.settrace(on_event)


def main() -> None:
    folder = os.path.dirname(__file__)
    with open(os.path.join(folder, "candidate"), "rb") as file:
        texts, traced, fallback_path = marshal.load(file)
    sys.path[:] = [entry for entry in sys.path if entry != folder] + fallback_path
    serve_imports(texts)
    script = os.path.realpath(getattr(sys, "argv", [""])[0])
    if script in texts:
        sys.path_hooks.insert(0, Script(texts[script]).claim)
    if traced:
        record_lines(traced, folder)
    ours = sys.modules.pop(__name__)
    try:
        import sitecustomize  # type: ignore[import-not-found]  # noqa: F401 - the one that this hides
    except ImportError:
        sys.modules[__name__] = ours


if __name__ == "sitecustomize":
    main()
