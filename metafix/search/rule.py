"""What an edit rule is.

Costs are roughly bits of surprise, so they add: an edit that costs 1 more is half as likely to be the fix.
"""

import ast
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from metafix.search.site import Site


class Rewrite(NamedTuple):
    """New text for a span of the site's file, inside the definition that holds the site."""

    start: int
    end: int
    text: str
    cost: float = 0.0  # on top of the rule's own
    imports: tuple[str, ...] = ()  # statements such as "import math"; added only where they are missing


Rewrites = Iterable[Rewrite]


@dataclass(frozen=True)
class Rule:
    name: str
    cost: float
    propose: Callable[["Site"], Rewrites]
    nodes: type[ast.AST] | tuple[type[ast.AST], ...] = ast.AST  # the sites that it is offered
