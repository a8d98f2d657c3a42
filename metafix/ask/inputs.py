"""The input of the failing cases: files and long values, each cut to its share."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import PurePosixPath

from metafix.ask.excerpt import fenced
from metafix.ask.feedback import Shown
from metafix.ask.sampling import sample
from metafix.credentials import in_settings
from metafix.evidence.exposure import files_read
from metafix.judge.verdict import Outcome
from metafix.privacy.files import LARGEST_READ, Privacy
from metafix.text import counted
from metafix.worker.inputs import SHORTEST

MOST_INPUTS, MOST_CLUES = 5, 30
# In characters: for what the code is fed, for a file that only the test reads, and for one that works.
FED, BESIDE, WORKING = 2500, 700, 400
_QUOTED = re.compile(r"'((?:[^'\\\n]|\\.){3,300})'|\"((?:[^\"\\\n]|\\.){3,300})\"")


@dataclass(frozen=True)
class Input:
    title: str
    text: str
    share: int

    def render(self, clues: Sequence[str], characters: int) -> str:
        if "\0" in self.text[:2000]:
            return f"{self.title} is not plain text. It starts {self.text[:60]!r}"
        facts = [counted(len(self.text.splitlines()), "line") + " or more" * (len(self.text) >= LARGEST_READ)]
        facts += ["CRLF endings"] * ("\r\n" in self.text) + ["starts with a BOM"] * (
            self.text[:1] == "\ufeff"
        )
        text = self.text.removeprefix("\ufeff").replace("\r\n", "\n")
        return f"{self.title} ({', '.join(facts)}):\n{fenced(sample(text, clues, characters))}"


def inputs_of(
    failures: Sequence[Outcome], passing: Sequence[Outcome], privacy: Privacy, code: str
) -> list[Input]:
    # Those that fail with one error at one place have one cause.
    failures = list({(o.actual, o.frames or o.name): o for o in reversed(failures)}.values())[::-1]
    files = dict.fromkeys(name for each in failures for name in files_read(each, privacy, code))
    texts = {name: privacy.text(name) for name in islice(filter(privacy.allows, files), MOST_INPUTS)}
    values = {title: text for each in reversed(failures) for title, text in _long_values(each)}
    fed = {name for each in failures if each.trace for name, is_fed in each.trace.opened.items() if is_fed}
    fed |= {name for name, text in texts.items() for value in values.values() if _is_copy(value, text)}
    inputs = [Input(name, text, FED if name in fed or not fed else BESIDE) for name, text in texts.items()]
    for title, value in values.items():
        is_loaded = texts and "\n" not in value and "temporary" not in title  # most likely from those files
        if not is_loaded and not any(_is_copy(value, each.text) for each in inputs):
            privacy.secrets.learn(value)
            privacy.secrets.add_credentials(in_settings(value))
            inputs.append(Input(title[0].upper() + title[1:], value, FED))
    inputs = sorted(inputs, key=lambda each: -each.share)[:MOST_INPUTS]
    kinds = {PurePosixPath(name).suffix for name in fed or texts}
    working = (name for each in passing if each.trace for name in each.trace.opened if name not in files)
    for name in islice((n for n in working if PurePosixPath(n).suffix in kinds and privacy.allows(n)), 1):
        inputs.append(Input(f"{name}, which a passing test reads", privacy.text(name), WORKING))
    return inputs


def render(inputs: Sequence[Input], failures: Sequence[Shown], code: str, characters: int) -> str:
    """Each is cut to the places that the failures quote, and then those that the faulty `code` looks for."""
    values = (text for each in failures for text in (each.actual, each.difference, *each.locals.values()))
    told = _quoted(
        [*(value for value in values if not value.endswith("...")), *(each.input for each in failures)]
    )
    sought = (word for text in _quoted([code]) if len(text) < 60 for word in re.findall(r"[\w-]{4,}", text))
    clues = [*dict.fromkeys([*told[:MOST_CLUES], *sought])]
    wanted = sum(min(each.share, len(each.text)) + 100 for each in inputs)
    scale = min(1, characters / max(wanted, 1))
    shown = (each.render(clues[: 2 * MOST_CLUES], int(each.share * scale)) for each in inputs)
    return "\n\n".join(shown) if scale > 0.05 else ""


def _quoted(texts: Iterable[str]) -> list[str]:
    """Of a text with escapes, the longest part without."""
    found = (
        max((each[1] or each[2]).split("\\"), key=len) for text in texts for each in _QUOTED.finditer(text)
    )
    return [text for text in dict.fromkeys(found) if len(text) > 2]


def _long_values(outcome: Outcome) -> Iterator[tuple[str, str]]:
    values = {f"input {n} of {outcome.name}": t for n, t in enumerate(outcome.inputs, 1) if t[SHORTEST:]}
    for title, text in (values | (outcome.trace.values if outcome.trace else {})).items():
        if text.strip() not in outcome.given and repr(text)[1:-1] not in outcome.given:
            yield title, text


def _is_copy(value: str, text: str) -> bool:
    return "".join(value[:500].split()) in "".join(text.split())
