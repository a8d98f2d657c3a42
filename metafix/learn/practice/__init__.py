"""Tasks made by planting faults in working code, whose right answers are known."""
