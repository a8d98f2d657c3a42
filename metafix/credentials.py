"""Finds credentials: by Kingfisher's rules, by the name that they stand under, or because they are random."""

import ast
import csv
import json
import os
import re
import tempfile
import threading
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from kingfisher_sdk import Scanner

PLACEHOLDER = re.compile(r"MASKED_SECRET_\d+_")
# Any value under one of these names is a credential.
_SURE = (
    r"(?:passw(?:or)?d|passphrase|pwd|(?<=[_-])pass|secret"
    r"|(?:api|access|auth|secret|private|signing|licen[cs]e)[_ -]?(?:key|token))"
)
# Parsers have tokens too, so under the other names a value must look the part.
_NAME = rf"(?:(?P<sure>{_SURE})|token|credentials?)"
_HINT = re.compile(r"pass|pwd|secret|token|cred|key|auth|access|api|://|bearer |basic ")
_QUOTE = r"\\?[\"']"
_ASSIGNED = rf"(?:{_QUOTE}\]?)?\s*(?::\s*str\s*=|==?|:|(?P<comma>,)(?<=[\"'],))\s*b?"
NAMED = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        rf"{_NAME}{_ASSIGNED}(?P<quote>{_QUOTE})"
        r"(?P<value>[^\s\"'\\]{4,500}|\w(?:(?!(?P=quote)).){3,500})(?P=quote)",
        rf"{_NAME}[ \t]*[=:][ \t]*(?P<bare>(?P<value>[^\s\"'\\&;,()\[\]{{}}<>]{{4,500}}+))(?![(\[])",
        rf"{_NAME}>\s*(?P<value>[^\s<]{{4,500}})\s*</",
        r"(?P<sure>://)[^/\s:@]{0,100}:(?P<value>[^/\s@\"']{3,500})@",
        r"\b(?:Bearer|Basic) (?P<value>[\w.~+/=-]{8,2000})",
        # A long random word, under a name that only hints at a credential.
        rf"(?:pass|secret|token|cred|key|auth|access|api)[\w.-]{{0,20}}{_ASSIGNED}(?:{_QUOTE})?"
        r"(?=[\w+/-]{0,100}?(?:(?=[a-z]*\d[a-z\d]*\d)[a-z\d]{16}|-[a-f\d]{12}))(?P<value>[\w+/=-]{16,500})",
    )
]
_SETTING = re.compile(
    rf"^[ \t-]*(?:export )?[\w.-]*?{_SURE}[ \t]*[=:][ \t]*(?:[|>][+-]?\r?\n[ \t]+)?"
    r"([^\s\"'{\[|>#].*?)(?:[ \t]+#.*)?[ \t\r]*$",
    re.IGNORECASE | re.MULTILINE,
)
_SETTINGS_FILES = (".yaml", ".yml", ".ini", ".cfg", ".conf", ".properties", ".env", "")
_STAND_IN = re.compile(
    rf"{PLACEHOLDER.pattern}|^[$%<]\w+>?$|^\$\{{|\{{\w*\}}|%s|%\(|^(.)\1+$"
    r"|^(none|null|true|false|test|pass|example|changeme)$|^([a-z_]+_)?(password|secret|token)[a-z_: ]?$",
    re.IGNORECASE,
)
_CODE = re.compile(
    r".{,5}|[A-Za-z_.]+\d?[A-Za-z_.]*|\w*(sha|base|b|utf|md|oauth)\d+[\w.]*|[\d.]+", re.IGNORECASE
)
_PRIVATE_KEY = re.compile(r"-----BEGIN[A-Z ]*PRIVATE KEY[A-Z ]*-----(.{0,20000}?)(?:-----END|\Z)", re.DOTALL)
_LOADING = threading.Lock()
_LONG_WORD = re.compile(r"[A-Za-z\d]{16,}")
_SYLLABLE = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")


def placeholder(number: int) -> str:
    return f"MASKED_SECRET_{number}_"


def has_hint(text: str) -> bool:
    """Return whether NAMED could match. This is far quicker to tell, the more so without IGNORECASE."""
    return bool(_HINT.search(text.casefold()))


def credentials(text: str) -> Iterator[str]:
    """Yield the credentials in any text, which may be code."""
    lines = text.split("\n")
    for line in filter(has_hint, lines):
        yield from (found["value"] for each in NAMED for found in each.finditer(line) if is_secret(found))
    yield from _by_form(text)
    for block in _PRIVATE_KEY.findall(text):
        yield from re.findall(r"[\w+/=]{16,}", block.replace("\\n", "\n"))
    yield from _secret_columns(lines)


def in_settings(text: str) -> list[str]:
    """Return the unquoted credentials in text that is not code, where a bare word cannot be a variable."""
    return [value for value in _SETTING.findall(text) if not _STAND_IN.search(value)]


def in_file(name: str, text: str) -> list[str]:
    """Return the unquoted credentials in a file of settings, or in the strings of a Python file."""
    if name.endswith(".py") and re.search(rf"{_SURE}[ \t]*[=:]", text.casefold()):
        return [value for literal in literals(text) for value in in_settings(literal)]
    return in_settings(text) if Path(name).suffix in _SETTINGS_FILES else []


def random_words(name: str, text: str) -> list[str]:
    """Return the random words in a file of settings, or in the strings of a Python file.

    A machine made them, so they are keys or digests, whatever they are called. Neither helps with a repair.
    """
    if not name.endswith((".py", ".toml", *filter(None, _SETTINGS_FILES))):
        return []
    words = list(filter(_is_random, _LONG_WORD.findall(text)))
    if words and name.endswith(".py"):
        strings = "\n".join(literals(text))
        return [word for word in words if word in strings]
    return words


def _is_random(word: str) -> bool:
    """Return whether a word has digits, and changes between them and its cases more often than names do."""
    return not word.isalpha() and len(word) < 4 * len(_SYLLABLE.findall(word))


def literals(source: str) -> Iterator[str]:
    """Yield the strings and numbers in Python source, less its docstrings."""
    try:
        nodes = list(ast.walk(ast.parse(source.removeprefix("\ufeff"))))
    except (SyntaxError, ValueError, RecursionError):
        yield from (found[2] for found in re.finditer(r"""(["'])(.+?)\1""", source))
        return
    docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
    for node in nodes:
        if isinstance(node, ast.Constant) and node not in docstrings:
            if isinstance(node.value, bytes):
                yield node.value.decode(errors="replace")
            elif type(node.value) in (str, int, float):
                yield str(node.value)


def in_command(words: Sequence[str], folder: Path) -> tuple[list[str], list[str]]:
    """Return a command's words with placeholders for its credentials, and the credentials."""
    values: list[str] = []
    masked = []
    for previous, word in zip(["", *words], words, strict=False):
        if previous.startswith("-") and "=" not in previous and not word.startswith("--"):
            name, start, value = previous, "", word
        else:
            name, equals, value = word.partition("=")
            start = name + equals
        is_named = re.fullmatch(rf"[\w.-]*?{_NAME}", name, re.IGNORECASE)
        if is_named and value and not os.path.exists(folder / value):
            values.append(value)
            word = start + placeholder(len(values))
        else:
            for found in credentials(word if start else f"{previous}={word}"):
                if found in word:
                    values.append(found)
                    word = word.replace(found, placeholder(len(values)))
        masked.append(word)
    return masked, values


def is_secret(found: re.Match[str]) -> bool:
    """Return whether a match of NAMED holds a credential, as opposed to code or a stand-in."""
    groups, value = found.groupdict(), found["value"]
    if _STAND_IN.search(value) or (groups.get("bare") and _CODE.fullmatch(value)):
        return False
    if groups.get("comma") and not re.search(r"\d", value):  # a list of fields, more likely than a default
        return False
    is_random = len(value) >= 10 and " " not in value and re.search(r"\d.*[A-Za-z]|[A-Za-z].*\d", value)
    return bool(groups.get("sure") or is_random)


def _secret_columns(lines: list[str]) -> Iterator[str]:
    separator = max(",;\t|", key=lines[0].count)
    if separator in lines[0] and re.search(_NAME, lines[0][:2000], re.IGNORECASE):
        with suppress(csv.Error):
            header, *rows = csv.reader(lines, delimiter=separator)
            for column, name in enumerate(header):
                if re.fullmatch(rf"[\w -]*{_NAME}\s*", name, re.IGNORECASE):
                    yield from (row[column].strip() for row in rows if len(row) == len(header))


def _by_form(text: str) -> Iterator[str]:
    data = text.encode(errors="replace")
    for finding in (each for scanner in load_scanners() for each in scanner.scan(data)):
        value = finding.secret
        if finding.is_base64_encoded:
            place = finding.location
            value = data[place["start_offset"] : place["end_offset"]].decode(errors="replace")
        # The match of a private key may span code, so keys are masked line by line instead.
        if finding.visible and "PRIVATE KEY" not in value and not _STAND_IN.search(value):
            yield value


def load_scanners() -> list["Scanner"]:
    """Return the scanners. A run asks early, on another thread, so that they load while its tests run."""
    with _LOADING:
        return _scanners()


@cache
def _scanners() -> list["Scanner"]:
    """Return the scanners, which work offline. They are made on first use, since their rules load slowly.

    Some rules report a key only beside its partner, such as an account's id. A prompt may show the key alone,
    so the second scanner has those rules without that condition.
    """
    from kingfisher_sdk import Rules, Scanner

    rules = Rules()
    alone = [
        {"id": f"alone.{rule['id']}"} | {key: rule[key] for key in ("name", "pattern", "min_entropy")}
        for rule in (rules.detail(each["id"]) for each in rules.metadata() if each["visible"])
        if any(not partner["optional"] for partner in rule["depends_on_rule"])
    ]
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "rules.yml")).write_text(json.dumps({"rules": alone}), encoding="utf-8")
        return [Scanner(rules), Scanner(Rules([file], builtins=False))]
