"""Experiments that the user starts: `practice`, `evolve` and `train`."""
