"""Whole patches that the project's history or an error spells out. They are few, and are tried first."""
