"""Reasons to think that a patch which passes is a guess."""
