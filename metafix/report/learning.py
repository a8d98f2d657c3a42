"""What has been learned, and the versions of the playbook, on a terminal."""

import time
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from metafix.learn.versions import PlaybookVersion
from metafix.report.screen import Screen
from metafix.text import counted, one_line

MOST_LISTED = 20
STATUS_STYLES = {"adopted": "green", "held": "yellow", "broken": "red", "reverted": "red"}


def show_stats(screen: Screen, stats: dict[str, Any]) -> None:
    playbook = f"version {stats['playbook']} of the" if stats["playbook"] else "the built-in"
    screen.line(f"Learned from {counted(stats['runs'], 'run')}; {playbook} playbook is in force.")
    if stats["adapter"]:
        screen.line(f"Adapter {stats['adapter']} is in force; see `metafix train --list`.")
    trend = [
        [
            _when(row["since"]),
            f"{row['runs']:,}",
            f"{row['repaired'] / row['runs']:.0%}",
            f"{row['repaired_without_a_call'] / row['runs']:.0%}",
            *_spend(row),
        ]
        for row in stats["trend"]
    ]
    screen.table("Trend", ["since", "runs", "repaired", "with no call", "tokens", "seconds"], trend)
    strategies = [
        [
            f"{row['model']}  {row['strategy']}",
            f"{row['asked']:,}",
            f"{row['repaired'] / row['asked']:.0%}",
            *_spend(row),
        ]
        for row in stats["strategies"]
    ]
    screen.table("Strategies", ["model and strategy", "asked", "repaired", "tokens", "seconds"], strategies)
    for rule in screen.heading("Mined rules", stats["rules"], MOST_LISTED):
        record = f"repaired {rule['repaired']} of the {counted(rule['tried'], 'run')} that tried it"
        screen.line(f"{rule['name']}  {rule['state']}; {record}")
        screen.field(
            "in string" if rule["in_string"] else "before",
            [(line, "red") for line in rule["before"].split("\n")],
        )
        screen.field("after", [(line, "green") for line in [*rule["imports"], *rule["after"].split("\n")]])
    if order := sorted(stats["order"], key=stats["order"].get):
        screen.line("\n", ("Built-in rules", "bold"))
        screen.field("sooner", ", ".join(name for name in order if stats["order"][name] < 0) or "none")
        screen.field("later", ", ".join(name for name in order[::-1] if stats["order"][name] > 0) or "none")
    for lesson in screen.heading("Lessons", stats["lessons"], MOST_LISTED):
        screen.line(f"{lesson['name']}  from run {lesson['run']}")
        screen.field("problem", lesson["problem"])
        screen.field("remedy", lesson["remedy"])
    for version in stats["evolved"]:
        screen.line("\n", (f"Version {version['number']}", "bold"), f", from version {version['parent']}")
        for name in ("idea", "why"):
            screen.field(name, version[name])
        screen.field("undo", f"metafix stats --revoke {version['number']}")
        screen.diff(version["diff"])
    if worst := stats["weakest"]:
        screen.line(
            "\n",
            ("Worth evolving: ", "bold"),
            f"{worst['file']}. With {worst['model']}, {worst['strategy']} repaired {worst['repaired']} of "
            f"{worst['asked']} and spent {counted(worst['wasted_tokens'], 'token')} in vain; "
            "try `metafix evolve TASKS`.",
        )


def show_versions(screen: Screen, versions: Sequence[PlaybookVersion], current: int) -> None:
    for version in versions:
        screen.line(
            f"{'*' if version.number == current else ' '} version {version.number:<3} ",
            (f"{version.status:<11}", STATUS_STYLES.get(version.status, "dim")),
            f"{_when(version.time)}  {one_line(version.why, 160)}" if version.time else "",
        )


def show_version(screen: Screen, version: PlaybookVersion) -> None:
    parent = "" if version.parent is None else f", from version {version.parent}"
    status = (version.status, STATUS_STYLES.get(version.status, ""))
    screen.line((f"version {version.number}", "bold"), f"{parent}: ", status)
    fields = {
        "idea": version.idea,
        "why": version.why,
        "seen": version.seen.figures if version.seen else "",
        "unseen": version.unseen.figures if version.unseen else "",
    }
    for name, text in fields.items():
        if text:
            screen.field(name, text)
    if version.status == "held":
        screen.field("next", f"metafix evolve --adopt {version.number}")
    screen.diff(version.diff)


def version_json(version: PlaybookVersion, in_force: bool) -> dict[str, Any]:
    return asdict(version) | {"in_force": in_force}


def _spend(row: dict[str, Any]) -> list[str]:
    return [f"{row['mean_tokens']:,.0f}", f"{row['mean_seconds']:.1f}"]


def _when(moment: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(moment))
