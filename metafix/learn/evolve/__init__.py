"""Improving the playbook by trial, and taking back a version that does not hold up."""
