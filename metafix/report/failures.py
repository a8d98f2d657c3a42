"""How a test or a case fails, as a person would quote it."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from metafix.report.items import Item
from metafix.text import clip, one_line

KINDS_SHOWN, NAMES_SHOWN, LINES_SHOWN, LONGEST_LINE = 3, 5, 8, 200

Failure = Mapping[str, Any]  # as `archive.describe` makes it


def described(failures: Sequence[Failure], count: int) -> Iterator[Item]:
    """A few in full, one of each error, and the rest by name. `count` includes any that were not kept."""
    kinds: dict[str, Failure] = {}
    for failure in failures:
        kinds.setdefault(failure["actual"] + failure["difference"], failure)
    shown = list(kinds.values())[:KINDS_SHOWN]
    yield from map(item_of, shown)
    others = [f"`{one_line(each['name'], 160)}`" for each in failures if each not in shown][:NAMES_SHOWN]
    hidden = count - len(shown) - len(others)
    if failures and (names := others + [f"{hidden:,} more"] * (hidden > 0)):
        yield Item(f"And {', '.join(names)}.")


def item_of(failure: Failure) -> Item:
    name, given, expected = failure["name"], failure["input"], failure["expected"]
    actual = [clip(line, LONGEST_LINE) for line in failure["actual"].split("\n")[:LINES_SHOWN]]
    if failure["kind"] == "test":  # its whole source would say less than its failing line
        statement, parameters = failure["statement"], failure["parameters"]
        lines = [f"> {one_line(statement, LONGEST_LINE)}"] * bool(statement)
        lines += [clip(f"with {parameters}", LONGEST_LINE), *actual] if parameters else actual
    elif failure["kind"] == "command":
        lines = actual + ([] if failure["raised"] else failure["output"].splitlines()[-LINES_SHOWN:])
    else:
        lines = [one_line(given, LONGEST_LINE)] * bool(given)
        lines += [f"expected {one_line(expected, LONGEST_LINE)}"] * bool(expected)
        lines.append(f"got      {one_line(failure['actual'], LONGEST_LINE)}")
    lines += [f"at {failure['place']}"] if failure["place"] else []
    lines += (line for line in failure["difference"].splitlines() if not _repeats(line, lines))
    return Item(f"`{one_line(name, 160)}`", "\n".join(lines))


def _repeats(line: str, said: Sequence[str]) -> bool:
    """A short value is quoted whole in its difference too."""
    return line.replace("actual", "got", 1).split() in (each.split() for each in said[:3])
