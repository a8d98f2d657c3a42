"""Everything that is asked of a candidate besides passing its cases."""

from difflib import SequenceMatcher

from metafix.judge.candidate import Candidate
from metafix.judge.judge import Judge
from metafix.source.workspace import Changes


class Examiner:
    def __init__(self, judge: Judge) -> None:
        self.judge = judge
        self.original = Candidate({}, judge.original)
        self.warnings = list(judge.warnings)

    def examine(self, changes: Changes, by_model: bool = False) -> Candidate:
        verdict = self.judge.verdict(changes)
        is_safe = not verdict.breaks(self.judge.original) and not verdict.objections
        return Candidate(changes, verdict, is_safe, by_model, size=self._size(changes))

    def _size(self, changes: Changes) -> int:
        size = 0
        for path, text in changes.items():
            old, new = self.judge.workspace.files[path].text.split("\n"), text.split("\n")
            for tag, i, j, k, m in SequenceMatcher(None, old, new).get_opcodes():
                size += 0 if tag == "equal" else sum(map(len, old[i:j] + new[k:m]))
        return size
