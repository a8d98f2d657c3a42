"""Reads YAML with no guessing: scalars stay as typed, and collections know their lines."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from metafix.errors import SetupError
from metafix.task.schema import Plain, meaning

MAX_BYTES, MAX_DEPTH = 20_000_000, 100
MAX_VALUES, MAX_CHARACTERS = 1_000_000, 100_000_000  # with aliases expanded
ADVICE = "indent with spaces, and use single quotes for text that holds ': ' or '\\' or starts with a symbol"


class _Map(dict[Any, Any]):
    def __init__(self) -> None:
        self.lines: dict[Any, int] = {}


class _List(list[Any]):
    def __init__(self) -> None:
        self.lines: dict[Any, int] = {}


def read(path: Path, label: str) -> Any:
    """Return the data in a file, which errors call `label`."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise SetupError(f"{label}: larger than {MAX_BYTES // 1_000_000} MB")
        return _Builder(yaml.parse(data, yaml.CSafeLoader), label).document()
    except OSError as error:
        raise SetupError(f"{label}: {error.strerror}") from None
    except yaml.reader.ReaderError as error:
        line = data.count(b"\n", 0, error.position) + 1
        raise SetupError(f"{label}:{line}: {error.reason}; save the file as UTF-8 text") from None
    except yaml.MarkedYAMLError as error:
        where = f"{label}:{error.problem_mark.line + 1}" if error.problem_mark else label
        context = f" {error.context} from line {error.context_mark.line + 1}" if error.context_mark else ""
        raise SetupError(f"{where}: {error.problem}{context}; {ADVICE}") from None


class _Builder:
    """Builds from parser events, so that a file past a limit is refused before the rest is read."""

    def __init__(self, events: Iterator[Any], label: str) -> None:
        self._events, self._label = events, label
        self._anchors: dict[str, Any] = {}
        self._values = self._characters = 0

    def document(self) -> Any:
        found = None
        for event in self._events:
            if isinstance(event, yaml.NodeEvent):
                value = self._node(event, depth=1)
                if found and value:
                    raise self._error(event, "a second document starts here; a file holds one task")
                found = found or value
        return found

    def _node(self, event: Any, depth: int) -> Any:
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise self._error(event, f"*{event.anchor} names no finished anchor; quote it if it is text")
            self._count(event, self._anchors[event.anchor], depth)
            return self._anchors[event.anchor]
        if event.tag not in (None, "tag:yaml.org,2002:str"):
            raise self._error(event, f"the tag {event.tag} is not supported; quote it, or use expected_py")
        self._count(event, getattr(event, "value", ""), depth)
        if isinstance(event, yaml.ScalarEvent):
            value: Any = event.value if event.style or event.tag else Plain(event.value)
        else:
            value = self._list(depth) if isinstance(event, yaml.SequenceStartEvent) else self._map(depth)
        if event.anchor:
            self._anchors[event.anchor] = value
        return value

    def _list(self, depth: int) -> _List:
        items = _List()
        while not isinstance(event := next(self._events), yaml.SequenceEndEvent):
            items.lines[len(items)] = event.start_mark.line + 1
            items.append(self._node(event, depth + 1))
        return items

    def _map(self, depth: int) -> _Map:
        pairs, inherited = _Map(), []
        seen: dict[Any, int] = {}
        while not isinstance(event := next(self._events), yaml.MappingEndEvent):
            key, value = self._node(event, depth + 1), self._node(next(self._events), depth + 1)
            if not isinstance(key, str):
                raise self._error(event, "a key cannot be a list or a mapping; quote it if it is text")
            if isinstance(key, Plain) and key == "<<":
                inherited += value if isinstance(value, list) else [value]
                if not all(isinstance(parent, _Map) for parent in inherited):
                    raise self._error(event, "<< merges mappings only")
            elif earlier := pairs.lines.get(key) or seen.get(meaning(key)):
                raise self._error(event, f"duplicate key '{key}' (first on line {earlier})")
            else:
                pairs[key] = value
                pairs.lines[key] = seen[meaning(key)] = event.start_mark.line + 1
        for parent in inherited:
            for key in (key for key in parent if key not in pairs):
                pairs[key], pairs.lines[key] = parent[key], parent.lines[key]
        return pairs

    def _count(self, event: Any, value: Any, depth: int) -> None:
        """Count a value, and all that it holds, against the limits."""
        self._values += 1
        if depth > MAX_DEPTH:
            raise self._error(event, f"nested more than {MAX_DEPTH} levels deep")
        if isinstance(value, str):
            self._characters += len(value)
        else:
            for item in [*value, *value.values()] if isinstance(value, dict) else value:
                self._count(event, item, depth + 1)
        if self._values > MAX_VALUES or self._characters > MAX_CHARACTERS:
            limits = f"{MAX_VALUES:,} values or {MAX_CHARACTERS:,} characters"
            raise self._error(event, f"expands to more than {limits}")

    def _error(self, event: Any, cause: str) -> SetupError:
        return SetupError(f"{self._label}:{event.start_mark.line + 1}: {cause}")
