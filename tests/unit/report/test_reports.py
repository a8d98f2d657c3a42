"""JUnit, Markdown and HTML; where they may be written; and that foreign text stays text in all of them."""

import json
import os
import re
from dataclasses import replace
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import pytest
import samples
from markdown_it import MarkdownIt

from metafix.records import History, Result, Revision, Started, Version
from metafix.report import FORMATS, PATCH_MARK, documents
from metafix.report.documents import Report, html, junit, markdown

# Everything that one of the formats would otherwise act on.
LOUD = (
    "<script>x()</script> ]]> @octocat [red] \x1b[2J \x00 \ufffe \u202e ##[error] a|b\n::error::x\n````\n# h"
)
REPAIRED = Result("7f3a9c1e", "task.yaml", "repaired", "solved", 0.5, 1.0, exit_code=0, diff="-a\n+b\n")


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data

    def count(self, tag, style=None):
        return sum(
            name == tag and (not style or style in a.get("class", "").split()) for name, a in self.tags
        )


def outside_code(text):
    """What GitHub would take as prose, and so search for mentions and markup."""
    blocks = MarkdownIt("commonmark").enable("table").parse(text)
    tokens = [token for block in blocks for token in block.children or [block]]
    return " ".join(token.content for token in tokens if token.type not in ("fence", "code_inline"))


@pytest.mark.slow
def test_foreign_text_stays_text_everywhere(labels, model, metafix, monkeypatch):
    name = "`@octocat` | <script>.task.yaml"
    loud = json.dumps(LOUD)
    cases = f"  - {{name: {loud}, input: a, expected: {loud}}}\n"
    cases += "holdout:\n  - {input: UNSEEN, expected: unseen}\n"
    labels.write({name: samples.TASK + cases, "step.md": "An earlier step."})
    labels.write({"labels.py": samples.CLEAN + 'NOTE = """\n::error::x @octocat\n"""\n'})
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", "step.md")
    monkeypatch.setenv("METAFIX_JUNIT", "out/junit.xml")
    model.says(LOUD, samples.BETTER)

    done = metafix.run(name, "--rounds", 2, "--dry-run", "--markdown", "out/pr.md", "--html", "out/run.html")
    assert done.code == 1 and "--patch FILE saves it exactly" in done.err
    commands = (["log"], ["log", "last", "--html", "out/log.html"], ["show", "last", 1], ["check", name])
    views = [done, *(metafix(*command) for command in commands), metafix("log", "--json")]
    for view in views:
        assert not re.search(r"[\x00\x1b\u202e]|##\[|^\s*::", view.out + view.err, re.MULTILINE)
    assert "[red]" in done.out and LOUD in [each["name"] for each in views[-1].results[name]["failures"]]

    [test] = ElementTree.parse("out/junit.xml").iter("testcase")
    assert test.get("name") == name and "<script>x()</script> ]]>" in test.find("failure").text

    body = labels.read("out/pr.md")
    assert "@octocat" in body and not re.search("@|<|::", outside_code(body))
    assert labels.read("step.md") == f"An earlier step.\n{body}"

    for page in (Page(labels.read("out/run.html")), Page(labels.read("out/log.html"))):
        assert "<script>x()</script>" in page.text and "\x1b" not in page.text
        assert not page.count("script") and page.count("details", "version") == 3
        assert all(a.get("href", "#").startswith("#") and "src" not in a for _, a in page.tags)

    reports = [path.read_text(encoding="utf-8") for path in Path("out").iterdir()]
    assert not any("UNSEEN" in text for text in [*reports, *model.prompts, *(view.out for view in views)])


@pytest.mark.parametrize(
    ("flag", "path", "cause"),
    [
        ("--patch", "labels.py", "source, task or configuration"),
        ("--junit", "task.yaml", "source, task or configuration"),
        ("--html", "link.html", "source, task or configuration"),
        ("--html", "hard.html", "other than an earlier report"),
        ("--markdown", "prompt.md", "other than an earlier report"),
        ("--patch", "snapshots/metafix/metafix.sqlite", "inside the store"),
        ("--junit", ".", "is a folder"),
        ("--junit", "labels.py/junit.xml", "cannot be written"),
        ("--junit", "./same.txt", "both name"),
    ],
)
def test_a_bad_output_path_is_refused_before_any_call(labels, model, metafix, flag, path, cause):
    labels.write({"prompt.md": "Be brief."})
    os.symlink("labels.py", "link.html")
    os.link("labels.py", "hard.html")
    done = metafix.run("task.yaml", "--markdown", "same.txt", flag, path)
    assert done.code == 2 and cause in done.err and flag in done.err and not model.requests
    assert [labels.read(name) for name in ("labels.py", "task.yaml")] == [samples.CLEAN, samples.TASK]
    assert labels.read("prompt.md") == "Be brief."


def test_a_report_replaces_an_earlier_one(project, metafix):
    project.write({"first.yaml": "", "second.yaml": ""})
    for name in ("first.yaml", "second.yaml"):
        metafix(
            "run", name, "--markdown", "pr.md", "--junit", "junit", "--html", "page", "--patch", os.devnull
        )
        assert all(name in project.read(report) for report in ("pr.md", "junit", "page"))


@pytest.mark.parametrize("mistake", [["task.yaml", "--python", "nowhere"], ["empty.yaml"]])
def test_a_run_that_ends_in_an_error_leaves_an_earlier_patch(labels, metafix, mistake):
    earlier = {"fix.patch": f"{PATCH_MARK}-a\n+b\n", "empty.yaml": ""}
    labels.write(earlier)
    done = metafix.run(*mistake, "--patch", "fix.patch", "--junit", "junit")
    assert done.code == 2 and labels.read("fix.patch") == earlier["fix.patch"]
    assert "as an earlier run wrote it" in done.err and "<error" in labels.read("junit")


def test_a_report_that_fails_late_spares_the_repair_and_the_other_reports(
    labels, model, metafix, monkeypatch
):
    def reply(prompt):
        os.rmdir(labels.root / "gone")
        (labels.root / "gone").touch()
        return samples.RIGHT

    model.says(reply)
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", "gone/step.md")
    done = metafix.run("task.yaml", "--junit", "gone/junit.xml", "--markdown", "pr.md")
    assert done.code == 2 and "--junit gone/junit.xml: cannot be written" in done.err
    assert labels.read("labels.py") == samples.REPAIRED and "repaired" in labels.read("pr.md")


@pytest.mark.parametrize("name", FORMATS)
def test_each_format_renders_and_knows_its_own_files(name):
    rendered = getattr(documents, FORMATS[name].function)(Report([REPAIRED], 1.0, patch=b"-a\n+b\n"))
    assert re.match(FORMATS[name].opening, rendered.decode())


def test_junit_follows_the_exit_codes():
    results = [
        REPAIRED,
        replace(REPAIRED, exit_code=1, write_error="nothing was written (labels.py is read-only)"),
        Result(None, "bad.yaml", "error", "invalid", error="no cases", exit_code=2),
        Result(None, "late.yaml", "unrepaired", "interrupted", exit_code=130),
    ]
    suite = ElementTree.fromstring(junit(Report(results, 1.0))).find("testsuite")
    assert [test[0].tag for test in suite] == ["system-out", "failure", "error", "skipped"]
    assert "read-only" in suite[1][0].get("message")
    assert [suite.get(total) for total in ("tests", "failures", "errors", "skipped")] == ["4", "1", "1", "1"]


def test_markdown_fits_a_pull_request_and_closes_its_fences():
    results = [
        replace(REPAIRED, task=f"日本/{n}.yaml", diff="+``` @octocat 日本\n" * 900) for n in range(300)
    ]
    body = markdown(Report(results, 1.0)).decode()
    assert len(body.encode()) < 65_536
    prose = outside_code(body)
    assert "300 repaired" in prose and "left out for length" in prose and "@" not in prose


def test_the_page_shows_the_cases_of_500_that_ever_fail():
    def version(number, failing, **more):
        scores = [float(index not in failing) for index in range(500)]
        made = (number, number, 0 if number else None, "patch", "a note")
        return Version(*made, score=sum(scores) / 500, scores=scores, **more)

    files = {"before": {"a.py": b"old\n"}, "after": {"a.py": b"new\n"}}
    history = History(
        Started(REPAIRED.run, REPAIRED.task, [], [f"case-{index}." for index in range(500)], {}, 0),
        replace(REPAIRED, rounds=2, best_version=2),
        [version(0, {499}), version(1, {300, 499}), version(2, set(), is_best=True, **files)],
        [Revision(1, 1, "revised", "no progress", ["Read the last case."], "")],
    )
    source = html(Report([history.result], 1.0, lambda: [history])).decode()
    page = Page(source)
    assert page.count("meter") == 3 and "Read the last case." in page.text and "+new" in page.text
    assert ".    X    .    case-300.\nx    x    .    case-499." in page.text and "case-400." not in page.text
