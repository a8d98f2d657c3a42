"""Runs in the project's interpreter: Python 3.9 or newer, the standard library, and relative imports only."""
