"""Fixed checks that a patch passes its cases by being right. See docs/guards.md."""
