"""Make URL slugs from article titles."""

import re

APOSTROPHES = re.compile(r"['’]")
WORD = re.compile(r"[a-z0-9]+")


def slugify(title: str, separator: str = "-", max_length: int = 60) -> str:
    """Return the title as lower-case ASCII words, joined by the separator."""
    text = APOSTROPHES.sub("", title.lower())
    words = WORD.findall(text)
    if not words:
        raise ValueError(f"no words in {title!r}")
    return _join_within(words, separator, max_length)


def _join_within(words: list[str], separator: str, max_length: int) -> str:
    """Join as many whole words as fit. Only the first word is ever cut."""
    slug = words[0][:max_length]
    for word in words[1:]:
        longer = slug + separator + word
        if len(longer) > max_length:
            break
        slug = longer
    return slug
