"""Runner: each item is a Python expression, evaluated in the target module's namespace."""

from __future__ import annotations

from functools import partial
from types import ModuleType
from typing import Any

from .namespace import Namespace
from .observe import FLOOD, Output, observed
from .project import Project
from .supervisor import START_SECONDS, Channel
from .values import encode


def run(job: dict[str, Any], project: Project, channel: Channel) -> None:
    output = Output()
    module = load_target(job, project, channel)
    if module is None:
        return
    output.take()
    namespace = Namespace(job["imports"])

    def call(source: str) -> dict[str, Any]:
        return {"value": encode(namespace.evaluate(namespace.compile(source), module))}

    for source in job["items"]:
        result = observed(partial(call, source), job, project)
        result["output"], flooded = output.take()
        if flooded:
            result = {"fault": f"printed more than {FLOOD // 1_000_000} MB", "seconds": result["seconds"]}
        channel.send(result, spoiled="fault" in result)


def load_target(job: dict[str, Any], project: Project, channel: Channel) -> ModuleType | None:
    """The target's module, with the channel made ready; or None, with every item reported as failed."""
    seconds = job.get("start_seconds", max(START_SECONDS, job["seconds"]))
    loading = observed(
        lambda: {"module": project.load(job["module"], job["path"])}, {"seconds": seconds}, project
    )
    if "module" not in loading:
        for _ in job["items"]:
            channel.send({**loading, "loading": True})
        return None
    channel.ready()
    module: ModuleType = loading["module"]
    return module
