"""The repair loop: proposers suggest, the judge decides, and everything that happens is an event."""
