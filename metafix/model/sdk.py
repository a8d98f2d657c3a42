"""The openai SDK, less the thousand types that it defines on import, which take half of a short run."""

import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import Any


class _OnDemand(SourceFileLoader):
    """A package's modules can be imported at once. Its own body runs when a name in it is first wanted."""

    def exec_module(self, module: ModuleType) -> None:
        def run_body(name: str) -> Any:
            if vars(module).pop("__getattr__", None):
                SourceFileLoader.exec_module(self, module)
            return getattr(module, name)

        vars(module)["__getattr__"] = run_body


class _Finder:
    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if f"{name}.".startswith("openai.types.") else None
        if spec and spec.submodule_search_locations and type(spec.loader) is SourceFileLoader:
            spec.loader = _OnDemand(name, spec.loader.path)
        return spec


sys.meta_path.insert(0, _finder := _Finder())
try:
    import openai as openai
finally:
    sys.meta_path.remove(_finder)
