"""Builds the Result, for a run and for `apply`."""

import ast
import shlex
from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace
from typing import Any, Literal

from metafix.archive import Ended, Judged, describe
from metafix.ask.reply import blocks
from metafix.checks import minimise, support
from metafix.checks.analysis import Analysis
from metafix.checks.behaviour import ending
from metafix.checks.checker import Checker
from metafix.judge.judge import Judge
from metafix.judge.locate import locate
from metafix.loop.expectations import as_yaml
from metafix.loop.loop import Loop
from metafix.records import BY_TOOL, Place, Result, Started, Version
from metafix.source.definitions import enclosing, is_docstring
from metafix.source.diff import unified
from metafix.source.workspace import hunks
from metafix.task.task import Task
from metafix.text import one_line

FAILURES_LISTED, MOST_PLACES, MOST_SUSPECTS, MOST_EXAMPLES = 10, 10, 3, 5
LONGEST_EXPLANATION = 600


def with_original(result: Result, judge: Judge, started: Started, model: str | None) -> Result:
    """Return `result` with what is known once the original has been judged."""
    verdict, root = judge.original, f"{judge.task.root}/"
    failed = map(describe, verdict.failures[:FAILURES_LISTED])
    return replace(
        result,
        run=started.run,
        model=model,
        kind=judge.suite.kind,
        score_before=verdict.score,
        score_after=verdict.score,
        failed=[{key: text.replace(root, "") for key, text in failure.items()} for failure in failed],
        failed_count=len(verdict.failures),
        new_tests=list(judge.task.new_tests),
        repeat=_repeat_command(judge.task, started, model),
    )


def stopped(result: Result, ended: Ended) -> Result:
    """Return `result` as that of a run which ended with nothing to write."""
    is_error = ended.stop == "model_error"
    return replace(
        result,
        status="error" if is_error else "unrepaired",
        stop=ended.stop,
        reason=ended.reason,
        limit=ended.limit,
        error=ended.reason if is_error else None,
        exit_code=3 if is_error else 1,
    )


def with_versions(
    result: Result, checker: Checker, best: Judged, suggestion: Judged | None, ended: Ended
) -> Result:
    """Return `result` with the version to write, which may be the original, and the one to suggest."""
    judge, verdict, foremost = checker.judge, best.candidate.verdict, suggestion or best
    threshold, is_changed = judge.task.limits.threshold, bool(best.candidate.changes)
    is_met = verdict.meets(threshold)
    if is_met:
        ended = ended if ended.stop == "solved" else Ended("solved")
    elif suggestion and (ended.stop != "model_error" or suggestion.candidate.verdict.reaches(threshold)):
        ended = Ended("doubt", "a patch was found, but it may be a guess")
    elif verdict.reaches(threshold):
        ended = Ended("exhausted", "only holdout cases fail, and they never steer a repair")
    result = stopped(result, ended)
    if is_met:
        is_red = any(each.keeps_pytest_red for each in judge.set_aside)
        result = replace(result, status="repaired" if is_changed else "passing", exit_code=int(is_red))
    elif is_changed:
        result = replace(result, status="improved")

    shown = best if is_changed else foremost
    result = _with_patch(result, checker, shown) if shown.candidate.changes else _with_suspects(result, judge)
    holdout = foremost.candidate.verdict.holdout or verdict.holdout
    set_aside = {each.name: each for each in [*judge.set_aside, *foremost.candidate.verdict.not_run]}
    questions = (doubt.question for doubt in foremost.candidate.doubts if doubt.question)
    asked = {question.call.source: list(question.answers) for question in questions}
    return replace(
        result,
        score_after=verdict.score,
        cases=verdict.tally,
        holdout={"passed": sum(holdout), "total": len(holdout)},
        failures=[describe(outcome) for outcome in verdict.in_parts.failures[:FAILURES_LISTED]],
        set_aside=list(map(asdict, set_aside.values())),
        best_version=shown.version.number,
        files=sorted(best.version.after),
        diff=unified(best.version.before, best.version.after).decode(errors="replace"),
        suggestion=_diff(best.version, suggestion.version) if suggestion else "",
        suggestion_version=suggestion.version.number if suggestion else None,
        doubts=[{"kind": kind, "text": text} for kind, text in foremost.version.doubts],
        rival=next((text for kind, text in foremost.version.doubts if kind == "rival"), None),
        questions=[{"call": call, "answers": answers} for call, answers in asked.items()],
        support="" if best.candidate.doubts else best.candidate.support,
        write_error="",
    )


def with_attempts(result: Result, loop: Loop, foremost: Judged) -> Result:
    """Return `result` with what the loop tried. `foremost` is the nearest that it came to a repair."""
    judged, is_met = loop.archive.judged, result.stop == "solved"
    objections = dict.fromkeys(each for node in judged for each in node.version.objections)
    is_believed, disputes = is_met and not foremost.candidate.doubts, loop.checker.disputes
    answers = [each for node in judged for each in node.candidate.answers]
    refused = None if foremost.candidate.changes else loop.archive.refused
    return replace(
        result,
        tried=[effort for proposer in loop.team.proposers for effort in proposer.effort()],
        objections=[f"{source}: {reason}" for source, reason in objections],
        refusals=[{"kind": source, "objection": reason} for source, reason in objections],
        nearest="" if is_met else _last_attempt(judged),
        dropped=list(foremost.candidate.dropped),
        answers=[{"call": call, "answer": answer, "by": "model"} for call, answer in answers],
        test_may_be_wrong=None if is_believed else disputes.why_test_may_be_wrong(foremost.candidate),
        refused=_diff(loop.archive.root.version, refused.version) if refused else "",
        refused_version=refused.version.number if refused else None,
    )


def _with_patch(result: Result, checker: Checker, node: Judged) -> Result:
    judge, candidate = checker.judge, node.candidate
    fixed = [
        each for each in judge.original.outcomes if not each.passed and each.name in candidate.verdict.passing
    ]
    changed = [(hunk.path, hunk.start + 1) for hunk in hunks(judge.workspace, {}, candidate.changes)]
    analysis = checker.analysis(candidate)
    is_by_trial = not candidate.origin.is_trusted and not candidate.origin.is_named
    return replace(
        result,
        places=_places(judge, changed)[:MOST_PLACES],
        found_by=_found_by(node.version),
        explanation=_explanation(node.version.reply),
        checks={
            "mended": len(fixed),
            "files": sum(each.file.endswith(".py") and not each.is_test for each in fixed),
            "kept": len(judge.original.passing),
            "other_tests": judge.other_tests_passed(candidate.changes),
            "gates": checker.gates.enforced,
        },
        output=judge.output(candidate.changes),
        uncovered=list(minimise.never_run(analysis)),
        behaviour=behaviour_of(analysis),
        measures=support.measures(analysis, candidate.origin) if is_by_trial else {},
    )


def behaviour_of(analysis: Analysis) -> dict[str, Any] | None:
    """Return what the patch does to nearby inputs. The examples start with the most worrying."""
    if not analysis.pairs:
        return None
    changed, passing = analysis.changed, analysis.judge.original.passing
    ordered = [*analysis.crashes, *analysis.near_passing(changed), *changed]
    # One for each case and kind of change comes before any second one.
    firsts = {(pair[0].case, ending(pair[1]), ending(pair[2])): pair for pair in reversed(ordered)}
    examples = {pair[0]: pair for pair in [*sorted(firsts.values(), key=ordered.index), *ordered]}
    mended = [call for call, was, now in changed if now.returned and not was.returned]
    return {
        "tried": len(analysis.pairs),
        "reached": len(analysis.reaching),
        "changed": len(changed),
        "mended": sum(call.case not in passing for call in mended),
        "examples": as_yaml(list(examples.values())[:MOST_EXAMPLES]),
    }


def _found_by(version: Version) -> Literal["search", "learned", "model", "tool"]:
    if version.origin == BY_TOOL:
        return "tool"
    if version.strategy == "learned":
        return "learned"
    return "model" if version.origin.has_model and version.strategy != "search" else "search"


def _with_suspects(result: Result, judge: Judge) -> Result:
    if not judge.original.failures or not judge.suite.can_trace:
        return result
    suspects = locate(judge.workspace, {}, judge.traced({}, judge.original))
    likeliest = [(each.path, each.line) for each in suspects if not is_docstring(each.definition.node)]
    return replace(result, places=_places(judge, likeliest[:MOST_PLACES])[:MOST_SUSPECTS])


def _places(judge: Judge, lines: Iterable[tuple[str, int]]) -> list[Place]:
    """Return a place for each definition. Imports count only if there is nothing else."""
    places: dict[tuple[str, str], Place] = {}
    imports: list[Place] = []
    for path, line in lines:
        found = enclosing(judge.workspace.files[path].text, line) if path.endswith(".py") else None
        place = Place(path=path, line=line, name=found.name if found else "")
        if not found or isinstance(found.node, ast.Import | ast.ImportFrom):
            imports.append(place)
        else:
            places.setdefault((path, found.name), place)
    return list(places.values()) or imports


def _explanation(reply: str) -> str:
    """Return what the model said before its patch, less a last sentence that only introduces the code."""
    said = next((block.prose for block in blocks(reply) if block.language != "probe"), "")
    said = " ".join(said.rpartition("</think>")[2].split())
    return one_line(said[: said.rfind(". ") + 1] if said.endswith(":") else said, LONGEST_EXPLANATION)


def _last_attempt(judged: Sequence[Judged]) -> str:
    """Describe how the model's last failing patch failed."""
    for candidate in (node.candidate for node in reversed(judged)):
        if candidate.origin.has_model and candidate.verdict.failures:
            broken = candidate.verdict.broken_since(judged[0].candidate.verdict)
            first = next(each for each in candidate.verdict.failures if not broken or each.name in broken)
            return f"{'broke' if broken else 'still failed'} `{first.name}`: {one_line(first.actual, 200)}"
    return ""


def _diff(one: Version, other: Version) -> str:
    originals = {**one.before, **other.before}
    return unified({**originals, **one.after}, {**originals, **other.after}).decode(errors="replace")


def _repeat_command(task: Task, started: Started, model: str | None) -> str:
    """Return the command that repeats the run from the root, with the flags that bear on the patch."""
    options, words = task.options, ["metafix", "run"]
    flags = {"--model": [model], "--hint": options.hint, "--since": [options.since], "--env": options.env}
    flags["--service"] = list(map(str, options.service))
    for flag, values in flags.items():
        words += (word for value in values if value for word in (flag, value))
    switches = ("no_model", "no_search", "no_sandbox", "guess")
    words += (f"--{name.replace('_', '-')}" for name in switches if getattr(options, name))
    if task.issue:
        words += ["--issue", options.issue or "FILE"]
    if task.new_tests:
        return shlex.join(words)
    if task.command:
        move = "" if started.folder == "." else f"cd {shlex.quote(started.folder)} && "
        return f"{move}{shlex.join(words)} -- {task.command.text}"
    return shlex.join([*words, "--", *started.command] if started.command else [*words, *started.paths])
