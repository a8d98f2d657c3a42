"""What an adapter is fitted to: conversations that end in a right patch."""

import json
from collections.abc import Iterator
from difflib import SequenceMatcher
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field, ValidationError

from metafix.ask.excerpt import fenced
from metafix.ask.feedback import gather
from metafix.ask.proposer import Method, first_prompt
from metafix.errors import SetupError
from metafix.evidence.candidate import Candidate
from metafix.judge.judge import Judge
from metafix.learn.practice.attempts import Exercise
from metafix.model.window import Window
from metafix.privacy.files import Privacy
from metafix.source.safe_write import create
from metafix.source.syntax import split_lines
from metafix.source.workspace import Workspace
from metafix.store.store import digest

NEW_TOKEN_WEIGHT = 5


class Message(BaseModel, frozen=True):
    role: Literal["system", "user", "assistant"]
    content: str


class Example(BaseModel, frozen=True):
    messages: tuple[Message, ...] = Field(min_length=2)
    fault: str = ""  # its name, if practice planted it

    @property
    def name(self) -> str:
        return self.fault or digest(self.model_dump_json().encode())[:16]


def read(file: Path) -> Iterator[Example]:
    """In the format of `metafix export`."""
    try:
        lines = file.read_text(encoding="utf-8-sig").split("\n")
    except (OSError, UnicodeError) as error:
        raise SetupError(f"cannot read {file}: {getattr(error, 'strerror', error)}") from None
    for number, line in enumerate(lines, 1):
        try:
            example = Example.model_validate_json(line) if line.strip() else None
        except ValidationError as error:
            raise SetupError(f"{file}:{number}: not a conversation: {error.errors()[0]['msg']}") from None
        if example and example.messages[-1].role != "assistant":
            raise SetupError(f"{file}:{number}: the conversation does not end with the assistant's turn")
        yield from filter(None, [example])


def write(file: Path, examples: list[Example]) -> None:
    create(file, "".join(f"{json.dumps(each.model_dump())}\n" for each in examples).encode())


def of_exercise(exercise: Exercise, method: Method) -> Example | None:
    """The prompt that a run would send, answered with the code as it was. None if that could not be done."""
    task, fault = exercise.task, exercise.fault
    assert fault
    privacy = Privacy(task)
    try:
        with Judge(task, workspace=Workspace(task.root, task.edit).with_changes(task.planted)) as judge:
            if not judge.original.failures:
                return None
            feedback = gather(judge, Candidate({}, judge.original))
            prompt = first_prompt(
                judge, feedback, privacy, method, Window(task.model).room, lambda text: None
            )
    except SetupError:
        return None
    lines = _diff(fault.faulty, fault.sound, task.planted[fault.path])
    # To answer about lines that the prompt does not show would teach it to invent them.
    if not all(line[1:].strip() in prompt for line in lines if line[0] != "+"):
        return None
    header = f"--- a/{fault.path}\n+++ b/{fault.path}\n" * (len(task.edit) > 1)
    answer = privacy.secrets.mask(fenced(header + "".join(lines), "diff"))
    turns = zip(("system", "user", "assistant"), (*prompt.split("\n\n", 1), answer), strict=True)
    return Example.model_validate(
        {"messages": [{"role": r, "content": c} for r, c in turns], "fault": fault.name}
    )


def token_weights(prompt: list[int], reply: list[int]) -> list[int]:
    """A patch is nearly all copied, so with an even loss the likeliest patch changes nothing."""
    tokens, seen, weights = prompt + reply, set(), []
    for run in zip(tokens, tokens[1:], tokens[2:], strict=False):
        weights.append(1 if run in seen else NEW_TOKEN_WEIGHT)
        seen.add(run)
    return weights[-len(reply) :]


def _diff(faulty: str, sound: str, file: str) -> list[str]:
    """One hunk, with as little context as finds its place. A whole definition would mostly teach copying."""
    old, new = split_lines(faulty), split_lines(sound)
    edits = [edit for edit in SequenceMatcher(None, old, new).get_opcodes() if edit[0] != "equal"]
    (_, start, _, first, _), (_, _, end, _, last) = edits[0], edits[-1]
    changed = [*(f"-{line}" for line in old[start:end]), *(f"+{line}" for line in new[first:last])]
    for reach in range(2 * len(old)):
        above, below = old[max(start - (reach + 1) // 2, 0) : start], old[end : end + reach // 2]
        if f"\n{file}".count("\n" + "".join([*above, *old[start:end], *below])) == 1:
            break
    return [*(f" {line}" for line in above), *changed, *(f" {line}" for line in below)]
