"""The command line in this process, which spares each test the import of the engine and the SDK."""

import json
import signal
import subprocess
import sys
from dataclasses import dataclass

import pytest

from metafix.cli import main


@dataclass
class Done:
    code: int
    stdout: bytes
    err: str

    @property
    def out(self):
        return self.stdout.decode(errors="replace")

    @property
    def results(self):
        return {result["task"]: result for result in map(json.loads, self.out.splitlines())}


class CommandLine:
    def __init__(self, monkeypatch, capture):
        self._monkeypatch, self._capture = monkeypatch, capture
        monkeypatch.delenv("FORCE_COLOR", raising=False)

    def __call__(self, *arguments):
        self._monkeypatch.setattr(sys, "argv", ["metafix", *map(str, arguments)])
        handler = signal.getsignal(signal.SIGTERM)
        try:
            with pytest.raises(SystemExit) as ended:
                main()
        finally:
            signal.signal(signal.SIGTERM, handler)
        out, err = self._capture.readouterr()
        return Done(ended.value.code, out, err.decode())

    def run(self, *arguments):
        """With the model as the only proposer."""
        return self("run", "--no-search", "--no-learn", "--depth", 1, "--seed", 0, *arguments)


def git(*arguments, **options):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    return subprocess.run(["git", *identity, *arguments], check=True, capture_output=True, **options).stdout
