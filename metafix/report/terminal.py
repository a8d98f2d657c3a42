"""A run as it happens: progress on stderr, the result on stdout."""

from types import TracebackType
from typing import Self

from rich.prompt import Confirm
from rich.text import Text

from metafix.records import Activity, Event, Notice, Result, Revision, Started, Version
from metafix.report import summary
from metafix.report.screen import Part, Screen, inert
from metafix.text import counted, one_line


class LiveView:
    """A spinner under the lines on a terminal; only the lines in CI."""

    def __init__(self, screen: Screen) -> None:
        self._screen = screen
        self._spinner = screen.console.status("") if screen.console.file.isatty() else None
        self._shown: dict[int, str] = {}

    def __enter__(self) -> Self:
        if self._spinner:
            self._spinner.start()
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self.pause()

    def pause(self) -> None:
        if self._spinner:
            self._spinner.stop()

    def ask(self, question: Result | Revision) -> bool:
        self.pause()
        if isinstance(question, Result):
            show_result(self._screen, question, is_final=False)
        else:
            self._screen.line(describe_revision(question), *(f"\n  - {rule}" for rule in question.rules))
        prompt = "Write this patch?" if isinstance(question, Result) else "Use this guidance?"
        try:
            return Confirm.ask(prompt, console=self._screen.console, default=False)
        except EOFError:
            return False

    def __call__(self, event: Event) -> None:
        line = self._screen.line
        match event:
            case Activity(text) if self._spinner:
                self._spinner.update(Text(inert(text)))
                self._spinner.start()
            case Started():
                self._shown.clear()
                line((event.task, "bold"), f": run {event.run}, {counted(len(event.cases), 'case')}")
            case Version() if self._shown.get(event.number) != event.note:
                self._shown[event.number] = event.note
                line(f"  round {event.round}  " if event.round else "           ", *version_parts(event))
            case Revision():
                line(f"  round {event.round}  ", (describe_revision(event), "magenta"))
            case Notice(text, is_warning):
                line(("warning: " * is_warning, "yellow"), text)
            case Result():
                self.pause()


def version_parts(version: Version) -> list[Part]:
    style = "green" if version.is_best and version.number else "red" if version.objections else "dim"
    head = f"v{version.number:<2} {version.strategy:<9} {summary.percent(version.score):>4}  "
    return [head, (one_line(version.note, 110), style)]


def describe_revision(revision: Revision) -> str:
    why = f": {one_line(revision.why, 160)}" if revision.why and revision.action != "kept" else ""
    return f"guidance for level {revision.level} {revision.action}{why}"


def show_result(screen: Screen, result: Result, is_final: bool = True) -> None:
    if result.diff:
        screen.diff(result.diff)
        screen.line()
    status = "interrupted" if result.stop == "interrupted" else result.status
    scores = f"  {summary.scores(result)}" if result.score_before is not None else ""
    screen.line((status, f"bold {summary.STATUS_STYLES[result.status]}"), f" {result.task}{scores}")
    for name, text in summary.evidence(result):
        if is_final or name != "next":
            screen.field(name, text)
