"""Runner: each item names a function or `Class.method`; the result says how to call it."""

from __future__ import annotations

import inspect
import re
from functools import partial
from types import ModuleType
from typing import Any

from .calls import load_target
from .channel import Channel
from .messages import Job, Signature
from .observe import Capture, Instruments
from .parameters import signature_of
from .project import Project

_TEXT = re.compile(r"<class'str'>|str|str\|None|None\|str|Optional\[str\]|Union\[str,None(Type)?\]")
_NUMBER = re.compile(r"(<class'|Optional\[|None\|)?(int|float)('>|\]|\|None)?")


def run(job: Job, project: Project, instruments: Instruments, channel: Channel) -> None:
    Capture()
    if module := load_target(job, project, instruments, channel):
        for name in job.items:
            channel.send(instruments.run(partial(_describe, module, name)))


def _describe(module: ModuleType, name: str) -> Signature:
    owner: Any = None
    target: Any = module
    for part in name.split("."):
        if not hasattr(target, part):
            return Signature(part, [choice for choice in dir(target) if not choice.startswith("__")])
        owner, target = target, getattr(target, part)
    if not callable(target):
        return Signature(is_callable=False)
    declared = inspect.getattr_static(owner, name.rpartition(".")[2], None)
    needs_instance = inspect.isclass(owner) and not isinstance(declared, (staticmethod, classmethod, type))
    signature = signature_of(target)
    parameters = list(signature.parameters.values())[needs_instance:]
    return Signature(
        needs_instance=needs_instance,
        constructor_needs=_required(owner) if needs_instance else [],
        parameters=[(each.name, each.kind.name, _is_text(each.annotation)) for each in parameters],
        returns_text=_is_text(signature.return_annotation),
        returns_number=bool(_NUMBER.fullmatch(_spelled(signature.return_annotation))),
    )


def _required(kind: type) -> list[str]:
    return [
        each.name
        for each in signature_of(kind).parameters.values()
        if each.default is each.empty and each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
    ]


def _is_text(annotation: Any) -> bool:
    return bool(_TEXT.fullmatch(_spelled(annotation)))


def _spelled(annotation: Any) -> str:
    return str(annotation).replace(" ", "").replace("typing.", "").strip("'\"")
