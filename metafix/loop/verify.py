"""`metafix verify`: judges the difference between a commit and the files on disk, and writes nothing."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, replace

from metafix import project
from metafix.archive import describe
from metafix.checks.exposure import note_inputs
from metafix.errors import SetupError
from metafix.judge.comparison import TestComparison
from metafix.judge.judge import Judge
from metafix.loop.result import FAILURES_LISTED
from metafix.model.budget import Budget
from metafix.privacy import gate
from metafix.privacy.files import Privacy
from metafix.records import Activity, Listener, Result
from metafix.sandbox.policy import is_secret
from metafix.source.files import UNDECODABLE, SourceFile, contents
from metafix.source.workspace import Patch, Workspace
from metafix.task.task import Task

LOOKS_GREEN = "The change makes pytest exit with 0, though tests fail."


def verify(task: Task, base: str, before: Mapping[str, bytes], listener: Listener) -> Result:
    """Judge a change. `before` has each file that it touches, as it was at the commit `base`."""
    budget, privacy = Budget(task.limits), Privacy(task)
    before = {name: data for name, data in before.items() if not is_secret(task.root / name)}
    listener(Activity("running the tests on the base's code"))
    judge, code = _judge_base(task, before)
    with judge:
        judge.sandbox.trust(code)  # it is on disk, where the user's own tests would run it
        listener(Activity("running the tests on the change"))
        base_tests = {name: data for name, data in before.items() if name not in code}
        comparison = TestComparison(judge, code, base_tests)
        new, refusals = comparison.new, []
        if comparison.hides_failures():
            refusals.append({"kind": "exit code", "objection": LOOKS_GREEN})
        is_sound = not refusals and not any(test["is_against"] for test in comparison.tests)
        result = Result(
            None,
            task.label,
            "verified" if is_sound else "rejected",
            "solved" if is_sound else "declined",
            exit_code=int(not is_sound),
            kind=judge.suite.kind,
            base=base,
            files=sorted(before),
            compared=comparison.tests,
            cases={"passed": sum(each.passed for each in new.outcomes.values()), "total": len(new.ran)},
            failures=_failures(comparison, privacy),
            refusals=refusals,
            objections=["{kind}: {objection}".format(**each) for each in refusals],
            set_aside=[asdict(each) for each in judge.set_aside if each.not_run],
            warnings=list(filter(None, [*judge.warnings, privacy.warning])),
        )
    return gate.published(replace(result, seconds=round(budget.seconds, 2)), privacy)


def _judge_base(task: Task, before: Mapping[str, bytes]) -> tuple[Judge, Patch]:
    """Return a judge whose original is the base's code, and the change to that code as a patch.

    Its tests are the new ones, so that those which the change fixes are its targets.
    """
    workspace, code = Workspace(task.root, task.edit), {}
    for name, data in before.items():
        if name in workspace.files or project.is_own_file(name, task.root):
            with suppress(*UNDECODABLE):
                old, new = (SourceFile(task.root / name, each) for each in (data, contents(task.root / name)))
                if old.text != new.text:
                    workspace.files[name], code[name] = old, new.text
    try:
        judge = Judge(task, None, workspace)
    except SetupError:  # the change may have left no test that runs
        workspace.beside = {name: data for name, data in before.items() if name not in code}
        judge = Judge(task, None, workspace)
    # Only pytest knows every file that is a test or a plugin.
    return judge, {name: text for name, text in code.items() if name in workspace.files}


def _failures(comparison: TestComparison, privacy: Privacy) -> list[dict[str, str]]:
    """Describe the first failures behind the tests that speak against the change, or that failed before."""
    failures: dict[str, dict[str, str]] = {}
    for test in sorted(comparison.tests, key=lambda test: not test["is_against"]):
        name = test["name"]
        for pairing in (comparison.new, comparison.old_tests):
            outcome = pairing.outcome(name)
            is_failure = outcome and pairing.ending(name) == "failed" and test["kind"] != "fixed"
            if outcome and is_failure and name not in failures and len(failures) < FAILURES_LISTED:
                note_inputs(pairing.traced(outcome.name), privacy)
                failures[name] = describe(outcome) | {"name": name}
    return list(failures.values())
