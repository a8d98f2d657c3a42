"""Views of what has been learned, of playbooks and adapters, and of practice. Each shows a command's JSON."""

import shlex
from collections import Counter
from typing import Any

from metafix.learn.versions import Score, rate
from metafix.report import Account, Item, Section, block
from metafix.report.account import money
from metafix.report.history import when
from metafix.report.screen import Screen
from metafix.text import counted, first_lines, one_line

MOST_LISTED, PATCH_LINES = 20, 8
MEANINGS = {
    "repaired": "the very code, or agrees with it on every derived input",
    "unconfirmed": "written; other code than before, and no input could test it",
    "wrong": "written, and not what the code did before",
    "suggested": "held back in doubt",
    "missed": "no patch passes every test",
}
PLACE = "{path}:{line}, {kind} in {function}"
LESSON = "{name}, of run {run}: {problem} {remedy}"
WEAKEST = "With {model}, {file} repaired {repaired} of {asked} and spent {wasted_tokens:,} tokens in vain."
Json = dict[str, Any]


def show_stats(screen: Screen, stats: Json) -> None:
    order, worst = sorted(stats["order"], key=stats["order"].get), stats["weakest"]
    sections: dict[str, Section] = {
        "playbook": f"Version {stats['playbook']} is in force." if stats["playbook"] else "The built-in one.",
        "adapter": f"Adapter {stats['adapter']} is in force." if stats["adapter"] else "",
        "rules": _first(list(map(_rule, stats["rules"]))),
        "sooner": ", ".join(name for name in order if stats["order"][name] < 0),
        "later": ", ".join(name for name in order[::-1] if stats["order"][name] > 0),
        "lessons": _first([LESSON.format(**lesson) for lesson in stats["lessons"]]),
        "to evolve": WEAKEST.format(**worst) if worst else "",
    }
    screen.account(Account.of("learned", f"from {counted(stats['runs'], 'run')}", "", sections))
    trend = [row | {"since": when(row["since"])} for row in stats["trend"]]
    for rows in filter(None, (trend, stats["strategies"])):
        screen.line()
        screen.table([list(row.values()) for row in rows], [key.replace("_", " ") for key in rows[0]])
    for version in stats["evolved"]:
        screen.line()
        screen.account(account_of_playbook(version))


def _rule(rule: Json) -> Item:
    lines = [f"- {line}" for line in rule["before"].split("\n")]
    lines += (f"+ {line}" for line in [*rule["imports"], *rule["after"].split("\n")])
    record = f"repaired {rule['repaired']} of the {counted(rule['tried'], 'run')} that tried it"
    return Item(f"{rule['name']}: {rule['state']}; {record}", "\n".join(lines))


def _first(items: list[Any]) -> list[Any]:
    hidden = len(items) - MOST_LISTED
    return [*items[:MOST_LISTED], f"And {hidden:,} more, which --json lists."] if hidden > 0 else items


def show_playbooks(screen: Screen, versions: list[Json]) -> None:
    screen.table(
        [
            f"{'*' if each['in_force'] else ' '} version {each['number']}",
            each["status"],
            when(each["time"]) if each["time"] else "",
            one_line(each["why"], 160),
        ]
        for each in versions
    )


def account_of_playbook(version: Json) -> Account:
    number, status = version["number"], version["status"]
    sections: dict[str, Section] = {
        "idea": version["idea"],
        "why": version["why"],
        **_figures(version, "seen", "unseen"),
        "next": f"metafix evolve --adopt {number}" if status == "held" else "",
        "undo": f"metafix stats --revoke {number}" if status == "adopted" else "",
        "patch": block(version["diff"], "diff"),
        "reply": block(version.get("reply", "")) if status == "broken" else "",
    }
    parent = "" if version["parent"] is None else f"from version {version['parent']}"
    return Account.of(status, f"version {number}", parent, sections)


def account_of_adapter(adapter: Json) -> Account:
    serve = f"metafix train --serve 8080 --base {shlex.quote(adapter['base'])}"
    sections = {
        "why": adapter["why"],
        "fitted": "{steps} steps, to a loss of {loss}".format(**adapter) if adapter["steps"] else "",
        **_figures(adapter, "unseen", "old"),
        "saved in": adapter["folder"] or "",
        "in force": serve if adapter["in_force"] else "",
    }
    parent = f"adapter {adapter['parent']}" if adapter["parent"] else adapter["base"]
    return Account.of(adapter["status"], f"adapter {adapter['number']}", f"from {parent}", sections)


def _figures(version: Json, *trials: str) -> dict[str, str]:
    return {trial: Score(**version[trial]).figures for trial in trials if version[trial]}


def describe_attempt(attempt: Json) -> str:
    why = f" ({one_line(attempt['flaw'], 200)})" if attempt["outcome"] == "void" else ""
    return f"{attempt['outcome']}: {PLACE.format(**attempt['fault'])}{why}"


def show_practice(screen: Screen, attempts: list[Json], summary: Json) -> None:
    """Show the faults to look at, and the rates."""
    sections: dict[str, Section] = {
        outcome: _first([_fault(each) for each in attempts if each["outcome"] == outcome])
        for outcome in ("wrong", "unconfirmed", "uncaught")
    }
    tasks, judged = summary["tasks"], summary["to_judge_on"]
    if tasks:
        spent = "{model_calls:,} model calls, {tokens:,} tokens, {seconds:.0f} s".format(**summary)
        sections["exact"] = f"{summary['exact']} of the repairs restore the very code."
        sections["spent"] = f"{spent}, {money(summary['cost_usd'])}" if summary["model_calls"] else spent
        sections["kept"] = f"{tasks - judged} for `evolve` and `train` to learn from, {judged} to judge on"
    subject = f"on {counted(tasks, 'fault')} that the tests catch"
    screen.account(Account.of("practised", subject, "", sections))
    counts = Counter((each["outcome"], each["fault"]["kind"]) for each in attempts)
    if kinds := sorted({kind for outcome, kind in counts if outcome in MEANINGS}):
        rows = (
            [name, total, rate(total, tasks), *(counts[name, kind] for kind in kinds), MEANINGS[name]]
            for name, total in summary["outcomes"].items()
        )
        screen.line()
        screen.table(rows, ["", "all", "rate (95% interval)", *kinds, ""])


def _fault(attempt: Json) -> Item:
    texts = attempt["fault"]["change"], attempt.get("patch"), attempt.get("flaw")
    parts = zip(("planted", "patch", "differs"), texts, strict=True)
    lines = (f"{name}:\n{first_lines(text, PATCH_LINES)}" for name, text in parts if text)
    return Item(PLACE.format(**attempt["fault"]), "\n".join(lines))
