"""The built-in search: repairs made of small edits, with no model."""

from metafix.search.search import Search
from metafix.search.site import Rewrite, Rule, Site

__all__ = ["Rewrite", "Rule", "Search", "Site"]
