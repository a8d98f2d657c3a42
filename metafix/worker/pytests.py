"""Runner: pytest on the job's `paths`, or with none at the top of the project.

An item has a `name`. It is one test, with its `position` among its function's tests if its id may vary from
run to run; or, with `is_container`, whatever pytest collects under that name, but for the tests and files
`left_out`. With `plans`, the items are batches of edits to screen on the tests among the `cases`, as in
`screen.py`.
"""

from __future__ import annotations

import os
import sys

from . import pytest_shortcuts
from .channel import Channel
from .messages import Job, RunFault
from .observe import Capture, Instruments
from .project import Project

OLDEST_PYTEST = 7
MESSAGE_KEPT = 1000
OPTIONS = ("--tb=native", "--color=no", "--no-header", "--no-summary")
# A plugin that the worker has preloaded can no longer have its assertions rewritten, and needs no warning.
PRELOADED = ("-W", "ignore::pytest.PytestAssertRewriteWarning")


def prepare(job: Job) -> None:
    _import_pytest()
    if job.options["narrow"]:
        pytest_shortcuts.prepare(_arguments(job))


def fallback_path(project: Project) -> list[str]:
    """Return what ends the import path, where it serves only a src layout that nobody has installed."""
    source = os.path.join(project.tree, "src")
    return [source] if os.path.isdir(source) and source not in sys.path else []


def run(job: Job, project: Project, instruments: Instruments, channel: Channel) -> None:
    output = Capture()
    if not job.options["paths"]:
        os.chdir(project.tree)
        sys.path.insert(0, project.tree)
    sys.path += fallback_path(project)
    failure = instruments.load(_import_pytest)
    if failure.returned:
        if "plans" in job.options:
            from .pytest_screen import ScreeningRun as RunPlugin
        else:
            from .pytest_run import RunPlugin  # type: ignore[assignment]

        plugin = RunPlugin(job, project, instruments, channel)
        if job.options["narrow"]:
            pytest_shortcuts.take(_arguments(job))
        failure = plugin.main(_arguments(job))
        if failure.returned:
            lines = output.take(MESSAGE_KEPT)[0].splitlines()
            said = "\n".join(line for line in lines if not line.startswith(("==", "collect")))
            failure.fault = RunFault("crash", f"pytest stopped: {said.strip()}")
        failure.value, failure.on_import = None, not plugin.has_started
        if plugin.has_started:
            # One test bears this, and the rest have another fork.
            channel.send(failure, spoiled=True)
    channel.fail_all(failure)


def _arguments(job: Job) -> list[str]:
    plain = ["--assert=plain"] * ("plans" in job.options)
    return [*OPTIONS, *PRELOADED, *plain, *job.options["paths"]]


def _import_pytest() -> None:
    import pytest

    if int(pytest.__version__.partition(".")[0]) < OLDEST_PYTEST:
        raise RuntimeError(f"pytest {pytest.__version__} is too old; install {OLDEST_PYTEST}.0 or newer")
