"""Half of a one-test run is pytest setting itself up. These spare a screening pass most of that.

They lean on pytest's private names, so each does nothing where it finds them changed, and no verdict
uses them.
"""

from __future__ import annotations

import sys
from contextlib import suppress
from types import ModuleType
from typing import Any

_blank_configs: dict[tuple[str, ...], Any] = {}


def prepare(arguments: list[str]) -> None:
    """In the warm process: register the built-in plugins, which involves nothing of the project."""
    if "pytest" in sys.modules and tuple(arguments) not in _blank_configs:
        with suppress(Exception):
            _blank_configs[tuple(arguments)] = sys.modules["_pytest.config"].get_config(arguments)


def take(arguments: list[str]) -> None:
    """In a fork, before pytest starts."""
    config: Any = sys.modules["_pytest.config"]
    fixtures: Any = sys.modules["_pytest.fixtures"]
    if blank := _blank_configs.get(tuple(arguments)):
        get_config = config.get_config

        def get_blank_once(*_: object, **__: object) -> Any:
            config.get_config = get_config
            return blank

        config.get_config = get_blank_once
    fixture = getattr(fixtures, "FixtureFunctionDefinition", None)
    search = getattr(fixtures.FixtureManager, "pytest_plugin_registered", None)
    if not fixture or not search or search.__code__.co_varnames[:3] != ("self", "plugin", "plugin_name"):
        return

    def search_if_worthwhile(self: Any, plugin: Any, plugin_name: str) -> None:
        holders = [plugin] if isinstance(plugin, ModuleType) else type(plugin).__mro__
        home = plugin.__name__ if isinstance(plugin, ModuleType) else type(plugin).__module__
        is_built_in = home.startswith(("_pytest.", __package__))
        if not is_built_in or any(type(each) is fixture for one in holders for each in vars(one).values()):
            search(self, plugin, plugin_name)

    fixtures.FixtureManager.pytest_plugin_registered = search_if_worthwhile
