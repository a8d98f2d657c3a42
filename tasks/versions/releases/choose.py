"""Pick the release to install."""

from collections.abc import Iterable
from typing import Optional

from .parsing import is_prerelease, sort_key


def latest(tags: Iterable[str], prereleases: bool = True) -> Optional[str]:
    """Return the newest tag, or None if no tag qualifies."""
    eligible = [tag for tag in tags if prereleases or not is_prerelease(tag)]
    return max(eligible, key=sort_key, default=None)
