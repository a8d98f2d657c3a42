"""The built-in search: repairs made of small edits, with no model."""

from metafix.search.rule import Rewrite, Rule
from metafix.search.search import Search
from metafix.search.site import Site

__all__ = ["Rewrite", "Rule", "Search", "Site"]
