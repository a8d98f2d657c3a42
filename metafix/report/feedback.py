"""What `check` found, on a terminal."""

from dataclasses import replace
from typing import Any

from metafix.report import summary
from metafix.report.account import Section, not_run, set_aside
from metafix.report.failures import item_of
from metafix.report.items import Item
from metafix.report.screen import Screen
from metafix.report.terminal import show_section
from metafix.text import clip

NAMES_SHOWN = 20


def show_check(screen: Screen, checked: dict[str, Any]) -> None:
    status = ("passing", "bold green") if checked["met"] else ("failing", "bold red")
    passed, total, holdout = len(checked["passing"]), checked["total"], checked["holdout"]
    score = f", for a score of {summary.percent(checked['score'])}" * (checked["score"] != passed / total)
    unseen = "; of the holdout, {passed} of {total}".format(**holdout) * bool(holdout["total"])
    counts = filter(None, [f"{passed:,} of {total:,} pass{score}{unseen}", not_run(checked["set_aside"])])
    screen.line(status, " ", (checked["task"], "bold"), f": {'; '.join(counts)}")
    failed = list(map(_in_depth, checked["failures"]))
    shown = {failure["name"] for failure in checked["failures"]}
    if others := [name for name in checked["failing"] if name not in shown]:
        more = f" and {len(others) - NAMES_SHOWN:,} more" * (len(others) > NAMES_SHOWN)
        failed.append(Item(f"And {', '.join(others[:NAMES_SHOWN])}{more}."))
    show_section(screen, Section("failed", tuple(failed)))
    show_section(screen, Section("set aside", tuple(set_aside(checked["set_aside"]))))
    if checked["failures"] and checked["suspects"]:
        suspects = ("{score:.2f}  {path}:{line}  {code}".format(**suspect) for suspect in checked["suspects"])
        screen.field("suspects", "\n".join(suspects))


def _in_depth(failure: dict[str, Any]) -> Item:
    item = item_of(failure | {"place": ""})  # the frames say more
    lines = item.lines + ["at {path}:{line}  {code}".format(**frame) for frame in failure["frames"]]
    lines += (f"  {name} = {clip(value, 200)}" for name, value in failure["locals"].items())
    return replace(item, block="\n".join(lines))
