"""Views of the same records: terminal, JUnit, Markdown and HTML."""
