"""The failures that are explained to the user instead of shown as a traceback."""

import os


class SetupError(Exception):
    """Bad usage, task, store or environment."""


class ModelError(Exception):
    """The model endpoint failed in a way that another round would not mend."""


class OutOfTime(Exception):
    """The task's time ran out while code was being run, so that run shows nothing."""


class NoCases(SetupError):
    """A task has no case that can be judged."""


class Unusable(Exception):
    """A proposal cannot become a candidate. The message tells the proposer why."""


class Refused(Exception):
    """A stored version was not written. The message says why."""

    def __init__(self, reason: str, exit_code: int = 1) -> None:
        super().__init__(reason)
        self.exit_code = exit_code


def require_posix() -> None:
    """Refuse a system that metafix cannot run on. Each entry point calls it before it imports the engine."""
    if not hasattr(os, "fork"):
        raise SetupError("metafix needs Linux or macOS, since it forks and locks files; on Windows, use WSL")
