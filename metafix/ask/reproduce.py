"""The conversation in which a model turns a bug report into a failing test."""

import math
import os
import re
from collections import Counter
from collections.abc import Callable, Mapping

from metafix import project
from metafix.ask.brief import Briefer
from metafix.ask.codebase import Codebase
from metafix.ask.excerpt import fenced
from metafix.ask.feedback import describe_issue, describe_results, gather
from metafix.ask.playbook import built_in
from metafix.ask.reply import SHOW, answer_of, blocks
from metafix.checks.candidate import Candidate
from metafix.errors import Unusable
from metafix.judge.judge import Judge
from metafix.model.client import Client
from metafix.privacy.files import Privacy
from metafix.source.definitions import is_python
from metafix.task.task import Task
from metafix.text import clip, one_line

MOST_CALLS = 8
SAMPLE_LINES, LONGEST_LINE, FILES_NAMED = 60, 200, 12
IS_IT_THE_BUG = (
    "If each failure is the bug that was reported, and no mistake in the test, reply only `REPRODUCED`. "
    "Otherwise give the whole file again, corrected."
)
TRY_AGAIN = "Give the whole file again, or reply only `CANNOT: why`."
_PATH_LINE = re.compile(r"\s*# *(\S+\.py)[ \t]*\n")
_CONCLUSION = re.compile(r"^[^\w\n]*(REPRODUCED|CANNOT)\b\W*(.*)", re.MULTILINE)


class TestWriter:
    def __init__(self, task: Task, client: Client, privacy: Privacy, warn: Callable[[str], None]) -> None:
        self._task, self._client, self._privacy = task, client, privacy
        self._briefer, self._codebase = Briefer(task, privacy, warn), Codebase({}, privacy, task.root)
        self.tried: list[str] = []

    def reproduce(self, judge_with: Callable[[Mapping[str, bytes]], Judge]) -> Mapping[str, bytes]:
        """Return a test file that fails as the report says, or nothing if the model writes none.

        `judge_with` runs such a file, and raises Unusable unless some of it fails.
        """
        turns, failing = [self._prompt()], dict[str, bytes]()
        for _ in range(MOST_CALLS):
            reply = self._client.ask("", turns, self._task.limits.silence_seconds)
            try:
                answer = answer_of(reply)
                said = None if "```" in answer else _CONCLUSION.search(answer)
                if said and said[1] == "CANNOT":
                    self.tried.append(f"The model gave up: {one_line(said[2], 500)}")
                    break
                if said and failing:
                    return failing
                if asked := [block.text for block in blocks(answer) if block.language == SHOW]:
                    turns += [answer, self._shown("\n".join(asked), turns)]
                    continue
                self.tried += ["The model's test failed, but not as the report says."] if failing else []
                failing = {}
                with judge_with(tests := self._file_in(answer)) as judge:
                    turns += [answer, f"{self._results(judge, answer)}\n\n{IS_IT_THE_BUG}"]
                failing = tests
            except Unusable as error:
                self.tried.append(f"The model's test did not show it: {error}.")
                turns += [reply.answer or "...", f"That does not show the bug: {error}. {TRY_AGAIN}"]
        return {}

    def _prompt(self) -> str:
        task, codebase = self._task, self._codebase
        names = (project.relative(path, task.root) for path in project.test_files(task.root))
        tests = _most_alike(
            {name: codebase[name] for name in names if name in codebase}, describe_issue(task)
        )
        sources = [name for name in codebase if not project.is_test_or_setup(task.root / name, task.root)]
        sources = _most_alike({name: codebase[name] for name in sources}, describe_issue(task))
        samples = (f"# {name}\n{_ends(self._privacy.text(name))}" for name in tests[:1])
        return built_in().render(
            "reproduce.md",
            report="\n".join([describe_issue(task), *(f"Hint: {hint}" for hint in task.hints)]),
            runner=f"`{task.unittest.text}`" if task.unittest else "pytest",
            files=", ".join([*sources[:FILES_NAMED], *tests[:FILES_NAMED]]),
            sample="".join(fenced(sample, "python") for sample in samples),
        )

    def _shown(self, request: str, turns: list[str]) -> str:
        room = max(self._client.room - sum(map(len, turns)), 0) // 2
        code, remarks = self._codebase.requested(request, room, "\n".join(turns))
        return "\n\n".join([self._codebase.split(code)[1].render(), *remarks]).strip() or TRY_AGAIN

    def _results(self, judge: Judge, said: str) -> str:
        feedback = gather(judge, Candidate({}, judge.original), locates=False)
        return describe_results(self._briefer.news(feedback, self._client.room // 2, (), said).feedback, said)

    def _file_in(self, answer: str) -> dict[str, bytes]:
        block = max(blocks(answer), key=lambda block: len(block.text), default=None)
        if not block:
            raise Unusable("the reply holds no test file")
        root, heading = self._task.root, _PATH_LINE.match(block.text)
        name, text = (heading[1], block.text[heading.end() :]) if heading else (block.file, block.text)
        if not project.is_test_module(name, root) or not self._privacy.allows(name):
            raise Unusable("its first line must name a file of the project's such as `# tests/test_NAME.py`")
        if os.path.lexists(root / name):
            raise Unusable(f"{name} exists, and no test may be changed; name a new file")
        if not is_python(text):
            raise Unusable("it does not compile")
        return {name: f"{text.strip()}\n".encode(errors="backslashreplace")}


def _ends(text: str) -> str:
    """Return a file's first and last lines, which have its imports and its newest tests."""
    lines, half = text.splitlines(), SAMPLE_LINES // 2
    lines = [*lines[:half], "...", *lines[-half:]] if len(lines) > SAMPLE_LINES else lines
    return "\n".join(clip(line, LONGEST_LINE) for line in lines)


def _most_alike(texts: Mapping[str, str], report: str) -> list[str]:
    """Return the paths, ordered by the rare words that each file shares with the report."""
    wanted = _words(report)
    shared = {path: _words(f"{path} {text}") & wanted for path, text in texts.items()}
    counts = Counter(word for words in shared.values() for word in words)
    return sorted(texts, key=lambda path: -sum(math.log(len(texts) / counts[word]) for word in shared[path]))


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.lower()))
