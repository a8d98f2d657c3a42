"""Improving the prompts and the parts by trial, and taking back a version that does not hold up."""
