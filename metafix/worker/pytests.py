"""Starts a pytest session. Unlike the plugins, this loads even where pytest is missing."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING

from .channel import Channel
from .jobs import PytestJob
from .messages import RunFault
from .observe import Capture, Instruments
from .project import Project

if TYPE_CHECKING:
    from .pytest_run import RunPlugin

OLDEST_PYTEST = 7
MESSAGE_KEPT = 1000


def run(job: PytestJob, project: Project, instruments: Instruments, channel: Channel) -> None:
    def make_plugin() -> RunPlugin:
        from .pytest_run import RunPlugin

        return RunPlugin(job, project, instruments, channel)

    run_session(job, project, instruments, channel, make_plugin)


def run_session(
    job: PytestJob,
    project: Project,
    instruments: Instruments,
    channel: Channel,
    make_plugin: Callable[[], RunPlugin],
) -> None:
    """Run pytest with a plugin that reports each item, and report the cause if pytest stops early."""
    output = Capture()
    if not job.arguments:
        os.chdir(project.tree)
        sys.path.insert(0, project.tree)
    sys.path += project.fallback_path()
    failure = instruments.load(_import_pytest)
    if failure.returned:
        plugin = make_plugin()
        failure = plugin.main()
        if failure.returned:
            lines = output.take(MESSAGE_KEPT)[0].splitlines()
            said = "\n".join(line for line in lines if not line.startswith(("==", "collect")))
            failure.fault = RunFault("crash", f"pytest stopped: {said.strip()}")
        failure.value, failure.on_import = None, not plugin.has_started
        if plugin.has_started:
            # One test bears this, and the rest have another fork.
            channel.send(failure, spoiled=True)
    channel.fail_all(failure)


def _import_pytest() -> None:
    import pytest

    if int(pytest.__version__.partition(".")[0]) < OLDEST_PYTEST:
        raise RuntimeError(f"pytest {pytest.__version__} is too old; install {OLDEST_PYTEST}.0 or newer")
