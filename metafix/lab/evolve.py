"""Has a model propose versions of the playbook, tries each, and keeps only what is proven."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from metafix.api import Repairer
from metafix.ask.playbook import FOR_THE_IMPROVER, FOR_THE_SEARCH, LONGEST_PART, PARTS, Playbook, source_of
from metafix.ask.reply import answer_of, blocks
from metafix.background import cores
from metafix.errors import ModelError, SetupError, Unusable
from metafix.judge.judge import Judge
from metafix.lab import FEWEST_UNSEEN, Attempt, Attempts, Contestant, Exercise, Say, changed_lines, state_of
from metafix.lab.practice import stored_exercises
from metafix.learn.evolved import CPU_SECONDS, PartFailed, Parts, why_not_run
from metafix.learn.patterns import read_rules
from metafix.learn.versions import Playbooks, PlaybookVersion
from metafix.loop import make_client
from metafix.model.budget import Budget, OutOfBudget
from metafix.parts.seams import Dossier, Record
from metafix.privacy.files import Privacy
from metafix.search.rules import RULES
from metafix.source.diff import unified
from metafix.store import Store, digest
from metafix.task.schema import Limits
from metafix.task.task import Task
from metafix.text import clip, counted, one_line, storable

SHOWN_SHARE, MOST_SHOWN, MOST_TRIED_FIRST = 1 / 3, 60, 12
PROPOSALS_SHOWN, LONGEST_CODE = 3, 2500
# Outside the playbook, so that no version can make its successors unreadable.
FORM = f"""\
Say in one sentence what you change and why. Then, for each file that you change, write a line such as
FILE: name
and below it the file's whole new text in a fenced block.
The repair prompts may use $goal, $code, $results, $examples, $notes and $subject. improver.py and \
improve.md write your own instructions for next time; change them only together with another file.
A Python file may have {LONGEST_PART:,} characters, and may import only the standard library and \
metafix.parts.seams. A version is refused if it raises an error, computes for {CPU_SECONDS} s, or reaches \
for a file, a process or the network; or if it leads to more patches that are wrong or unconfirmed."""
_HEADING = re.compile(
    r"^\W*(?:FILE\W+(\S+\.\w+)|([\w-]+\.(?:md|toml|py)))\W*?$", re.MULTILINE | re.IGNORECASE
)


class Evolution:
    """Creating one finds whatever is wrong with the set-up, before any paid call."""

    def __init__(
        self,
        repairer: Repairer,
        paths: list[str],
        is_keyless: bool,
        jobs: int | None,
        totals: Limits,
        say: Say,
    ) -> None:
        """Evolve on the tasks at `paths`, or else on practice's."""
        tasks = map(repairer.load, repairer.requests(paths) if paths else [])
        exercises = [Exercise(task, state_of(task)) for task in tasks] or stored_exercises(repairer)
        task, self._say, self.budget = exercises[0].task, say, Budget(totals, flag="--total-")
        if task.options.no_learn:
            raise SetupError("learning is turned off here (no_learn), so no run would use what is evolved")
        if is_keyless and task.options.no_search:
            raise SetupError("with --no-search the trials need the model; add --trials model")
        client = make_client(task, self.budget, lambda text: say(f"warning: {text}"))
        if not client:
            raise SetupError("evolve needs a model; set OPENAI_API_KEY, or OPENAI_BASE_URL for a local one")
        usable = []
        for exercise in exercises:
            if not exercise.fault and (reason := _why_unfit(exercise.task)):
                say(f"Leaving out {exercise.label}: {reason}")
            else:
                usable.append(exercise.under(no_model=True, review=False) if is_keyless else exercise)
        self._store = Store(repairer.store_folder)
        self._playbooks = Playbooks(self._store.database)
        self._seen, self._unseen = _split(usable, self._playbooks.every())
        self._task, self._client = self._seen[0].task, client
        jobs = jobs or (cores() if is_keyless else 1)
        self._attempts = Attempts(self._store.database, self.budget, jobs, say)

    def run(
        self, most: int, approve: Callable[[PlaybookVersion], bool], report: Callable[[PlaybookVersion], None]
    ) -> str:
        """Make up to `most` proposals, report each when its fate is known, and return why it stopped."""
        seen = counted(len(self._seen), "task")
        self._say(f"The improver sees {seen}; {len(self._unseen)} stay unseen.")
        try:
            with self._store, self._attempts:
                for _ in range(most):
                    if reason := self._playbooks.daily_limit() or self._generation(approve, report):
                        return reason
        except OutOfBudget as error:
            return str(error)
        return f"the limit --proposals {most} was reached"

    def _generation(
        self, approve: Callable[[PlaybookVersion], bool], report: Callable[[PlaybookVersion], None]
    ) -> str | None:
        """Propose, try and perhaps adopt one version. Return a reason if there is nothing to propose."""
        lineage = self._playbooks.lineage()
        parts = Parts(lineage, self._task)
        self._say(f"Finding out how version {parts.version.number} does.")
        ended = dict(self._attempts.of(Contestant(parts.experience()), self._seen))
        record = {exercise: ended[exercise] for exercise in self._seen}
        dossier = _dossier(parts.version.playbook, record, self._playbooks.every(), self._client.room)
        prompt = parts.prompt(dossier)
        if parts.failures:
            for number, failure in parts.failures.items():
                self._say(f"warning: {self._playbooks.fall_back(number, str(failure))}")
            return self._generation(approve, report)
        if all(each.outcome in ("repaired", "void") and not each.calls for each in record.values()):
            return "the improver has nothing to go by: its tasks are all repaired with no model call"
        # Stored before its trial, so that what the improver has seen is never forgotten.
        version = self._playbooks.add(self._propose(parts.version, prompt))
        try:
            if version.status == "unfinished":
                version = self._try(version, lineage, record, dossier)
        except (OutOfBudget, ModelError, SetupError) as error:
            report(self._playbooks.update(replace(version, why=str(error))))
            raise
        except PartFailed as failure:
            version = replace(version, status="broken", why=str(failure))
        except Exception as error:
            version = replace(version, status="broken", why=f"its trial crashed with {type(error).__name__}")
        self._playbooks.update(version)
        if not self._playbooks.obstacle(version) and approve(version):
            version = self._playbooks.adopt(version)
        report(version)
        return None

    def _propose(self, parent: PlaybookVersion, prompt: str) -> PlaybookVersion:
        self._say(f"Asking {self._client.name} to improve version {parent.number}.")
        reply = self._client.ask("", f"{prompt}\n\n{FORM}", self._task.limits.silence_seconds)
        if reply.finish == "length":
            self._client.raise_cap()
        shown, model = [each.label for each in self._seen], self._client.name
        draft = PlaybookVersion(0, parent.number, "unfinished", shown=shown, model=model, reply=reply.text)
        try:
            answer = storable(answer_of(reply))
            draft = replace(draft, idea=one_line(_HEADING.split(answer)[0].partition("```")[0], 200))
            files = _changed_files(answer, parent.playbook, self._task)
            before = {name: parent.playbook.files.get(name, "").encode() for name in files}
            diff = unified(before, {name: text.encode() for name, text in files.items()}).decode()
            draft = replace(draft, files=parent.files | files, diff=diff)
            for twin in self._playbooks.every():
                if twin.status in ("refused", "reverted") and twin.files == draft.files:
                    raise Unusable(f"it is the same as version {twin.number}, which was {twin.status}")
        except Unusable as error:
            return replace(draft, status="broken", why=str(error))
        return draft

    def _try(
        self,
        version: PlaybookVersion,
        lineage: list[PlaybookVersion],
        record: Mapping[Exercise, Attempt],
        dossier: Dossier,
    ) -> PlaybookVersion:
        """Return the version with its verdict. Seen tasks only decide whether to pay for the unseen."""
        parts = Parts([version, *lineage], self._task)
        parts.prompt(replace(dossier, files={name: version.playbook.files[name] for name in dossier.files}))
        # Mined rules and lessons stay out, since they may have come from these very tasks.
        pair = Contestant(parts.experience()), Contestant(Parts(lineage, self._task).experience())
        worst = sorted(record, key=lambda each: record[each].merit)[:MOST_TRIED_FIRST]
        self._say(f"Trying version {version.number} on tasks that it saw.")
        seen = self._attempts.compare(*pair, worst)
        version = replace(version, status="refused", seen=seen)
        if seen.wins <= seen.losses:
            return replace(version, why=f"on the tasks it saw, it {seen.summary}")
        self._say(f"Trying version {version.number} on unseen tasks.")
        try:
            unseen = self._attempts.compare(*pair, self._unseen, must_prove=True)
        except PartFailed as failure:  # the reason goes to the improver, which must not hear of the task
            return replace(version, status="broken", why=f"on an unseen task, {failure.without_words}")
        shortfall = unseen.shortfall
        if not shortfall and unseen.wrong > unseen.parent_wrong:
            shortfall = ", but wrote more wrong patches"
        why = f"on unseen tasks it {unseen.summary}{shortfall}"
        return replace(version, status="refused" if shortfall else "held", unseen=unseen, why=why)


def _why_unfit(task: Task) -> str | None:
    if task.is_prompt:
        return "its target is a prompt"
    try:
        with Judge(task) as judge:
            return "it passes already" if judge.original.meets(task.limits.threshold) else None
    except SetupError as error:
        return str(error)


def _split(
    exercises: Sequence[Exercise], earlier: Sequence[PlaybookVersion]
) -> tuple[list[Exercise], list[Exercise]]:
    """Return the tasks to show the improver, and those to judge it by. A task once shown stays so."""
    if exercises and exercises[0].fault:
        unseen = [each for each in exercises if each.fault and each.fault.is_for_judging]
        seen = [each for each in exercises if each not in unseen][:MOST_SHOWN]
        advice = "run `metafix practice --count 100`"
    else:
        shown = {label for version in earlier for label in version.shown}
        ordered = sorted(exercises, key=lambda it: (it.label not in shown, digest(ascii(it.label).encode())))
        wanted = min(round(len(ordered) * SHOWN_SHARE), len(ordered) - FEWEST_UNSEEN)
        count = max(1, wanted, sum(each.label in shown for each in ordered))
        seen, unseen, advice = ordered[:count], ordered[count:], "name more tasks that fail as they stand"
    if not seen or len(unseen) < FEWEST_UNSEEN:
        raise SetupError(
            f"evolve needs {FEWEST_UNSEEN + 1} tasks: 1 to show the improver, and {FEWEST_UNSEEN} that it "
            f"has never seen to judge on. There are {len(seen)} and {len(unseen)}; {advice}"
        )
    return seen, unseen


def _dossier(
    playbook: Playbook, record: Mapping[Exercise, Attempt], earlier: Sequence[PlaybookVersion], room: int
) -> Dossier:
    """Return what the improver is given. Of the unseen tasks it holds only the counts in earlier verdicts."""
    files, reference = _in_play(playbook, next(iter(record)).task), ""
    if "search_pass.py" in files or "policy.py" in files:
        rules = ", ".join(f"{rule.name} {rule.cost:g}" for rule in RULES)
        reference = f"This is metafix.parts.seams, which cannot change:\n````\n{source_of('seams.py')}````"
        reference += f"\n\nThe search's built-in rules, and the least that their edits cost: {rules}."
    tasks = {exercise.task.label: exercise.task for exercise in record}
    privacies = {label: Privacy(task) for label, task in tasks.items()}
    records = [
        _record(exercise, attempt, privacies[exercise.task.label])
        for exercise, attempt in record.items()
        if attempt.outcome != "void"
    ]
    fates = [
        f"An earlier proposal ({each.idea or 'no reason given'}) was {each.status}: {each.why}"
        for each in earlier[-PROPOSALS_SHOWN:]
    ]
    # One that only had a bug is worth fixing.
    if earlier and earlier[-1].status == "broken" and 0 < len(earlier[-1].diff) < room / 3:
        fates[-1] += f"\n````diff\n{earlier[-1].diff}````"
    return Dossier(files, reference, records, fates, room - len(FORM))


def _record(exercise: Exercise, attempt: Attempt, privacy: Privacy) -> Record:
    """Describe an attempt, with no more of the project than a repair's prompt might hold."""
    assert attempt.outcome != "void"
    if not all(map(privacy.allows, {*attempt.files, *exercise.task.planted})):
        return Record("(withheld)", attempt.outcome, attempt.calls, [], [], "", [], "", "")
    has_values, mask = exercise.task.data and not exercise.task.exclude, privacy.secrets.mask
    failures, asked, doubts = (
        [mask(text) for text in texts if has_values]
        for texts in (attempt.failures, attempt.asked, attempt.doubts)
    )
    faulty, sound = (exercise.fault.faulty, exercise.fault.sound) if exercise.fault else ("", "")
    texts = attempt.patch, faulty, changed_lines(faulty, sound)
    patch, code, fix = (clip(mask(text), LONGEST_CODE) for text in texts)
    return Record(exercise.label, attempt.outcome, attempt.calls, failures, asked, patch, doubts, code, fix)


def _in_play(playbook: Playbook, task: Task) -> dict[str, str]:
    """Return the files that a trial on this task would put to use, and the improver's."""
    names = set(playbook.evolvable)
    if why_not_run(task):
        names -= set(PARTS)
    if task.options.no_model:
        names &= FOR_THE_SEARCH | FOR_THE_IMPROVER
    if task.options.no_search:
        names.discard("search_pass.py")
    return {name: text for name, text in playbook.files.items() if name in names}


def _changed_files(answer: str, playbook: Playbook, task: Task) -> dict[str, str]:
    """Return the files that an answer changes, or raise Unusable with what the improver must do instead."""
    # By block and not by heading, since the improver's own source holds headings.
    headed = ((_HEADING.findall(block.prose), block.text) for block in blocks(answer))
    files = {"".join(headings[-1]): text for headings, text in headed if headings}
    if not files:
        raise Unusable("the reply holds no line `FILE: name` with a fenced block below it")
    changed = {
        name: text for name, text in files.items() if text.split() != playbook.files.get(name, "").split()
    }
    if "system.md" in changed:  # a stored prompt is split into its two messages at the first blank line
        changed["system.md"] = re.sub(r"\n\s*\n", "\n", changed["system.md"]).lstrip()
    if (reason := why_not_run(task)) and not changed.keys().isdisjoint(PARTS):
        raise Unusable(f"no Python file may change here, since {reason}")
    untried = changed.keys() & playbook.evolvable.keys() - _in_play(playbook, task).keys()
    if task.options.no_model and untried:
        raise Unusable(f"the trials use no model, so they could say nothing of {min(untried)}")
    if not changed.keys() - FOR_THE_IMPROVER:
        raise Unusable("it changes no file that a repair uses, so no trial could show a gain")
    try:
        read_rules(playbook.with_files(changed).files["rules.toml"])
    except (ValueError, RecursionError) as error:
        raise Unusable(one_line(str(error), 300)) from None
    return changed
