"""What one run leaves for the next."""

import json
import random

import pytest
from samples import CLEAN, REPAIRED, RIGHT, SAME, TASK
from scripted import code, completion, error

from metafix.checks.checker import Checker
from metafix.learn import bandit
from metafix.learn.patterns import Pattern
from metafix.search import Search

LESSON = {
    "pages.py": "def visible(markup):\n    return markup.strip()\n",
    "pages.task.yaml": """
        target: pages.py::visible
        cases:
          - {input: " plain ", expected: plain}
          - {input: "fish &amp; chips", expected: "fish & chips"}
          - {input: "1 &lt; 2", expected: "1 < 2"}
    """,
}
TAUGHT = code("import html\n\n\ndef visible(markup):\n    return html.unescape(markup).strip()")
SIBLING = {
    "feeds.py": 'def headline(entry):\n    return entry["title"].upper()\n',
    "feeds.task.yaml": """
        target: feeds.py::headline
        cases:
          - {input: {title: news}, expected: NEWS}
          - {input: {title: "caf&eacute;"}, expected: CAFÉ}
          - {input: {title: "salt &amp; lime"}, expected: SALT & LIME}
          - {input: {title: "&quot;no&quot; &gt; yes"}, expected: '"NO" > YES'}
    """,
}


@pytest.fixture
def stats(metafix):
    return lambda: json.loads(metafix("stats", "--json").out)


@pytest.fixture
def learn(repair):
    return lambda task="task.yaml", **flags: repair(task, no_learn=False, **flags)


@pytest.fixture
def taught(project, model, learn):
    project.write(LESSON | SIBLING)
    model.says(TAUGHT)
    assert learn("pages.task.yaml").status == "repaired"
    model.says("I cannot help.")
    return project


def test_a_mined_rule_repairs_other_code_before_any_call(taught, learn, stats):
    result = learn("feeds.task.yaml", no_search=False)
    assert (result.status, result.model_calls) == ("repaired", 0)
    assert "import html" in taught.read("feeds.py") and "html.unescape(entry" in taught.read("feeds.py")
    [rule] = stats()["rules"]
    assert (rule["state"], rule["taught"], rule["repaired"]) == ("in use", 1, 1)


@pytest.mark.slow
def test_a_mined_rule_that_passes_by_luck_yields_to_a_likelier_edit(taught, learn):
    source = 'def f(text):\n    return text.replace("&amp;", "&", 1)\n'
    cases = [{"input": "&amp;".join(word), "expected": "&".join(word)} for word in ("a", "ab", "abc", "wxyz")]
    task = {"target": "m.py::f", "cases": cases}
    taught.write({"m.py": source, "task.yaml": json.dumps(task)})
    assert learn(no_search=False, no_model=True, guess=True).status == "repaired"
    assert "unescape" not in taught.read("m.py")


def test_a_mined_rule_that_its_turn_had_no_time_for_joins_the_search(project):
    rule = Pattern("_1.upper()", "html.unescape(_1).upper()", ("import html",)).as_rule(cost=1)
    checker = Checker(project.write(SIBLING).judge("feeds.task.yaml"))
    search = Search(checker, [rule])
    assert search.find_by_extra_rules(seconds=0) == []
    best, *_ = search.find(checker.original, 20)
    assert (best.origin.rules, best.verdict.score) == ((rule.name,), 1)


def test_no_learn_neither_reads_nor_writes(taught, model, repair, stats):
    before = stats()
    model.says(code('import html\ndef headline(entry):\n    return html.unescape(entry["title"]).upper()'))
    assert repair("feeds.task.yaml", no_search=False).found_by == "model"  # the mined rule would go first
    assert stats() == before


def test_a_rollback_withdraws_what_the_patch_taught(taught, metafix, stats):
    metafix("rollback")
    assert [rule["state"] for rule in stats()["rules"]] == ["withdrawn"]
    assert "No accepted repair" in metafix("export").err
    metafix("rollback", "last", 1)
    assert [rule["state"] for rule in stats()["rules"]] == ["in use"]


def test_forgetting_keeps_the_history(taught, metafix, stats):
    [rule] = stats()["rules"]
    assert "html.unescape" in metafix("stats").out
    assert metafix("stats", "--forget", "rule-unknown").code == 2
    assert metafix("stats", "--forget", rule["name"]).code == 0
    assert (stats()["rules"], stats()["runs"]) == ([], 1)
    metafix("stats", "--forget", "all")
    assert stats()["runs"] == 0 and "pages.task.yaml" in metafix("log").out


def test_repairs_are_exported_as_conversations(taught, learn, metafix):
    learn("feeds.task.yaml", no_search=False)
    by_model, by_search = (json.loads(line)["messages"] for line in metafix("export").out.splitlines())
    assert [message["role"] for message in by_model] == ["system", "user", "assistant"]
    assert "return markup.strip()" in by_model[1]["content"] and by_model[2]["content"] == TAUGHT
    assert "unescape" not in by_search[1]["content"] and "unescape" in by_search[2]["content"]
    assert metafix("export", "pages.py").code == 2 and "def visible" in taught.read("pages.py")


def advising(remedy):
    """A model that repairs only when the remedy is in its prompt."""

    def reply(prompt):
        if "PROBLEM:" in prompt:
            return f"PROBLEM: the text is returned as it came\nRULE: {remedy}"
        return RIGHT if remedy in prompt else SAME

    return reply


@pytest.mark.slow
def test_a_lesson_saves_the_next_run_its_failed_rounds(labels, model, learn, stats):
    model.says(advising("Trim, lower and join."))
    assert learn(dry_run=True).model_calls > 3
    assert [lesson["remedy"] for lesson in stats()["lessons"]] == ["Trim, lower and join."]
    assert learn().model_calls == 1 and labels.read("labels.py") == REPAIRED


@pytest.mark.slow
def test_a_lesson_is_not_offered_where_it_quotes_a_holdout_case(labels, model, learn):
    model.says(advising("Make sky-blue from its two words."))
    assert learn(dry_run=True).status == "repaired"
    labels.write({"task.yaml": TASK + "holdout: [{input: Sky Blue, expected: sky-blue}]\n"})
    assert learn(depth=1).status == "unrepaired" and labels.read("labels.py") == CLEAN


def test_an_endpoint_failure_is_no_signal(labels, model, learn, stats):
    model.says(SAME, error(401, "bad key"))
    assert learn().exit_code == 3
    assert (stats()["runs"], stats()["strategies"]) == (0, [])


@pytest.mark.thorough
def test_a_strategy_that_works_for_a_model_comes_to_open_its_runs(labels, model, learn):
    model.says(lambda prompt: RIGHT if "has been left out" in prompt else SAME)
    calls = [learn(dry_run=True).model_calls]
    while calls[-1] > 1 and len(calls) < 15:
        calls.append(learn(dry_run=True).model_calls)
    assert calls[0] > 1 and calls[-1] == 1
    assert learn(dry_run=True, model="another").model_calls == calls[0]


@pytest.mark.thorough
def test_stats_name_the_prompt_that_wastes_most(labels, model, learn, stats):
    model.says(lambda prompt: completion(SAME, usage=(900 if "First say in two" in prompt else 100, 20)))
    for _ in range(5):
        learn(rounds=1, candidates=4)
    assert stats()["weakest"]["file"] == "diagnose.md"


def test_the_bandit_finds_the_best_strategy_and_follows_a_change():
    rng, outcomes = random.Random(0), []
    rates = {"patch": 0.5, "rewrite": 0.4, "diagnose": 0.85, "fill": 0.6}
    for run in range(400):
        if run == 200:
            rates |= {"diagnose": 0.4, "rewrite": 0.85}
        name = bandit.order(list(rates), outcomes, rng)[0]
        has_succeeded = rng.random() < rates[name]
        outcomes.append(bandit.Pull(name, has_succeeded, not has_succeeded, 500, 2))
    chosen = [outcome.strategy for outcome in outcomes]
    assert chosen[0] == "patch"
    assert chosen[100:200].count("diagnose") >= 80 and chosen[300:].count("rewrite") >= 80


def test_of_two_equally_good_strategies_the_cheaper_opens():
    outcomes = [bandit.Pull("patch", 0.8, 0.2, 4000, 2), bandit.Pull("fill", 0.8, 0.2, 500, 2)] * 50
    assert bandit.order(["patch", "fill"], outcomes, random.Random(0))[0] == "fill"
