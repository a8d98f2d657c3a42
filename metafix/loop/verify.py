"""`metafix verify`: judges the difference between a commit and the files on disk, and writes nothing."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, replace

from metafix import project
from metafix.archive import describe
from metafix.ask.review import review
from metafix.checks import guards
from metafix.checks.candidate import Candidate, Finding
from metafix.checks.checker import Checker
from metafix.checks.exposure import note_inputs
from metafix.errors import ModelError, SetupError, Unusable
from metafix.judge.comparison import TestComparison
from metafix.judge.judge import Judge
from metafix.judge.suites.commands import CommandSuite, RunsTests
from metafix.judge.verdict import Objection
from metafix.loop import make_client
from metafix.loop.result import FAILURES_LISTED, behaviour_of
from metafix.model.budget import Budget, OutOfBudget
from metafix.privacy import gate
from metafix.privacy.files import Privacy
from metafix.records import BY_MODEL, Activity, Listener, Result
from metafix.sandbox.policy import is_secret
from metafix.source.definitions import is_python
from metafix.source.diff import unified
from metafix.source.files import UNDECODABLE, SourceFile, contents
from metafix.source.workspace import Patch, Workspace
from metafix.task import with_runner
from metafix.task.task import Task


class Verification:
    """`before` has each file that the change touches, as it was at the base."""

    def __init__(self, task: Task, before: Mapping[str, bytes], listener: Listener) -> None:
        self._task, self._listener = task, listener
        self._before = {name: data for name, data in before.items() if not is_secret(task.root / name)}
        self._budget, self._privacy, self._warnings = Budget(task.limits), Privacy(task), list[str]()
        options = task.options
        self._client = make_client(
            task, self._budget, self._warnings.append, options.review_model, self._privacy.secrets
        )

    def result(self, base: str) -> Result:
        self._listener(Activity("running the tests on the base's code"))
        judge, code = self._judge_base(self._with_runner(self._task))
        with judge:
            judge.sandbox.trust(code)  # it is on disk, where the user's own tests would run it
            self._listener(Activity("running the tests on the change"))
            comparison = TestComparison(judge, code, self._all_but(code))
            objections = [Objection("exit code", text) for text in comparison.exit_code_faults()]
            is_against = bool(objections) or any(test["is_against"] for test in comparison.tests)
            checker = Checker(judge, self._privacy)
            candidate = self._checked(checker, code, comparison)
            if candidate.changes and not is_against and candidate.is_safe:
                candidate = self._reviewed(checker, candidate)
            candidate = candidate.upheld().objected(objections)
            is_in_doubt = bool(candidate.doubts) and comparison.fixes_an_old_failure
            is_against = is_against or is_in_doubt or not candidate.is_safe
            refusals = [
                {"kind": each.source, "objection": each.reason} for each in candidate.verdict.objections
            ]
            doubts = [{"kind": each.kind, "text": each.text} for each in candidate.doubts]
            new, analysis = comparison.new, checker.analysis(candidate)
            result = Result(
                None,
                self._task.label,
                "rejected" if is_against else "verified",
                "doubt" if is_in_doubt else "declined" if is_against else "solved",
                exit_code=int(is_against),
                kind=judge.suite.kind,
                base=base,
                files=sorted(self._before),
                compared=comparison.tests,
                cases={"passed": sum(each.passed for each in new.outcomes.values()), "total": len(new.ran)},
                failures=_failures(comparison, self._privacy),
                refusals=refusals,
                objections=["{kind}: {objection}".format(**each) for each in refusals],
                doubts=doubts,
                support=candidate.support,
                behaviour=behaviour_of(analysis) if candidate.changes else None,
                set_aside=[asdict(each) for each in judge.set_aside if each.not_run],
            )
            self._warnings += [*checker.warnings, *checker.stale_use_warnings(candidate.changes)]
        return gate.published(self._with_spend(result), self._privacy)

    def _all_but(self, code: Patch) -> dict[str, bytes]:
        """Return the base's version of the other changed files: tests, their data, and settings."""
        return {name: data for name, data in self._before.items() if name not in code}

    def _workspace(self, has_base_tests: bool) -> tuple[Workspace, Patch]:
        """Return a workspace whose original is the base's code, and the change to that code as a patch."""
        task = self._task
        workspace, code = Workspace(task.root, task.edit, task.texts), {}
        for name, data in self._before.items():
            if workspace.files.allows(name) or (
                name.endswith(".py") and project.is_own_file(name, task.root)
            ):
                with suppress(*UNDECODABLE):
                    old, new = (
                        SourceFile(task.root / name, each) for each in (data, contents(task.root / name))
                    )
                    if old.text != new.text:
                        files = workspace.files if name.endswith(".py") else workspace.files.unlisted
                        files[name], code[name] = old, new.text
        workspace.beside = self._all_but(code) if has_base_tests else {}
        return workspace, code

    def _with_runner(self, task: Task) -> Task:
        """Return a command's task as one for the tests that it ran on the base, if it ran any."""
        if task.tests:
            return task
        try:
            with Judge(task, None, self._workspace(has_base_tests=True)[0]) as judge:
                runner = judge.suite.runner if isinstance(judge.suite, CommandSuite) else None
        except RunsTests as found:
            runner = found.runner
        return with_runner(task, runner) if runner else task

    def _judge_base(self, task: Task) -> tuple[Judge, Patch]:
        """Return a judge of the base's code under the new tests, where those that it fixes are targets."""
        try:
            workspace, code = self._workspace(has_base_tests=False)
            judge = Judge(task, None, workspace)
        except (SetupError, RunsTests):  # the change may have left no test that runs
            workspace, code = self._workspace(has_base_tests=True)
            judge = Judge(task, None, workspace)
        # Only pytest knows every file that is a test or a plugin.
        protected = judge.tests.survey.protected if judge.tests else ()
        return judge, {name: text for name, text in code.items() if name not in protected}

    def _checked(self, checker: Checker, code: Patch, comparison: TestComparison) -> Candidate:
        """Return the change to the code, with what the checks find. They take only code that works."""
        compiles = all(is_python(text) for name, text in code.items() if name.endswith(".py"))
        if not code or not compiles or any(each["kind"] == "broken" for each in comparison.tests):
            return checker.original
        self._listener(Activity("looking for reasons to doubt the change"))
        candidate = checker.examined(Candidate(code, comparison.verdict(), origin=BY_MODEL))
        checker.note_inputs(checker.original)
        checker.note_inputs(candidate)
        # An author may mean to change a signature, which a repair must not.
        found = (
            Finding(each.source, "doubt" if each.source == "signature" else "objection", each.reason)
            for each in guards.objections(checker.analysis(candidate))
        )
        candidate = replace(candidate, doubts=(*found, *candidate.doubts), support="")
        return candidate.objected(checker.gates.objections(code))

    def _reviewed(self, checker: Checker, candidate: Candidate) -> Candidate:
        if not self._client or not self._task.options.wants_review:
            return candidate
        self._listener(Activity("reviewing the change"))
        others = {
            name: data
            for name, data in self._all_but(candidate.changes).items()
            if self._privacy.allows(name)
        }
        diff = unified(others, {name: contents(self._task.root / name) for name in others})
        try:
            return review(self._client, checker, candidate, diff.decode(errors="replace"))
        except (Unusable, OutOfBudget, ModelError) as error:
            self._warnings.append(f"the change was not reviewed: {error}")
            return candidate

    def _with_spend(self, result: Result) -> Result:
        spent = self._budget.spent
        return replace(
            result,
            model=self._client.name if self._client and spent.calls else None,
            model_calls=spent.calls,
            tokens=spent.tokens,
            cost_usd=spent.cost,
            seconds=round(self._budget.seconds, 2),
            warnings=list(filter(None, [*self._warnings, self._privacy.warning])),
        )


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
