"""Where two encoded values differ, and how much."""
