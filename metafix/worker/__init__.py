"""Runs in the project's interpreter: Python 3.9 or newer, the standard library, and relative imports only.

Run as a script, this starts the supervisor under a private name, which no module of the project can have.
"""

import gc
import importlib
import os
import sys
import types

if __name__ == "__main__":
    gc.disable()  # until a fork: the supervisor keeps nearly all that it makes
    folder = os.path.dirname(os.path.realpath(__file__))
    sys.path[:] = [entry for entry in sys.path if os.path.realpath(entry) != folder]
    package = sys.modules["_metafix_worker"] = types.ModuleType("_metafix_worker")
    package.__path__ = [folder]
    importlib.import_module("_metafix_worker.supervisor").Supervisor().serve()
