"""What metafix does for a CI service: workflows, and pull requests."""
