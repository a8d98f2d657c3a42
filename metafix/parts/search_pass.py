"""Edits for the search to try beside those of its built-in rules.

The search screens each on the tests, cheapest first, at some hundreds a second, until its time is up. So
edits that are many and cheap crowd out the rules' own. A patch that passes is held back if another, about as
cheap, passes too and behaves differently, or if it looks like a guess.
"""

from collections.abc import Iterable

from metafix.parts.seams import Edit, Problem


def propose(problem: Problem) -> Iterable[Edit]:
    """Return no edits. What suits every project is a built-in rule, and this is for what suits one."""
    return ()
