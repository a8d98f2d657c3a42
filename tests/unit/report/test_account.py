"""One account of a run, whichever way it is read."""

import re
import shlex
from html import unescape

import pytest
import samples
from commandline import git
from scripted import code

from metafix.report import live


def labels_at_a_terminal(text):
    return re.findall(r"^  (\w[\w ]*?)  ", text, re.M)


def test_a_repair_reads_alike_everywhere_in_a_reviewers_order(labels, model, metafix):
    labels.write({"labels.py": samples.REPAIRED})
    git("init")
    git("add", ".")
    git("commit", "-m", "Add labels")
    labels.write({"labels.py": samples.CLEAN})
    git("commit", "-am", "Speed up cleaning")
    model.says(f"The text is returned as it came.\n\n{samples.RIGHT}")
    said = metafix.run("--markdown", "pull.md", "--html", "page.html").out
    shown, pull = metafix("show").out, labels.read("pull.md")
    page = unescape(re.sub("<[^>]*>", "", labels.read("page.html")))

    facts = ["padded", "' blue '", "labels.py:6", "Speed up cleaning", "returned as it came", "text.strip()"]
    facts += ["passed before still passes", "scripted", "metafix run --model scripted"]
    for text in (said, shown, pull, page):
        assert re.search(".*".join(map(re.escape, facts)), text.replace("`", ""), re.S), text
    assert labels_at_a_terminal(said) == labels_at_a_terminal(shown)
    assert not re.search("guards|holdout|doubts|set aside|rollback", pull, re.I)


@pytest.mark.slow
def test_a_guess_does_not_read_like_a_repair(project, model, metafix):
    task = "target: fees.py::fee\ncases: [{input: 40, expected: 5}, {input: 50, expected: 0}]\n"
    project.write({"fees.py": "def fee(total):\n    return 5\n", "task.yaml": task})
    model.says(code("def fee(total):\n    return 0 if total > 44 else 5"))
    for flags, status in [([], "suggested"), (["--guess"], "guessed")]:
        metafix.run("--rounds=1", "--markdown", "pull.md", *flags)
        pull = project.read("pull.md")
        assert pull.startswith(f"## metafix: {status} ") and "[!WARNING]" in pull and "45 passes too" in pull


@pytest.mark.slow
def test_an_unrepaired_run_says_what_it_learned_and_what_to_type(labels, model, metafix):
    model.says(samples.useless(1), samples.RIGHT)
    said = metafix.run("--rounds=1").out
    assert labels_at_a_terminal(said) == ["failed", "cause", "tried", "spent", "next"]
    assert "Most likely at labels.py:6" in said and "last attempt still failed `padded`" in said
    _, *typed = shlex.split(said.splitlines()[-1])
    assert metafix(*typed, "--no-search").code == 0


def test_a_log_hears_of_a_long_wait_in_plain_lines(labels, model, metafix, monkeypatch):
    monkeypatch.setattr(live, "LOG_SECONDS", 0.005)
    model.says(samples.useless(1), samples.RIGHT)
    said = metafix.run("--candidates=1").err
    assert re.search(r"^ +\d:\d\d  .*1 change tried, \d model calls?, cost unknown$", said, re.M)
    assert "\x1b" not in said and "\r" not in said


@pytest.mark.slow
def test_a_finished_rename_counts_truly_and_names_what_no_test_ran(project, metafix):
    use = (
        "from text import slug\n\n\ndef url(t):\n    return slug(t)\n\n\ndef anchor(t):\n    return slug(t)\n"
    )
    test = "from links import url\ndef test_url():\n    assert url('A') == 'a'\n"
    project.write({"text.py": "def slug(t):\n    return t.lower()\n", "links.py": use, "test_links.py": test})
    git("init")
    git("add", ".")
    git("commit", "-m", "Start")
    project.write({"text.py": project.read("text.py").replace("slug", "slugify")})
    git("commit", "-am", "Rename slug to slugify, for_good")
    assert metafix("run", "--no-learn", "--markdown", "pull.md").code == 0
    pull = project.read("pull.md")
    assert pull.startswith(
        "## metafix: repaired `url, anchor`\n\n1 test file that would not load now passes."
    )
    assert (
        "`Rename slug to slugify, for_good`" in pull
        and "No traced test covers the change at `links.py:9`" in pull
    )
    assert "other test" not in pull and str(project.root) not in pull
