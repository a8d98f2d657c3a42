"""Runs the cases of a function target: Python expressions in its module's namespace."""

from __future__ import annotations

import ast
import base64
import builtins
import importlib
import inspect
import io
import os
import pickle
import re
import tempfile
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial
from types import CodeType, ModuleType
from typing import Any

from .failures import signature_of
from .fork import FLOODED, Fork
from .messages import CallExpr, CallsJob, Signature, SignatureJob, TargetModule
from .values import MOST_VALUES, TooLarge, encode

ALWAYS_IMPORTED = ("datetime", "decimal", "fractions", "math")
_ALIAS = "__metafix_{}"
_TEXT = re.compile(r"<class'str'>|str|str\|None|None\|str|Optional\[str\]|Union\[str,None(Type)?\]")


def run(job: CallsJob | SignatureJob, fork: Fork) -> None:
    if isinstance(job, CallsJob):
        _run_calls(job, fork)
    elif module := load_target(job.target, fork):
        for name in job.items:
            fork.send(fork.run(partial(_describe, module, name)))


def load_target(target: TargetModule, fork: Fork) -> ModuleType | None:
    """Import the target and make the channel ready. If that fails, report every item as failed."""
    loading = fork.load(partial(fork.project.load, target.name, target.path))
    if loading.value:
        fork.ready()
    else:
        fork.fail_all(loading)
    return loading.value


def _run_calls(job: CallsJob, fork: Fork) -> None:
    places = dict.fromkeys((call.module, call.path) for call in job.items)
    modules = {place: fork.load(partial(fork.project.load, *place)) for place in places}
    fork.ready()
    fork.take_output()
    namespace = CaseNamespace(job.imports)

    def evaluate(call: CallExpr, module: ModuleType) -> Any:
        objects = {name: pickle.loads(base64.b64decode(data)) for name, data in call.objects}
        with _reading(fork.project.root, *call.file) if call.file else nullcontext():
            return encode(namespace.evaluate(namespace.compile(call.source), module, objects))

    for call in job.items:
        result = loading = modules[call.module, call.path]
        if loading.value:
            result = fork.run(partial(evaluate, call, loading.value))
            result.output, is_flood = fork.take_output()
            if is_flood:
                result.value, result.error, result.fault = None, None, FLOODED
        fork.send(result, spoiled=bool(result.fault) and not result.on_import)


@contextmanager
def _reading(root: str, path: str, content: str) -> Iterator[None]:
    """Give Python code that opens this file of the project another one, with that content."""
    wanted, real_open = os.path.realpath(os.path.join(root, path)), io.open

    with tempfile.NamedTemporaryFile() as other:
        other.write(content.encode("latin-1"))
        other.flush()

        def redirected(file: Any, *args: Any, **kwargs: Any) -> Any:
            is_wanted = isinstance(file, (str, os.PathLike)) and os.path.realpath(file) == wanted
            return real_open(other.name if is_wanted else file, *args, **kwargs)

        builtins.open = io.open = redirected
        try:
            yield
        finally:
            builtins.open = io.open = real_open


class CaseNamespace:
    """Evaluates expressions, importing the allowed modules that they name."""

    def __init__(self, imports: Sequence[str]) -> None:
        self._wanted = [*ALWAYS_IMPORTED, *imports]
        self._modules: dict[str, ModuleType] = {}

    def compile(self, source: str) -> CodeType:
        tree = ast.parse(source, mode="eval")
        for node in ast.walk(tree):
            if isinstance(node, ast.Name):
                self._import(node.id)
            elif isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name):
                module = self._import(node.value.id)
                # `datetime.date` means the module, even after the target's `from datetime import datetime`.
                if module and hasattr(module, node.attr):
                    node.value.id = _ALIAS.format(node.value.id)
        return compile(tree, "<case>", "eval", dont_inherit=True)

    def evaluate(self, code: CodeType, module: ModuleType, objects: dict[str, Any]) -> Any:
        value = eval(code, {**self._modules, **vars(module), **objects})
        if inspect.isawaitable(value) or isinstance(value, AsyncIterator):
            import asyncio

            return asyncio.run(_awaited(value))
        return value

    def _import(self, name: str) -> ModuleType | None:
        if name not in self._modules:
            for wanted in self._wanted:
                if wanted.partition(".")[0] == name:
                    importlib.import_module(wanted)
                    self._modules[name] = self._modules[_ALIAS.format(name)] = importlib.import_module(name)
        return self._modules.get(name)


async def _awaited(value: Any) -> Any:
    if inspect.isawaitable(value):
        value = await value
    if not isinstance(value, AsyncIterator):
        return value
    items = []
    async for item in value:
        items.append(item)
        if len(items) > MOST_VALUES:
            raise TooLarge(f"the result has over {MOST_VALUES:,} values")
    return items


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
