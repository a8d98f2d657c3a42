"""Turn release tags into values that sort."""

import re

TAG = re.compile(r"v?(\d+(?:\.\d+){0,2})(?:-(alpha|beta|rc)\.?(\d+))?")
STAGES = ("alpha", "beta", "rc", "final")


def _match(tag: str) -> re.Match[str]:
    match = TAG.fullmatch(tag)
    if match is None:
        raise ValueError(f"not a version: {tag!r}")
    return match


def is_prerelease(tag: str) -> bool:
    return _match(tag).group(2) is not None


def sort_key(tag: str) -> tuple[int, ...]:
    """Return a key that puts older versions first."""
    release, stage, serial = _match(tag).groups()
    numbers = [int(part) for part in release.split(".")]
    numbers += [0] * (3 - len(numbers))
    rank = STAGES.index(stage) if stage else 0
    return (*numbers, rank, int(serial or 0))
