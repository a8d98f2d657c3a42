"""Shows what has been learned, versions of the playbook, adapters, and how practice went."""

import shlex
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from statistics import median
from typing import Any, get_args

from metafix.lab.faults import FaultKind, PlantedFault
from metafix.lab.practice import Practice
from metafix.lab.trial import Attempt, changed_lines
from metafix.learn.versions import Adapter, Adapters, PlaybookVersion, interval, rate
from metafix.records import Event, Notice
from metafix.report.account import first_lines
from metafix.report.screen import Screen, diff_style, err
from metafix.report.terminal import when
from metafix.text import counted, one_line

MOST_LISTED, FAULTS_LISTED, PATCH_LINES = 20, 10, 8
OUTCOMES = ("repaired", "unconfirmed", "wrong", "suggested", "missed")
OUTCOME_STYLES = {"repaired": "green", "unconfirmed": "yellow", "wrong": "red", "suggested": "yellow"}
STATUS_STYLES = {"adopted": "green", "held": "yellow", "broken": "red", "reverted": "red"}


def tell(event: Event) -> None:
    """Print the event if it is a notice."""
    if isinstance(event, Notice):
        err().line(("warning: " if event.is_warning else "", "yellow"), event.text)


def show_stats(screen: Screen, stats: dict[str, Any]) -> None:
    playbook = f"version {stats['playbook']} of the" if stats["playbook"] else "the built-in"
    screen.line(f"Learned from {counted(stats['runs'], 'run')}; {playbook} playbook is in force.")
    if stats["adapter"]:
        screen.line(f"Adapter {stats['adapter']} is in force; see `metafix train --list`.")
    trend, strategies = [], []
    for row in stats["trend"]:
        shares = (f"{row[key] / row['runs']:.0%}" for key in ("repaired", "repaired_without_a_call"))
        trend.append([when(row["since"]), f"{row['runs']:,}", *shares, *_spend(row)])
    screen.table("Trend", ["since", "runs", "repaired", "with no call", "tokens", "seconds"], trend)
    for row in stats["strategies"]:
        name, share = f"{row['model']}  {row['strategy']}", f"{row['repaired'] / row['asked']:.0%}"
        strategies.append([name, f"{row['asked']:,}", share, *_spend(row)])
    screen.table("Strategies", ["model and strategy", "asked", "repaired", "tokens", "seconds"], strategies)
    for rule in screen.heading("Mined rules", stats["rules"], MOST_LISTED):
        record = f"repaired {rule['repaired']} of the {counted(rule['tried'], 'run')} that tried it"
        screen.line(f"{rule['name']}  {rule['state']}; {record}")
        before = [(line, "red") for line in rule["before"].split("\n")]
        screen.field("in string" if rule["in_string"] else "before", before)
        screen.field("after", [(line, "green") for line in [*rule["imports"], *rule["after"].split("\n")]])
    if order := sorted(stats["order"], key=stats["order"].get):
        screen.line("\n", ("Built-in rules", "bold"))
        screen.field("sooner", ", ".join(name for name in order if stats["order"][name] < 0) or "none")
        screen.field("later", ", ".join(name for name in order[::-1] if stats["order"][name] > 0) or "none")
    for lesson in screen.heading("Lessons", stats["lessons"], MOST_LISTED):
        screen.line(f"{lesson['name']}  from run {lesson['run']}")
        _show_fields(screen, {"problem": lesson["problem"], "remedy": lesson["remedy"]})
    for version in stats["evolved"]:
        screen.line("\n", (f"Version {version['number']}", "bold"), f", from version {version['parent']}")
        _show_fields(screen, {"idea": version["idea"], "why": version["why"]})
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


def show_playbooks(screen: Screen, versions: Sequence[PlaybookVersion], current: int) -> None:
    for version in versions:
        screen.line(
            f"{'*' if version.number == current else ' '} version {version.number:<3} ",
            (f"{version.status:<11}", STATUS_STYLES.get(version.status, "dim")),
            f"{when(version.time)}  {one_line(version.why, 160)}" if version.time else "",
        )


def show_playbook(screen: Screen, version: PlaybookVersion) -> None:
    parent = "" if version.parent is None else f", from version {version.parent}"
    status = (version.status, STATUS_STYLES.get(version.status, ""))
    screen.line((f"version {version.number}", "bold"), f"{parent}: ", status)
    fields = {
        "idea": version.idea,
        "why": version.why,
        "seen": version.seen.figures if version.seen else "",
        "unseen": version.unseen.figures if version.unseen else "",
        "next": f"metafix evolve --adopt {version.number}" if version.status == "held" else "",
    }
    _show_fields(screen, fields)
    screen.diff(version.diff)


def playbook_json(version: PlaybookVersion, in_force: bool) -> dict[str, Any]:
    return asdict(version) | {"in_force": in_force}


def _spend(row: dict[str, Any]) -> list[str]:
    return [f"{row['mean_tokens']:,.0f}", f"{row['mean_seconds']:.1f}"]


def adapter_json(adapters: Adapters, adapter: Adapter) -> dict[str, Any]:
    folder = adapters.folder(adapter.number)
    facts = {
        "in_force": adapter.number == adapters.in_force(),
        "folder": str(folder) if folder.exists() else None,
    }
    return asdict(adapter) | facts | {"new": len(adapter.new), "old_tasks": len(adapter.old_tasks)}


def show_adapter(screen: Screen, adapters: Adapters, adapter: Adapter) -> None:
    facts, status = adapter_json(adapters, adapter), (adapter.status, STATUS_STYLES.get(adapter.status, ""))
    parent = f"adapter {adapter.parent}" if adapter.parent else adapter.base
    in_force = ", in force" if facts["in_force"] else ""
    screen.line((f"adapter {adapter.number}", "bold"), f", from {parent}: ", status, in_force)
    fields = {
        "why": adapter.why,
        "fitted": adapter.steps and f"{counted(adapter.steps, 'step')}, to a loss of {adapter.loss}",
        "unseen": adapter.unseen and adapter.unseen.figures,
        "old": adapter.old and adapter.old.figures,
        "saved in": facts["folder"],
        "to use it": facts["in_force"] and f"metafix train --serve 8080 --base {shlex.quote(adapter.base)}",
    }
    _show_fields(screen, fields)


def _show_fields(screen: Screen, fields: dict[str, Any]) -> None:
    for name, text in fields.items():
        if text:
            screen.field(name, text)


def fault_json(fault: PlantedFault, attempt: Attempt | None) -> dict[str, Any]:
    about = {key: getattr(fault, key) for key in ("name", "task", "path", "function", "line", "kind")}
    about["split"] = "judge" if fault.is_for_judging else "learn"
    about["change"] = changed_lines(fault.sound, fault.faulty)
    return {"fault": about} | (asdict(attempt) if attempt else {"outcome": "uncaught"})


def practice_json(practice: Practice) -> dict[str, Any]:
    results = _counted(practice)
    attempts, costs = [attempt for _, attempt in results], [attempt.cost for _, attempt in results]
    outcomes = Counter[str](attempt.outcome for attempt in attempts)
    return {
        "tasks": len(results),
        "to_judge_on": sum(fault.is_for_judging for fault, _ in results),
        "outcomes": {name: outcomes[name] for name in OUTCOMES},
        "intervals": {
            name: [round(end, 3) for end in interval(outcomes[name], len(results))] for name in OUTCOMES
        },
        "exact": sum(each.is_exact for each in attempts if each.outcome == "repaired"),
        "uncaught": len(practice.uncaught),
        "void": len(practice.results) - len(results),
        "not_attempted": len(practice.exercises) - len(practice.results),
        "model_calls": sum(each.calls for each in attempts),
        "tokens": sum(each.tokens for each in attempts),
        "cost_usd": None if None in costs else round(sum(filter(None, costs)), 6),
        "seconds": round(sum(each.seconds for each in attempts), 1),
    }


def show_attempt(screen: Screen, practice: Practice, fault: PlantedFault, attempt: Attempt) -> None:
    done, total = len(practice.results), str(len(practice.exercises))
    outcome = (f"{attempt.outcome:<12}", OUTCOME_STYLES.get(attempt.outcome, "dim"))
    note = one_line(attempt.flaw, 200) if attempt.outcome == "void" else f"{attempt.seconds:.0f} s"
    screen.line((f"{done:>{len(total)}}/{total} ", "dim"), outcome, _place(fault), (f"  {note}", "dim"))


def show_practice(screen: Screen, practice: Practice) -> None:
    results, summary = _counted(practice), practice_json(practice)
    for outcome, title in (("wrong", "Wrongly repaired"), ("unconfirmed", "Unconfirmed: judge for yourself")):
        own = [(fault, attempt) for fault, attempt in results if attempt.outcome == outcome]
        for fault, attempt in screen.heading(title, own, FAULTS_LISTED):
            _show_fault(screen, fault)
            _show_fields(screen, {"patch": _coloured(attempt.patch), "differs": attempt.flaw})
    for fault in screen.heading("No test catches these", practice.uncaught, FAULTS_LISTED):
        _show_fault(screen, fault)
    if results:
        _show_rates(screen, results, summary)
    else:
        screen.line("\nNo fault was attempted.")
    if practice.stopped:
        left = counted(summary["not_attempted"], "fault")
        screen.line(f"{left} not attempted, as {practice.stopped}. The same command goes on from here.")


def _show_rates(screen: Screen, results: list[tuple[PlantedFault, Attempt]], summary: dict[str, Any]) -> None:
    tasks, attempts = len(results), [attempt for _, attempt in results]
    rows = []
    for kind in get_args(FaultKind):
        if own := Counter[str](attempt.outcome for fault, attempt in results if fault.kind == kind):
            rows.append([kind, str(own.total()), *(str(own[name]) for name in OUTCOMES)])
    screen.table("By kind", ["fault", "tasks", *OUTCOMES], rows)
    screen.line("\n", (f"Of {counted(tasks, 'fault')} that the tests catch", "bold"), ", with 95% intervals")
    exact = sum(each.is_exact for each in attempts if each.outcome == "suggested")
    notes = {
        "repaired": f"{summary['exact']} to the very code",
        "unconfirmed": "written; other code than before, and no input could test it",
        "wrong": "written, and not what the code did before",
        "suggested": f"held back in doubt; {exact} of them the very code",
    }
    for name, number in summary["outcomes"].items():
        note = f"  {notes[name]}" if number and name in notes else ""
        screen.field(
            name, f"{number:>{len(str(tasks))}}  {rate(number, tasks)}{note}", OUTCOME_STYLES.get(name, "")
        )
    spent = "no model call"
    if summary["model_calls"]:
        spent = (
            f"on average {summary['model_calls'] / tasks:.1f} calls, {summary['tokens'] / tasks:,.0f} tokens"
        )
        spent += "" if summary["cost_usd"] is None else f", ${summary['cost_usd'] / tasks:.4f}"
    screen.field("each took", f"{median(each.seconds for each in attempts):.0f} s in the median, and {spent}")
    judged = summary["to_judge_on"]
    screen.field("kept", f"{tasks - judged} for `evolve` and `train` to learn from, and {judged} to judge on")


def _counted(practice: Practice) -> list[tuple[PlantedFault, Attempt]]:
    """Return each fault whose attempt counts, with that attempt."""
    ended = ((each.fault, practice.results.get(each)) for each in practice.exercises)
    return [(fault, attempt) for fault, attempt in ended if fault and attempt and attempt.outcome != "void"]


def _show_fault(screen: Screen, fault: PlantedFault) -> None:
    screen.line(_place(fault))
    screen.field("planted", _coloured(changed_lines(fault.sound, fault.faulty)))


def _coloured(patch: str) -> list[tuple[str, str]]:
    return [(line, diff_style(line)) for line in first_lines(patch, PATCH_LINES)]


def _place(fault: PlantedFault) -> str:
    return f"{fault.path}:{fault.line}, {fault.kind} in {fault.function}"
