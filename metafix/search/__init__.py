"""The built-in search: repairs made of small edits, with no model.

`proposer` gives it a turn and a budget, and `best_first` is its loop. Each version has one `queue` of edits,
which come from `rules` at the suspect lines and from guesses (`history` and `errors`). `screening` finds out
which of them help, and the checker assesses those.
"""

from metafix.search.proposer import Search
from metafix.search.site import Rewrite, Rule, Site

__all__ = ["Rewrite", "Rule", "Search", "Site"]
