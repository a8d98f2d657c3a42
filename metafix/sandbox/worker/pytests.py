"""Runner: pytest on the job's `paths`.

With `survey`, the one result describes what was collected. Otherwise each item is a test: its name and,
if that may vary from run to run, its position among its function's tests.
"""

from __future__ import annotations

import os
import sys
from contextlib import suppress
from typing import Any

from . import pytest_shortcuts
from .children import Children
from .observe import Output, observed
from .project import Project
from .supervisor import Channel

OLDEST_PYTEST = 7
MESSAGE_KEPT = 1000
# pytest's own import hook reads from disk, so it is off, and the plugin rewrites assertions in its place.
OPTIONS = ("--assert=plain", "--tb=native", "--color=no", "--no-header", "--no-summary")


def prepare(job: dict[str, Any]) -> None:
    # pytest may be missing, or the project may be one of its dependencies. The fork will find out.
    with suppress(BaseException):
        _import_pytest()
    if job.get("narrow"):
        pytest_shortcuts.prepare(_arguments(job))


def run(job: dict[str, Any], project: Project, channel: Channel) -> None:
    output = Output()
    # Last, so that it serves only a src layout that nobody has installed.
    fallback_path = [folder for folder in [os.path.join(project.tree, "src")] if os.path.isdir(folder)]
    sys.path += fallback_path
    failure = observed(_import_pytest, {"seconds": job["start_seconds"]}, project)
    if "version" in failure:
        from .pytest_run import Run
        from .pytest_survey import Survey

        children = Children(project, job.get("trace", False), fallback_path)
        plugin = (Survey if job.get("survey") else Run)(job, project, channel, children)
        if job.get("narrow"):
            pytest_shortcuts.take(_arguments(job))
        failure = plugin.main(_arguments(job))
        if not {"error", "fault"} & set(failure):
            failure["fault"] = f"pytest stopped: {output.take(MESSAGE_KEPT)[0].strip()}"
        if plugin.has_started:
            # One test bears this, and the rest have another fork.
            channel.send(failure, spoiled=True)
    for _ in job["items"]:
        channel.send({**failure, "loading": True})


def _arguments(job: dict[str, Any]) -> list[str]:
    return [*OPTIONS, *job["paths"]]


def _import_pytest() -> dict[str, Any]:
    import pytest

    if int(pytest.__version__.partition(".")[0]) < OLDEST_PYTEST:
        return {"fault": f"pytest {pytest.__version__} is too old; install {OLDEST_PYTEST}.0 or newer"}
    return {"version": pytest.__version__}
