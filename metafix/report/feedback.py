"""What `check` found, on a terminal."""

from typing import Any

from metafix.report import summary
from metafix.report.screen import Screen


def show_check(screen: Screen, checked: dict[str, Any]) -> None:
    status = ("met", "bold green") if checked["met"] else ("not met", "bold red")
    screen.line(status, f" {checked['task']}  {summary.percent(checked['score'])}")
    holdout = (
        "; holdout {passed} of {total}".format(**checked["holdout"]) if checked["holdout"]["total"] else ""
    )
    screen.field("cases", f"{len(checked['passing'])} of {checked['total']} pass{holdout}")
    for failure in checked["failures"]:
        lines = [summary.describe_failure(failure)]
        lines += ("  at       {path}:{line}  {code}".format(**frame) for frame in failure["frames"])
        if failure["locals"]:
            lines.append(
                "  locals   " + ", ".join(f"{name}={value}" for name, value in failure["locals"].items())
            )
        screen.field("fails", "\n".join(lines))
    shown = {failure["name"] for failure in checked["failures"]}
    if others := [name for name in checked["failing"] if name not in shown]:
        screen.field(
            "also fail", ", ".join(others[:20]) + f" and {len(others) - 20:,} more" * (len(others) > 20)
        )
    for text in summary.describe_set_aside(checked["set_aside"]):
        screen.field("set aside", text)
    if checked["failures"] and checked["suspects"]:
        suspects = ("{score:.2f}  {path}:{line}  {code}".format(**suspect) for suspect in checked["suspects"])
        screen.field("suspects", "\n".join(suspects))
