"""metafix repairs a Python script from its tests."""

from importlib import import_module

TYPE_CHECKING = False  # every launcher imports this package, and `typing` would slow its start
if TYPE_CHECKING:
    from typing import Any

    from metafix.api import repair
    from metafix.errors import SetupError
    from metafix.records import Result

__version__ = "0.3.0"
__all__ = ["Result", "SetupError", "repair"]
_HOMES = {"repair": "api", "Result": "records", "SetupError": "errors"}


def __getattr__(name: str) -> "Any":
    """Load a public name on first use, so that `metafix --help` does not pay for the engine."""
    if name not in _HOMES:
        raise AttributeError(f"module 'metafix' has no attribute '{name}'")
    if name == "repair":
        import_module("metafix.errors").require_posix()
    return getattr(import_module(f"metafix.{_HOMES[name]}"), name)
