"""Asking a model for the next version of the playbook, under the instructions of the present one."""

import re
from collections.abc import Mapping, Sequence

from metafix.ask.playbook import Playbook
from metafix.ask.reply import blocks
from metafix.errors import Unusable
from metafix.learn.episodes import storable
from metafix.learn.evolve.archive import Edition
from metafix.learn.rules.pattern import read_rules
from metafix.records import History
from metafix.source.diff import unified
from metafix.text import clip, counted, one_line

TASKS_SHOWN, PROPOSALS_SHOWN = 4, 3
# Outside the playbook, so that no version can make its successors unreadable.
FORM = """\
Say in one sentence what you change and why. Then, for each file that you change, write a line such as
FILE: patch.md
and below it the file's whole new text in a fenced block.
The repair prompts may use $goal, $code, $results, $examples, $notes and $subject. improve.md holds your \
own instructions for next time; change it only together with another file."""
_HEADING = re.compile(r"^\W*(?:FILE\W+(\S+\.\w+)|([\w-]+\.(?:md|toml)))\W*?$", re.MULTILINE | re.IGNORECASE)


def prompt(playbook: Playbook, seen: Sequence[History], earlier: Sequence[Edition]) -> str:
    """Of the unseen tasks it gets only the counts in earlier verdicts."""
    worst = sorted(seen, key=lambda run: (run.result.stop == "solved", -run.result.model_calls))
    return playbook.render(
        "improve.md",
        files="\n\n".join(f"FILE: {name}\n````\n{text}````" for name, text in playbook.evolvable.items()),
        record="\n\n".join(map(_record, worst[:TASKS_SHOWN])),
        earlier="\n".join(
            f"An earlier proposal ({edition.idea or 'no reason given'}) was {edition.status}: {edition.why}"
            for edition in earlier[-PROPOSALS_SHOWN:]
        ),
    )


def idea_of(answer: str) -> str:
    return storable(one_line(_HEADING.split(answer)[0].partition("```")[0], 200))


def changed_files(answer: str, playbook: Playbook) -> dict[str, str]:
    """Raises Unusable, which says what the improver must do differently."""
    _, *rest = _HEADING.split(storable(answer))
    files = {}
    for named, bare, below in zip(rest[::3], rest[1::3], rest[2::3], strict=True):
        if block := next(blocks(below), None):
            files[named or bare] = block.text
    if not files:
        raise Unusable("the reply holds no line `FILE: name` with a fenced block below it")
    changed = {
        name: text for name, text in files.items() if text.split() != playbook.files.get(name, "").split()
    }
    if "system.md" in changed:  # a stored prompt is split into its two messages at the first blank line
        changed["system.md"] = re.sub(r"\n\s*\n", "\n", changed["system.md"]).lstrip()
    if not changed.keys() - {"improve.md"}:
        raise Unusable("it changes no file that a repair uses, so no trial could show a gain")
    try:
        read_rules(playbook.with_files(changed).files["rules.toml"])
    except (ValueError, RecursionError) as error:
        raise Unusable(one_line(str(error), 300)) from None
    return changed


def difference(playbook: Playbook, files: Mapping[str, str]) -> str:
    before = {name: playbook.files.get(name, "").encode() for name in files}
    return unified(before, {name: text.encode() for name, text in files.items()}).decode()


def _record(run: History) -> str:
    result = run.result
    lines = [f"Task {result.task}: {result.status} after {counted(result.model_calls, 'call')}."]
    for failure in run.versions[0].failures[:2]:
        lines.append(one_line("{input} should give {expected}, but gave {actual}".format(**failure), 240))
    for version in [version for version in run.versions if version.prompt][-2:]:
        patch = unified(version.before, version.after).decode(errors="replace")
        edited = [line for line in patch.split("\n") if re.match(r"[-+](?!--|\+\+)", line)]
        lines += [
            f"Asked with {version.strategy}: {one_line(version.note, 160)}",
            clip("\n".join(edited), 400),
        ]
    return "\n".join(filter(None, lines))
