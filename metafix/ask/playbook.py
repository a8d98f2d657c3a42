"""All that `evolve` may change, as text: prompt templates, their parameters, and the source of the parts."""

import ast
import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from string import Template
from typing import Any, Literal, get_args

from metafix import parts

View = Literal["whole", "signature", "hole"]
REPAIR_SECTIONS = ("code", "goal", "results", "examples", "notes", "subject")
IMPROVER_SECTIONS = ("files", "record", "earlier")
MOST_STRATEGIES, MOST_CANDIDATES, LONGEST_FILE, LONGEST_PART = 8, 4, 6000, 100_000
PARTS = {"search_pass.py": "propose", "policy.py": "choose", "improver.py": "prompt"}  # and their functions
FOR_THE_SEARCH, FOR_THE_IMPROVER = {"search_pass.py", "rules.toml"}, {"improver.py", "improve.md"}
# The review guards patches, and no trial exercises the others.
_NOT_EVOLVED = (
    "review.md",
    "reproduce.md",
    "reflect.md",
    "shorten.md",
    "prompt_system.md",
    "prompt_patch.md",
)


@dataclass(frozen=True)
class Strategy:
    name: str
    template: str
    view: View = "whole"
    temperature: float | None = None
    candidates: int = 1

    def is_sound(self) -> bool:
        temperature: Any = self.temperature
        return (
            re.fullmatch(r"[a-z][a-z0-9_-]{0,19}", self.name) is not None
            and self.name not in ("original", "search", "learned", "merge", "salvage", "saved", "answer")
            and self.view in get_args(View)
            and (temperature is None or (type(temperature) in (int, float) and 0 <= temperature <= 2))
            and type(self.candidates) is int
            and 1 <= self.candidates <= MOST_CANDIDATES
        )


# The strategies of a playbook are all about code.
PROMPT_STRATEGY = Strategy("patch", "prompt_patch.md")


@dataclass(frozen=True)
class Playbook:
    """Prompt templates and parts, by file name. A template runs nothing: it only substitutes `$names`."""

    files: Mapping[str, str]

    @cached_property
    def strategies(self) -> tuple[Strategy, ...]:
        return tuple(
            Strategy(name, **table) for name, table in tomllib.loads(self.files["strategies.toml"]).items()
        )

    def render(self, name: str, **sections: str) -> str:
        """Fill in a template, dropping empty paragraphs. Raise KeyError for a name that is not given."""
        paragraphs = (Template(part).substitute(sections) for part in re.split(r"\n\n+", self.files[name]))
        return "\n\n".join(paragraph.strip("\n") for paragraph in paragraphs if paragraph.strip())

    @property
    def evolvable(self) -> dict[str, str]:
        return {name: text for name, text in self.files.items() if name not in _NOT_EVOLVED}

    def with_files(self, files: Mapping[str, str]) -> "Playbook":
        """Return the playbook with these files. Raise ValueError, for their author, if it is unusable."""
        for name, text in files.items():
            is_data = re.fullmatch(r"[\w-]+\.md|(strategies|rules)\.toml", name) and name not in _NOT_EVOLVED
            if not is_data and name not in PARTS:
                raise ValueError(f"{name} is not a file that may change")
            if not 0 < len(text.strip()) <= (longest := LONGEST_FILE if is_data else LONGEST_PART):
                raise ValueError(f"{name} must hold between 1 and {longest} characters")
            if not is_data:
                _check_syntax(name, text)
        playbook = Playbook({**self.files, **files})
        playbook._check_strategies()
        playbook._check_template("system.md", ())
        playbook._check_template("improve.md", IMPROVER_SECTIONS)
        return playbook

    def _check_strategies(self) -> None:
        try:
            strategies = self.strategies
        except (TypeError, tomllib.TOMLDecodeError) as error:
            raise ValueError(f"strategies.toml: {error}") from None
        if len(strategies) > MOST_STRATEGIES or not any(each.view == "whole" for each in strategies):
            raise ValueError(
                f'strategies.toml needs at most {MOST_STRATEGIES} strategies, one with view "whole"'
            )
        for strategy in strategies:
            if not strategy.is_sound():
                raise ValueError(
                    f"strategies.toml: [{strategy.name}] has a bad name, view, temperature or candidates"
                )
            if not isinstance(strategy.template, str) or strategy.template not in self.evolvable:
                raise ValueError(f"strategies.toml: there is no template {strategy.template}")
            self._check_template(strategy.template, REPAIR_SECTIONS)

    def _check_template(self, name: str, sections: tuple[str, ...]) -> None:
        """Raise ValueError unless the template uses the first of `sections`, and no name outside them."""
        template = Template(self.files[name])
        used = template.get_identifiers()
        if not template.is_valid() or not set(used) <= set(sections):
            allowed = "".join(f"${section}, " for section in sections)
            raise ValueError(f"in {name} a dollar sign may only start {allowed}$$ (for the sign itself)")
        if sections and sections[0] not in used:
            raise ValueError(f"{name} must hold ${sections[0]}")


def _check_syntax(name: str, source: str) -> None:
    try:
        ast.parse(source)
    except (SyntaxError, RecursionError, MemoryError) as error:
        raise ValueError(f"{name} is not Python: {error}") from None


def source_of(part: str) -> str:
    return Path(parts.__file__).with_name(part).read_text(encoding="utf-8")


@cache
def built_in() -> Playbook:
    folder = Path(__file__).with_name("prompts")
    prompts = {path.name: path.read_text(encoding="utf-8") for path in sorted(folder.iterdir())}
    return Playbook(prompts | {name: source_of(name) for name in PARTS})
