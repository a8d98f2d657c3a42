"""Runner: each item is a CallExpr."""

from __future__ import annotations

import base64
import pickle
from functools import partial
from types import ModuleType
from typing import Any

from .channel import Channel
from .messages import CallExpr, Job
from .namespace import Namespace
from .observe import FLOODED, Capture, Instruments
from .project import Project
from .values import encode


def run(job: Job, project: Project, instruments: Instruments, channel: Channel) -> None:
    output, calls = Capture(), [CallExpr(**item) for item in job.items]
    places = dict.fromkeys((call.module, call.path) for call in calls)
    modules = {place: instruments.load(partial(project.load, *place)) for place in places}
    channel.ready()
    output.take()
    namespace = Namespace(job.options["imports"])

    def evaluate(call: CallExpr, module: ModuleType) -> Any:
        objects = {name: pickle.loads(base64.b64decode(data)) for name, data in call.objects}
        return encode(namespace.evaluate(namespace.compile(call.source), module, objects))

    for call in calls:
        result = loading = modules[call.module, call.path]
        if loading.value:
            result = instruments.run(partial(evaluate, call, loading.value))
            result.output, is_flood = output.take()
            if is_flood:
                result.value, result.error, result.fault = None, None, FLOODED
        channel.send(result, spoiled=bool(result.fault) and not result.on_import)


def load_target(job: Job, project: Project, instruments: Instruments, channel: Channel) -> ModuleType | None:
    """The target's module, with the channel made ready; or None, with every item reported as failed."""
    loading = instruments.load(partial(project.load, job.options["module"], job.options["path"]))
    if loading.value:
        channel.ready()
    else:
        channel.fail_all(loading)
    return loading.value
