"""One page that needs nothing else: no script, no font, no request."""

import re
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from metafix.records import History, Result, Version
from metafix.report import history as views
from metafix.report import summary
from metafix.report.account import account_of
from metafix.report.failures import item_of
from metafix.report.screen import diff_style, visible
from metafix.report.terminal import describe_revision
from metafix.text import clip, counted, one_line

OPEN_ROWS = 20
MOST_ROWS = 2000
MOST_DIFF_LINES = 2000


def render(results: Sequence[Result], histories: Sequence[History], seconds: float) -> str:
    environment = Environment(
        loader=PackageLoader("metafix.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_shown,
    )
    environment.filters |= {"clip": clip, "counted": counted, "one_line": one_line}
    return environment.get_template("page.html").render(
        results=results,
        histories={history.started.run: history for history in histories},
        seconds=seconds,
        summary=summary,
        account_of=account_of,
        item_of=item_of,
        describe_revision=describe_revision,
        spans=_spans,
        tree=views.tree,
        chart=_chart,
        grid=_grid,
        diff_lines=_diff_lines,
        patch_of=_patch,
        when=lambda moment: time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime(moment)),
    )


def _patch(version: Version) -> str:
    return "(the lines are withheld)" if version.is_private else views.shown_patch(version)


def _shown(value: Any) -> Any:
    return visible(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def _spans(text: str) -> list[str]:
    """Prose and code by turns."""
    return re.split("`([^`]+)`", clip(text, 2000))


@dataclass(frozen=True)
class Chart:
    """Places are percentages of the plot, from its top left corner."""

    dots: list[tuple[float, float, Version]]
    best: list[tuple[float, float]]  # the best score after each round
    ticks: list[tuple[float, int]]


def _chart(history: History) -> Chart:
    scored = [(version, version.score) for version in history.versions if version.score is not None]
    last = max([history.result.rounds, 1, *(version.round for version, _ in scored)])

    def place(round: int, score: float) -> tuple[float, float]:
        return 100 * round / last, 100 * (1 - score)

    kept = [(v.round, score) for v, score in scored if (v.is_best and not v.objections) or not v.number]
    rounds = range(last + 1)
    return Chart(
        dots=[(*place(version.round, score), version) for version, score in scored],
        best=[place(r, max((score for made, score in kept if made <= r), default=0)) for r in rounds],
        ticks=[(place(round, 0)[0], round) for round in rounds[:: last // 16 + 1]],
    )


@dataclass(frozen=True)
class Grid:
    versions: list[Version]
    open: list[int]  # indexes of cases
    folded: list[int]
    left_out: int


def _grid(history: History) -> Grid:
    first, most = views.telling_cases(history, OPEN_ROWS), views.telling_cases(history, MOST_ROWS)
    folded = sorted(set(most) - set(first))
    return Grid(views.judged(history), first, folded, len(history.started.cases) - len(most))


def _diff_lines(patch: str) -> list[tuple[str, str]]:
    lines = patch.replace("\r\n", "\n").removesuffix("\n").split("\n")
    shown = [(diff_style(line), line) for line in lines[:MOST_DIFF_LINES]]
    hidden = len(lines) - len(shown)
    return shown + [("cyan", f"... and {counted(hidden, 'more line')}")] * bool(hidden)
