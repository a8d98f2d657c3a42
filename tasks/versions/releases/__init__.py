"""Choose among a project's release tags."""
