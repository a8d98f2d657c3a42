"""The manual's commands run, its task files load, and it names every flag and key."""

import re
import shlex
import shutil

import pytest
import typer
from commandline import git
from places import ROOT
from scripted import code

from metafix.cli import make_app
from metafix.task.schema import Case, TaskFile

PAGES = {
    path: path.read_text(encoding="utf-8") for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
}
MANUAL = "\n".join(PAGES.values())

TASK = "target: dates.py::offset\ncases:\n  - {input: 2, expected: 120}\n"
TASK += "  - {input: 5, expected: 300}\n  - {input: 7, expected: 420}\n"
PROJECT = {
    "dates.py": "def offset(hours):\n    return hours + 60\n",
    "dates.task.yaml": TASK,
    "tests/test_dates.py": "from dates import offset\n\ndef test_offsets():\n"
    "    assert [offset(1), offset(3), offset(4)] == [60, 180, 240]\n",
} | dict.fromkeys(["sizes.py", "clean.py", "prompt.txt", "src/shop/dates.py"], "")


def blocks(language, keep=lambda block: True):
    return [
        pytest.param(block, id=path.name)
        for path, text in PAGES.items()
        for block in re.findall(rf"^```{language}\n(.*?)^```", text, re.S | re.M)
        if keep(block)
    ]


@pytest.fixture
def examples(project):
    for name in ("sizes", "durations", "ini"):
        shutil.copytree(ROOT / "tasks" / name, project.root / "tasks" / name)
    return project.write(PROJECT)


@pytest.mark.parametrize("block", blocks("sh", lambda block: block.startswith("metafix ")))
@pytest.mark.slow
def test_the_commands_run(block, examples, metafix):
    for line in block.splitlines():
        _, command, *arguments = shlex.split(line.partition(" > ")[0], comments=True)
        done = metafix(command, *arguments)
        assert done.code in ((0, 1) if command == "check" else (0,)), f"{line}\n{done.out}{done.err}"


@pytest.fixture
def follow(project, metafix):
    """Does as a page says, in the example project. A block is saved if a file is given for its language."""
    shutil.copytree(ROOT / "examples/orders", project.root, dirs_exist_ok=True)

    def run(page, **files):
        for language, block in re.findall(r"^```(\w+)\n(.*?)^```", PAGES[ROOT / page], re.S | re.M):
            project.write({files[language]: block} if language in files else {})
            for command, *excerpts in map(str.splitlines, block.split("$ metafix ")[1:]):
                done = metafix(*shlex.split(command))
                assert done.code in (0, 1), done
                assert re.search(".*".join(map(re.escape, excerpts)), done.out, re.S), done

    return run


@pytest.mark.slow
def test_the_readme_shows_a_real_repair(follow, examples):
    follow("README.md")


def test_the_walk_through_goes_as_told(follow, project):
    follow("docs/walkthrough.md", python="tests/test_november.py")
    assert "%d.%m.%Y" in project.read("pull-request.md") and "%d.%m.%Y" not in project.read("orders.py")


@pytest.mark.thorough
def test_the_example_of_a_report_goes_as_told(follow, project, model, monkeypatch):
    monkeypatch.delenv("METAFIX_REVIEW")
    monkeypatch.setenv("METAFIX_NO_SEARCH", "1")
    test = "# tests/test_padded_dates.py\nfrom orders import parse_date\ndef test_spaces():\n"
    test += '    assert parse_date(" 2026-10-05 ") == parse_date("2026-10-05")'
    fix = project.read("orders.py").replace("strptime(text", "strptime(text.strip()")
    model.says(code(test), "REPRODUCED", code(fix), "VERDICT: ACCEPT")
    follow("docs/issues.md", text="report.md")


@pytest.mark.thorough
def test_the_example_of_a_build_goes_as_told(follow, project):
    project.write({"orders.py": project.read("orders.py").replace("import sys", "import os\nimport sys")})
    follow("docs/builds.md")


@pytest.mark.thorough
def test_the_example_of_verify_goes_as_told(follow, project):
    git("init", "-q")
    git("add", ".")
    git("commit", "-qm", "base")
    tests = project.read("tests/test_orders.py").replace("def test_sl", "@pytest.mark.skip\ndef test_sl")
    orders = project.read("orders.py").replace(' "%Y/%m/%d"', "")
    project.write({"orders.py": orders, "tests/test_orders.py": tests})
    follow("docs/verify.md")


@pytest.mark.parametrize("block", blocks("python", lambda block: block.startswith("import metafix")))
@pytest.mark.slow
def test_the_python_runs(block, examples, capsys):
    exec(block, {})
    assert capsys.readouterr().out.startswith("--- a/")


@pytest.mark.parametrize("block", blocks("yaml"))
def test_the_task_files_load(block, examples):
    is_whole = block.startswith(("target:", "tests:"))
    task = examples.write({"task.yaml": block if is_whole else TASK + block}).task()
    assert task.cases or task.tests


@pytest.mark.parametrize("block", blocks("toml", lambda block: block.startswith("[tool.metafix]")))
def test_the_project_settings_load(block, examples):
    defaults = examples.task("dates.task.yaml")
    assert examples.write({"pyproject.toml": block}).task("dates.task.yaml") != defaults


def test_every_command_flag_and_key_is_named():
    commands = typer.main.get_command(make_app()).commands
    flags = {flag for command in commands.values() for one in command.params for flag in one.opts}
    names = {*commands, *(flag for flag in flags if flag.startswith("--"))}
    names |= {*TaskFile.model_fields, *Case.model_fields}
    assert {name for name in names if not re.search(rf"[` ]{name}[` ]", MANUAL)} == set()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", PAGES[page]):
        text = (page.parent / name if name else page).read_text(encoding="utf-8")
        headings = re.findall(r"^#+ (.*)", text, re.M)
        assert not anchor or anchor in [
            re.sub(r"[^\w -]", "", one).lower().replace(" ", "-") for one in headings
        ]
