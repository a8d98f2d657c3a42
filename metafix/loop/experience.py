"""What earlier runs may change about this one. Nothing here reaches the judge, the guards or the budgets."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from metafix.ask.proposer import Method
from metafix.search import Rule
from metafix.search.passes import Pass


@dataclass(frozen=True)
class Experience:
    """The defaults are those of a first run."""

    method: Method = field(default_factory=Method)
    rules: Sequence[Rule] = ()  # searched before the first call
    weights: Mapping[str, float] = field(default_factory=dict)  # of search rules, by name
    search_pass: Pass | None = None
