"""How often planted faults were repaired, and at what cost."""

from collections import Counter
from dataclasses import asdict
from statistics import fmean, median
from typing import Any, get_args

from metafix.lab.faults import FaultKind, PlantedFault
from metafix.lab.practice import Practice
from metafix.lab.trial import Attempt, Exercise, changed_lines
from metafix.learn.versions import interval, rate
from metafix.report.screen import Screen, diff_style
from metafix.text import counted, one_line

MOST_LISTED = 10
STYLES = {"repaired": "green", "unconfirmed": "yellow", "wrong": "red", "suggested": "yellow", "missed": ""}


def fault_json(fault: PlantedFault, attempt: Attempt | None) -> dict[str, Any]:
    about = {key: getattr(fault, key) for key in ("name", "task", "path", "function", "line", "kind")}
    about |= {"split": _split(fault), "change": changed_lines(fault.sound, fault.faulty)}
    return {"fault": about} | (asdict(attempt) if attempt else {"outcome": "uncaught"})


def summary_json(practice: Practice) -> dict[str, Any]:
    results = _counted(practice)
    attempts, costs = [attempt for _, attempt in results], [attempt.cost for _, attempt in results]
    outcomes = Counter[str](attempt.outcome for attempt in attempts)
    return {
        "tasks": len(results),
        "to_judge_on": sum(fault.is_for_judging for fault, _ in results),
        "outcomes": {name: outcomes[name] for name in STYLES},
        "intervals": {
            name: [round(end, 3) for end in interval(outcomes[name], len(results))] for name in STYLES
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


def show_attempt(screen: Screen, practice: Practice, exercise: Exercise, attempt: Attempt) -> None:
    assert exercise.fault
    done, total = len(practice.results), str(len(practice.exercises))
    screen.line(
        (f"{done:>{len(total)}}/{total} ", "dim"),
        (f"{attempt.outcome:<12}", STYLES.get(attempt.outcome, "dim")),
        _place(exercise.fault),
        (
            f"  {attempt.seconds:.0f} s" if attempt.outcome != "void" else f"  {one_line(attempt.flaw, 200)}",
            "dim",
        ),
    )


def show_summary(screen: Screen, practice: Practice) -> None:
    results, summary = _counted(practice), summary_json(practice)
    for outcome, title in (("wrong", "Wrongly repaired"), ("unconfirmed", "Unconfirmed: judge for yourself")):
        own = [(fault, attempt) for fault, attempt in results if attempt.outcome == outcome]
        for fault, attempt in screen.heading(title, own, MOST_LISTED):
            _show_fault(screen, fault)
            screen.field("patch", _coloured(attempt.patch))
            if attempt.flaw:
                screen.field("differs", attempt.flaw)
    for fault in screen.heading("No test catches these", practice.uncaught, MOST_LISTED):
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
            rows.append([kind, str(own.total()), *(str(own[name]) for name in STYLES)])
    screen.table("By kind", ["fault", "tasks", *STYLES], rows)
    screen.line("\n", (f"Of {counted(tasks, 'fault')} that the tests catch", "bold"), ", with 95% intervals")
    exact = sum(each.is_exact for each in attempts if each.outcome == "suggested")
    notes = {
        "repaired": f"{summary['exact']} to the very code",
        "unconfirmed": "written; other code than before, and no input could test it",
        "wrong": "written, and not what the code did before",
        "suggested": f"held back in doubt; {exact} of them the very code",
        "missed": "",
    }
    for name, number in summary["outcomes"].items():
        note = f"  {notes[name]}" * bool(number and notes[name])
        screen.field(name, f"{number:>{len(str(tasks))}}  {rate(number, tasks)}{note}", STYLES[name])
    cost = f"{median(each.seconds for each in attempts):.0f} s in the median, and no model call"
    if summary["model_calls"]:
        money = "" if summary["cost_usd"] is None else f", ${summary['cost_usd'] / tasks:.4f}"
        cost = cost.replace("no model call", f"on average {fmean(each.calls for each in attempts):.1f} calls")
        cost += f", {summary['tokens'] / tasks:,.0f} tokens{money}"
    screen.field("each took", cost)
    judged = summary["to_judge_on"]
    screen.field("kept", f"{tasks - judged} for `evolve` and `train` to learn from, and {judged} to judge on")


def _counted(practice: Practice) -> list[tuple[PlantedFault, Attempt]]:
    ended = ((each.fault, practice.results.get(each)) for each in practice.exercises)
    return [(fault, attempt) for fault, attempt in ended if fault and attempt and attempt.outcome != "void"]


def _show_fault(screen: Screen, fault: PlantedFault) -> None:
    screen.line(_place(fault))
    screen.field("planted", _coloured(changed_lines(fault.sound, fault.faulty)))


def _coloured(patch: str) -> list[tuple[str, str]]:
    lines = patch.split("\n")
    return [(line, diff_style(line)) for line in lines[:8]] + [("...", "dim")] * bool(lines[8:])


def _place(fault: PlantedFault) -> str:
    return f"{fault.path}:{fault.line}, {fault.kind} in {fault.function}"


def _split(fault: PlantedFault) -> str:
    return "judge" if fault.is_for_judging else "learn"
