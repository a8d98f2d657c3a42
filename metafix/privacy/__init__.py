"""What may leave the project: which files, and which values."""
