"""Proposers suggest changes; only the loop accepts them."""
