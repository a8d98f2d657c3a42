"""Facts that a fix may depend on and its code does not show: recent changes, versions and migrations."""

import re
import sys
from collections.abc import Collection, Mapping, Sequence
from functools import cache
from importlib.metadata import Distribution, distributions
from itertools import groupby
from pathlib import Path

from metafix import project
from metafix.ask.excerpt import fenced
from metafix.privacy.files import Privacy
from metafix.sandbox.environment import inspected
from metafix.source.diff import text_diff
from metafix.source.history import Change
from metafix.source.workspace import is_migration
from metafix.text import clip

MOST_FOLDERS = 5
LONGEST_HUNK, HUNKS_OF_A_FILE, MOST_LINES = 1200, 4, 5000
_DESCRIPTIONS = {".md", ".rst", ".txt", ".yaml", ".yml", ".toml", ".ini", ".conf", ".xsd", ".proto", ".sql"}
_DEPENDENCIES = re.compile(r"(^|/)(requirements[^/]*\.(txt|in)|pyproject\.toml|setup\.(cfg|py)|Pipfile)$")
_IMPORTED = re.compile(r"^\s*(?:from|import) (\w+)", re.MULTILINE)
_TOP_LEVEL = re.compile(r"^(\w+)(?:/__init__)?\.py,", re.MULTILINE)


def describe_versions(code: str, python: Path) -> str:
    imported = sorted(set(_IMPORTED.findall(code)) - sys.stdlib_module_names)
    found = dict.fromkeys(_installed(python)[name] for name in imported if name in _installed(python))
    known = [f"{each.name} {each.version}" for each in found]
    version = "Python {}.{}".format(*inspected(python).version)
    return f"Installed: {', '.join([*known, version])}." if known else ""


def describe_migrations(texts: Mapping[str, str], code: str) -> str:
    """Name the last migrations of each package that `code` is from, since a new one must follow them."""
    folders: dict[str, list[str]] = {}
    for path in sorted(path for path, text in texts.items() if is_migration(path, text)):
        folder, _, name = path.rpartition("/")
        if f"# {folder.rpartition('/')[0]}" in code:
            folders.setdefault(folder, []).append(name)
    lines = [f"{folder}/ ends with {', '.join(names[-2:])}." for folder, names in folders.items()]
    return " ".join([*lines[:MOST_FOLDERS], "Change no migration; add one if it is needed."]) if lines else ""


@cache
def _installed(python: Path) -> dict[str, Distribution]:
    """Return the distribution behind each top-level module."""
    return {
        module: each
        for each in distributions(path=list(map(str, reversed(inspected(python).folders))))
        for module in _TOP_LEVEL.findall(each.read_text("RECORD") or "")
    }


def describe_history(
    changes: Sequence[Change],
    names: Collection[str],
    code: str,
    failing: Collection[str],
    privacy: Privacy,
    characters: int,
    is_asked: bool,
) -> str:
    """Describe the hunks that have `names`, touch `code` or came with the `failing` files; if asked, all."""
    # What arrives with a failing test or its input often says what is wanted of the code.
    arrival = next((change for change in changes if not change.files.keys().isdisjoint(failing)), None)
    shown_lines = {line.strip() for line in code.split("\n") if len(line.strip()) > 12}
    hunks = []
    for age, change in enumerate(changes):
        for path, (before, after) in change.files.items():
            is_dependency = bool(_DEPENDENCIES.search(path))
            is_told = change is arrival and path not in failing and _may_describe(path)
            is_code = path.endswith(".py") and not project.is_test_or_setup(Path(path), Path())
            if not privacy.allows(path) or not (is_asked or is_told or is_dependency or is_code):
                continue
            if not (before or is_asked or is_told):
                continue
            for place, hunk in enumerate(_hunks(before, after)):
                edited = "\n".join(line for line in hunk if line[0] in "+-")
                is_named = not set(names).isdisjoint(re.findall(r"\w+", edited))
                is_shown = any(line[1:].strip() in shown_lines for line in hunk)
                if is_named or is_shown or is_told or is_dependency or is_asked:
                    hunks.append((-2 * is_named - (is_shown or is_told), age, path, place, "\n".join(hunk)))
    chosen: dict[int, dict[str, list[str]]] = {}
    for _, age, path, _, text in sorted(hunks):
        others = chosen.get(age, {}).get(path, [])
        if len(others) < HUNKS_OF_A_FILE and (size := min(len(text), LONGEST_HUNK) + 120) <= characters:
            for side in changes[age].files[path]:
                privacy.secrets.learn(side, path)
            text = clip(privacy.secrets.mask(text), LONGEST_HUNK)
            chosen.setdefault(age, {})[path] = [*others, text]
            characters -= size
    return "\n\n".join(
        f"Changed by {changes[age].title}:\n"
        + fenced("\n".join(f"# {path}\n" + "\n@@\n".join(texts) for path, texts in files.items()), "diff")
        for age, files in sorted(chosen.items())
    )


def _may_describe(path: str) -> bool:
    """Return whether the file is documentation, a schema or settings, as opposed to code or data."""
    return Path(path).suffix in _DESCRIPTIONS and not project.is_test_or_setup(Path(path), Path())


def _hunks(before: str, after: str) -> list[list[str]]:
    old, new = ("\n".join(text.splitlines()[:MOST_LINES]) for text in (before, after))
    groups = groupby(text_diff(old, new, context=2), key=lambda line: line.startswith("@@"))
    return [list(lines) for is_header, lines in groups if not is_header]
