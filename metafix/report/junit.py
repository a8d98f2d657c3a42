"""JUnit XML with one test for each task, which fails exactly when the task's exit code is not 0."""

from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from metafix.records import Result
from metafix.report import summary
from metafix.report.account import account_of
from metafix.report.screen import visible
from metafix.text import clip

LONGEST_OUTPUT = 100_000
_COUNTED_AS = {"failures": "failure", "errors": "error", "skipped": "skipped"}


def render(results: Sequence[Result], seconds: float) -> bytes:
    kinds = list(map(_kind, results))
    totals = {"name": "metafix", "tests": str(len(results)), "time": f"{seconds:.2f}"}
    totals |= {total: str(kinds.count(kind)) for total, kind in _COUNTED_AS.items()}
    # The schema gives `skipped` to a suite only.
    root = Element("testsuites", {name: value for name, value in totals.items() if name != "skipped"})
    SubElement(root, "testsuite", totals).extend(map(_test, results))
    indent(root)
    return bytes(tostring(root, "utf-8", xml_declaration=True)) + b"\n"


def _kind(result: Result) -> str | None:
    if result.stop == "interrupted":
        return "error" if result.run else "skipped"
    return {0: None, 1: "failure"}.get(result.exit_code, "error")


def _test(result: Result) -> Element:
    test = Element("testcase", classname="metafix", name=visible(result.task), time=f"{result.seconds:.2f}")
    account = account_of(result)
    lines = [f"{account.status}: {account.headline}".removesuffix(": ")]
    lines += ("\n".join([f"\n{each.label}:", *map(str, each.items)]) for each in account.sections)
    kind, message = _kind(result), visible(summary.cause(result)) or account.status
    holder = (
        SubElement(test, kind, message=message, type=result.stop) if kind else SubElement(test, "system-out")
    )
    holder.text = clip(visible("\n".join(lines)), LONGEST_OUTPUT)
    return test
