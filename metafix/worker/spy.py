"""Notes the first run of pytest or unittest that fails among a command's processes. PYTEST_DONT_REWRITE

It stands alone, because every Python that the command starts loads it. It is also a plugin of pytest.
"""

from __future__ import annotations

import json
import os
import sys
import unittest
from typing import Any

_INSIDE = "METAFIX_IN_TESTS"  # so that tests which run tests of their own are passed over
_OF_THE_PROCESS = ("PYTEST_PLUGINS", "PATH", "HOME", "TMPDIR", "_", _INSIDE)


class _Log:
    """A file that names a runner from its start, since it may never end. It is renamed if the tests pass."""

    path = ""
    variables: dict[str, str]
    is_mine = False

    def begin(self, words: list[str]) -> None:
        if _INSIDE not in os.environ and not os.path.exists(self.path):
            os.environ[_INSIDE], self.is_mine = "1", True
            runner = {"words": [sys.executable, *words], "folder": os.getcwd(), "variables": self.variables}
            with open(self.path, "w") as file:
                json.dump(runner, file)

    def end(self, has_passed: bool) -> None:
        if self.is_mine and has_passed:
            os.replace(self.path, self.path + "-passed")


_log = _Log()


def install(log: str, before: dict[str, str]) -> None:
    """Watch this process. `before` holds the variables that the command was started with."""
    _log.path = log
    _log.variables = {
        name: value
        for name, value in os.environ.items()
        if before.get(name) != value and name not in _OF_THE_PROCESS
    }
    os.environ["PYTEST_PLUGINS"] = ",".join(filter(None, [before.get("PYTEST_PLUGINS"), __name__]))
    run = unittest.TextTestRunner.run

    def watched(runner: Any, tests: Any) -> Any:
        main, was_inside = sys.modules["__main__"], _INSIDE in os.environ
        spec, script = getattr(main, "__spec__", None), getattr(main, "__file__", None)
        if was_inside or not (spec or script):
            return run(runner, tests)
        start = ["-m", spec.name.removesuffix(".__main__")] if spec else [os.path.abspath(script or "")]
        _log.begin([*start, *sys.argv[1:]])
        result = run(runner, tests)
        _log.end(result.wasSuccessful())
        return result

    unittest.TextTestRunner.run = watched  # type: ignore[method-assign, assignment]


def pytest_load_initial_conftests(early_config: Any) -> None:
    os.environ["PYTEST_PLUGINS"] = os.environ["PYTEST_PLUGINS"].replace(__name__, "").rstrip(",")
    _log.begin(["-m", "pytest", *early_config.invocation_params.args])


# Before pytest's own, which may fail to import a conftest.py.
pytest_load_initial_conftests.pytest_impl = {"tryfirst": True}  # type: ignore[attr-defined]


def pytest_sessionfinish(session: Any) -> None:
    _log.end(not session.testsfailed)
