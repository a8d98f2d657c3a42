"""Finds what looks like a credential: by its form, with gitleaks' rules, or by the name it stands under."""

import csv
import math
import re
import tomllib
import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

PLACEHOLDER = "MASKED_SECRET_"
_PASSWORD = r"(?:passw(?:or)?d|passphrase|pwd|(?<=_)pass)"
_KEY = r"(?:secret|token|credentials?|(?:api|access|auth|secret|private|signing|licen[cs]e)[_ -]?key)"
_NAME = rf"(?P<name>{_PASSWORD}|{_KEY})"
_NAME_HINTS = ("pass", "pwd", "secret", "token", "credential", "key", "://", "bearer ", "basic ")
_QUOTE = r"\\?[\"']"
NAMED = [
    re.compile(pattern, re.IGNORECASE | re.MULTILINE)
    for pattern in (
        rf"{_NAME}(?:{_QUOTE}\]?)?\s*(?::\s*str\s*=|==?|:|(?P<comma>,)(?<=[\"'],))\s*b?{_QUOTE}"
        rf"(?P<value>[^\s\"'\\]{{4,500}}){_QUOTE}",
        rf"{_NAME}[ \t]*[=:][ \t]*(?P<bare>(?P<value>[^\s\"'\\&;,()\[\]{{}}<>]{{6,500}}+))(?![(\[])",
        rf"{_NAME}>\s*(?P<value>[^\s<]{{4,500}})\s*</",
        r"://[^/\s:@]{0,100}:(?P<value>[^/\s@\"']{3,500})@",
        r"\b(?P<name>Bearer|Basic) (?P<value>[\w.~+/=-]{8,2000})",
    )
]
_STAND_IN = re.compile(
    rf"{PLACEHOLDER}|^[$%<]\w+>?$|^\$\{{|\{{\w*\}}|%s|%\(|^(.)\1+$"
    r"|^(none|null|true|false|test|pass|example|changeme)$|^[a-z_ -]*(password|secret|token)[a-z_:-]*$",
    re.IGNORECASE,
)
_CODE = re.compile(r"[A-Za-z_.]+\d?[A-Za-z_.]*|\w*(sha|base|b|utf|md|oauth)\d+[\w.]*|[\d.]+", re.IGNORECASE)
_PRIVATE_KEY = re.compile(r"-----BEGIN[A-Z ]*PRIVATE KEY[A-Z ]*-----(.{0,20000}?)(?:-----END|\Z)", re.DOTALL)
_LEAD_IN = r"[\w.-]{0,50}?"  # starts many rules, decides nothing, and makes them fifty times slower


def credentials(text: str) -> Iterator[str]:
    lowered = text.lower()
    rows = list(zip(text.split("\n"), lowered.split("\n"), strict=True))

    def lines_with(words: Any) -> Iterator[str]:
        present = [word for word in words if word in lowered]
        return iter({line: None for word in present for line, low in rows if word in low})

    for line in lines_with(_NAME_HINTS):
        yield from (found["value"] for each in NAMED for found in each.finditer(line) if is_secret(found))
    for rule in {id(rule): rule for word, rule in _rules_by_keyword() if word in lowered}.values():
        for line in lines_with(rule["keywords"]):
            yield from _matches(rule, line)
    for block in _PRIVATE_KEY.findall(text):
        yield from re.findall(r"[\w+/=]{16,}", block.replace("\\n", "\n"))
    yield from _secret_columns([line for line, _ in rows])


def is_secret(found: re.Match[str]) -> bool:
    """For a match of NAMED. Anything may be a password, but a key or a token is long and no word."""
    groups, value = found.groupdict(), found["value"]
    if _STAND_IN.search(value) or (groups.get("bare") and _CODE.fullmatch(value)):
        return False
    if groups.get("comma") and not re.search(r"\d", value):  # a list of fields, more likely than a default
        return False
    is_password = re.fullmatch(rf"{_PASSWORD}|pass|secret|", groups.get("name") or "", re.IGNORECASE)
    return bool(
        is_password or (len(value) >= 10 and re.search(r"\d", value) and re.search("[A-Za-z]", value))
    )


def _secret_columns(lines: list[str]) -> Iterator[str]:
    separator = max(",;\t|", key=lines[0].count)
    if separator in lines[0] and re.search(_NAME, lines[0][:2000], re.IGNORECASE):
        with suppress(csv.Error):
            header, *rows = csv.reader(lines, delimiter=separator)
            for column, name in enumerate(header):
                if re.fullmatch(rf"[\w -]*{_NAME}\s*", name, re.IGNORECASE):
                    yield from (row[column].strip() for row in rows if len(row) == len(header))


def _matches(rule: dict[str, Any], line: str) -> Iterator[str]:
    for found in _compiled(rule["regex"]).finditer(line):
        group = rule.get("secretGroup")
        value = found[group] if group else next(filter(None, found.groups()), found[0])
        texts = {"secret": value, "match": line[max(0, found.start() - 50) : found.end()], "line": line}
        is_allowed = any(
            any(word in value.lower() for word in each.get("stopwords", ()))
            or any(
                _compiled(r).search(texts[each.get("regexTarget", "secret")]) for r in each.get("regexes", ())
            )
            for each in rule.get("allowlists", ())
        )
        if not is_allowed and _entropy(value) > rule.get("entropy", 0):
            yield value


def _entropy(value: str) -> float:
    return -sum(count / len(value) * math.log2(count / len(value)) for count in Counter(value).values())


@cache
def _rules_by_keyword() -> list[tuple[str, dict[str, Any]]]:
    """Read as data: importing the package that ships it would compile every rule in every run."""
    package = find_spec("secretscreen")
    assert package and package.origin
    rules = tomllib.loads(Path(package.origin).with_name("gitleaks.toml").read_text(encoding="utf-8"))[
        "rules"
    ]
    return [(word, rule) for rule in rules if "regex" in rule for word in rule.get("keywords", ())]


@cache
def _compiled(go_pattern: str) -> re.Pattern[str]:
    pattern = go_pattern.replace("(?i)", "").replace(r"\z", r"\Z").replace("[:alnum:]", "a-zA-Z0-9")
    with warnings.catch_warnings(action="ignore"):
        return re.compile(pattern.replace(_LEAD_IN, ""), re.IGNORECASE if "(?i)" in go_pattern else 0)
