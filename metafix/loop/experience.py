"""What earlier runs may change about this one. Nothing here reaches the judge, the guards or the budgets."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from metafix.ask.playbook import Playbook, Strategy, built_in
from metafix.search import Rule


@dataclass(frozen=True)
class Experience:
    """The defaults are those of a first run."""

    playbook: Playbook = field(default_factory=built_in)
    strategies: Sequence[Strategy] = ()  # the playbook's, most promising first; empty for its own order
    rules: Sequence[Rule] = ()  # searched before the first call
    weights: Mapping[str, float] = field(default_factory=dict)  # of search rules, by name
    lessons: Callable[[str], Sequence[str]] = lambda failure: ()  # advice for a failure like this one
