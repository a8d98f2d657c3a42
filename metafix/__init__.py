"""metafix repairs a Python script from its tests."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from metafix.api import repair
    from metafix.errors import SetupError
    from metafix.records import Result

__version__ = "0.3.0"
__all__ = ["Result", "SetupError", "repair"]
_HOMES = {"repair": "api", "Result": "records", "SetupError": "errors"}


def __getattr__(name: str) -> Any:
    """Loaded on first use, so that `metafix --help` does not pay for the engine."""
    if name not in _HOMES:
        raise AttributeError(f"module 'metafix' has no attribute '{name}'")
    if name == "repair":
        import_module("metafix.system").require_posix()
    return getattr(import_module(f"metafix.{_HOMES[name]}"), name)
