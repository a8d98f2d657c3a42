"""Views of the same records: on a terminal, and in each report format."""
