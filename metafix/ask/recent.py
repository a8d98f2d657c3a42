"""The part of the project's recent history that bears on a failure."""

import re
from collections.abc import Collection, Iterator, Sequence
from difflib import unified_diff
from pathlib import Path

from metafix import project
from metafix.ask.excerpt import fenced
from metafix.privacy.files import Privacy
from metafix.source.history import Change
from metafix.text import clip

LONGEST_HUNK, HUNKS_OF_A_FILE, MOST_LINES = 1200, 4, 5000
_DESCRIPTIONS = {".md", ".rst", ".txt", ".yaml", ".yml", ".toml", ".ini", ".conf", ".xsd", ".proto", ".sql"}
_DEPENDENCIES = re.compile(r"(^|/)(requirements[^/]*\.(txt|in)|pyproject\.toml|setup\.cfg)$")


def render(
    changes: Sequence[Change],
    names: Collection[str],
    code: str,
    failing: Collection[str],
    privacy: Privacy,
    characters: int,
    is_asked: bool,
) -> str:
    """Hunks that mention `names`, touch `code` or came with the `failing` files; or if asked, all."""
    # What arrives with a failing test or its input often says what is wanted of the code.
    arrival = next((change for change in changes if not change.files.keys().isdisjoint(failing)), None)
    shown_lines = {line.strip() for line in code.split("\n") if len(line.strip()) > 12}
    hunks = []
    for age, change in enumerate(changes):
        for path, (before, after) in change.files.items():
            is_dependency = bool(_DEPENDENCIES.search(path))
            is_told = change is arrival and path not in failing and _may_describe(path)
            if not privacy.allows(path) or not (is_asked or is_told or is_dependency or path.endswith(".py")):
                continue
            for place, hunk in enumerate(_hunks(before, after) if before or is_asked or is_told else ()):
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
    """Documentation, a schema or settings, as opposed to code or more data."""
    return Path(path).suffix in _DESCRIPTIONS and not project.is_test_or_setup(Path(path), Path())


def _hunks(before: str, after: str) -> Iterator[list[str]]:
    hunk: list[str] = []
    old, new = (text.splitlines()[:MOST_LINES] for text in (before, after))
    for line in [*list(unified_diff(old, new, n=2, lineterm=""))[2:], "@@"]:
        if not line.startswith("@@"):
            hunk.append(line)
        elif hunk:
            yield hunk
            hunk = []
