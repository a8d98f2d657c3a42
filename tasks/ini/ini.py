"""A small reader for INI files."""

from typing import Optional


class IniParser:
    """Reads `key = value` lines, grouped under `[section]` headers."""

    def __init__(self, comment_marks: str = "#;", default_section: str = "main") -> None:
        self.comment_marks = comment_marks
        self.default_section = default_section

    def parse(self, text: str) -> dict[str, dict[str, str]]:
        """Return each section's options. Keys are lower-cased, and the last value of a key wins."""
        sections: dict[str, dict[str, str]] = {}
        current = self.default_section
        for number, raw in enumerate(text.splitlines(), start=1):
            line = raw.strip()
            if not line or line[0] in self.comment_marks:
                continue
            header = self._header(line)
            if header is not None:
                current = header
                sections.setdefault(current, {})
                continue
            key, separator, value = line.rpartition("=")
            if not separator or not key:
                raise ValueError(f"line {number}: expected key = value")
            sections.setdefault(current, {})[key.strip().lower()] = value.strip()
        return sections

    @staticmethod
    def _header(line: str) -> Optional[str]:
        if line.startswith("[") and line.endswith("]"):
            return line[1:-1].strip()
        return None
