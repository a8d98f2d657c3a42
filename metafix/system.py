"""Refuses a system that metafix cannot run on. Each entry point calls it before it imports the engine."""

import os

from metafix.errors import SetupError


def require_posix() -> None:
    if not hasattr(os, "fork"):
        raise SetupError("metafix needs Linux or macOS, since it forks and locks files; on Windows, use WSL")
