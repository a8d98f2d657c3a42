"""Evaluating a case's Python in the target module's namespace."""

from __future__ import annotations

import ast
import importlib
import inspect
from collections.abc import AsyncIterator
from types import CodeType, ModuleType
from typing import Any

from .values import MOST_VALUES, TooLarge

ALWAYS_IMPORTED = ("datetime", "decimal", "fractions", "math")
_ALIAS = "__metafix_{}"


class Namespace:
    def __init__(self, imports: list[str]) -> None:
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
