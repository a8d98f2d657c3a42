"""Strategies as data: prompt templates and their parameters."""

import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from string import Template
from typing import Literal

View = Literal["whole", "signature", "hole"]


@dataclass(frozen=True)
class Strategy:
    name: str
    template: str
    view: View = "whole"
    temperature: float | None = None
    candidates: int = 1


@dataclass(frozen=True)
class Playbook:
    """Templates only substitute `$names`, so one that came from a store or a model cannot run anything."""

    files: Mapping[str, str]

    @cached_property
    def strategies(self) -> tuple[Strategy, ...]:
        return tuple(
            Strategy(name, **table) for name, table in tomllib.loads(self.files["strategies.toml"]).items()
        )

    def render(self, name: str, **sections: str) -> str:
        """Raises KeyError for a name that is not given. A paragraph that is one empty section is dropped."""
        paragraphs = (Template(part).substitute(sections) for part in re.split(r"\n\n+", self.files[name]))
        return "\n\n".join(paragraph.strip("\n") for paragraph in paragraphs if paragraph.strip())


@cache
def built_in() -> Playbook:
    folder = Path(__file__).with_name("prompts")
    return Playbook({path.name: path.read_text(encoding="utf-8") for path in sorted(folder.iterdir())})
