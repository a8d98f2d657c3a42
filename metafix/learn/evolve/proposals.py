"""What an improver is given, and how the model's answer becomes the files of a version."""

import re
from collections.abc import Mapping, Sequence

from metafix.ask.playbook import FOR_THE_IMPROVER, FOR_THE_SEARCH, LONGEST_PART, PARTS, Playbook, source_of
from metafix.ask.reply import blocks
from metafix.errors import Unusable
from metafix.learn.episodes import storable
from metafix.learn.evolve.archive import Edition
from metafix.learn.evolve.parts import CPU_SECONDS, why_not_run
from metafix.learn.practice.attempts import Attempt, Exercise, changed_lines
from metafix.learn.rules.pattern import read_rules
from metafix.parts.seams import Dossier, Record
from metafix.privacy.files import Privacy
from metafix.search.rules import RULES
from metafix.source.diff import unified
from metafix.task.task import Task
from metafix.text import clip, one_line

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


def dossier(
    edition: Edition, record: Mapping[Exercise, Attempt], earlier: Sequence[Edition], room: int
) -> Dossier:
    """Of the unseen tasks it holds only the counts in earlier verdicts."""
    files = _in_play(edition.playbook, next(iter(record)).task)
    rules = ", ".join(f"{rule.name} {rule.cost:g}" for rule in RULES)
    reference = f"This is metafix.parts.seams, which cannot change:\n````\n{source_of('seams.py')}````"
    reference += f"\n\nThe search's built-in rules, and the least that their edits cost: {rules}."
    tasks = {exercise.task.label: exercise.task for exercise in record}
    privacies = {label: Privacy(task) for label, task in tasks.items()}
    return Dossier(
        files,
        reference * ("search_pass.py" in files or "policy.py" in files),
        [
            _record(exercise, attempt, privacies[exercise.task.label])
            for exercise, attempt in record.items()
            if attempt.outcome != "void"
        ],
        [
            f"An earlier proposal ({each.idea or 'no reason given'}) was {each.status}: {each.why}"
            # One that only had a bug is worth mending.
            + f"\n````diff\n{each.diff}````"
            * (each is earlier[-1] and each.status == "broken" and 0 < len(each.diff) < room / 3)
            for each in earlier[-PROPOSALS_SHOWN:]
        ],
        room - len(FORM),
    )


def idea_of(answer: str) -> str:
    return storable(one_line(_HEADING.split(answer)[0].partition("```")[0], 200))


def changed_files(answer: str, playbook: Playbook, task: Task) -> dict[str, str]:
    """Raises Unusable, which says what the improver must do differently."""
    # By block and not by heading, since the improver's own source holds headings.
    headed = ((_HEADING.findall(block.prose), block.text) for block in blocks(storable(answer)))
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


def difference(playbook: Playbook, files: Mapping[str, str]) -> str:
    before = {name: playbook.files.get(name, "").encode() for name in files}
    return unified(before, {name: text.encode() for name, text in files.items()}).decode()


def _in_play(playbook: Playbook, task: Task) -> dict[str, str]:
    """The files that a trial on this task would put to use, and the improver's."""
    names = set(playbook.evolvable) - set(PARTS) if why_not_run(task) else set(playbook.evolvable)
    names &= FOR_THE_SEARCH | FOR_THE_IMPROVER if task.options.no_model else names
    names -= {"search_pass.py"} if task.options.no_search else set()
    return {name: text for name, text in playbook.files.items() if name in names}


def _record(exercise: Exercise, attempt: Attempt, privacy: Privacy) -> Record:
    """With no more of the project than a repair's prompt might hold."""
    assert attempt.outcome != "void"
    fault = exercise.fault
    code, fix = (
        (clip(fault.faulty, LONGEST_CODE), changed_lines(fault.faulty, fault.sound)) if fault else ("", "")
    )
    if not all(map(privacy.allows, {*attempt.files, *exercise.task.planted})):
        return Record("(withheld)", attempt.outcome, attempt.calls, [], [], "", [], "", "")
    has_values, mask = exercise.task.data and not exercise.task.exclude, privacy.secrets.mask
    failures, asked, doubts = (
        [mask(text) for text in texts if has_values]
        for texts in (attempt.failures, attempt.asked, attempt.doubts)
    )
    patch, code, fix = (mask(text) for text in (attempt.patch, code, clip(fix, LONGEST_CODE)))
    return Record(exercise.label, attempt.outcome, attempt.calls, failures, asked, patch, doubts, code, fix)
