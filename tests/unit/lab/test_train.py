"""The gate, on a scripted model whose adapters know whichever functions a test says."""

import json
import re
import threading
import urllib.error
import urllib.request

import pytest
from released import assert_released_keys
from scripted import code

from metafix.lab import Attempt, Attempts
from metafix.lab import train as training
from metafix.lab.faults import PlantedFault
from metafix.lab.serving import Conversation, Server
from metafix.learn.export import conversation
from metafix.store import Store

FUNCTIONS = 14


def source(n):
    return f"def add{n}(x, y):\n    return x + {n + 2} * y\n"


class Pupil:
    """`skill` is the tasks, by their turn in a trial, that the next adapter will repair."""

    def __init__(self):
        self.skill, self.fits, self.asked = lambda turn: True, [], []
        self.skills = {None: lambda turn: False}

    def fit(self, start, examples, steps, seconds):
        self.fits.append((start, list(examples), steps))
        self.skills[str(len(self.fits))] = self.skill
        self.meanwhile()
        return steps, 0.5, {"weights": str(len(self.fits)).encode()}

    def meanwhile(self):
        """What happens to the store while an adapter is being fitted."""

    def complete(self, adapter, request):
        n = int(re.search(r"Fails: add(\d+)", request.messages[-1].content)[1])
        self.asked.append((adapter, n))
        is_known = self.skills[adapter and (adapter / "weights").read_text()](
            sum(asked == adapter for asked, _ in self.asked)
        )
        return code(source(n)) if is_known else "I cannot tell.", 100, 20


@pytest.fixture
def pupil(monkeypatch):
    pupil = Pupil()
    monkeypatch.setattr(training, "load_model", lambda *_: pupil)
    return pupil


@pytest.fixture
def without_runs(monkeypatch, pupil):
    """For tests of the gate alone: the pupil's skill decides each attempt, and no repair is run."""

    def attempt(self, who, exercise):
        number = who.adapter.split()[-1]
        pupil.asked.append((number, exercise))
        skill = pupil.skills[None if number == "0" else number]
        return Attempt("repaired" if skill(sum(asked == number for asked, _ in pupil.asked)) else "missed", 1)

    def example(self, name):
        return Conversation.model_validate({"fault": name, **conversation(name, "?")})

    monkeypatch.setattr(Attempts, "_make", attempt)
    monkeypatch.setattr(training.Training, "_example_of", example)


@pytest.fixture
def train(project, metafix, pupil):
    cases = [
        {"call": f"add{n}({x}, 3)", "expected": x + 3 * n + 6} for n in range(FUNCTIONS) for x in (1, 50)
    ]
    project.write({"m.py": "\n\n".join(map(source, range(FUNCTIONS)))})
    project.write({"task.yaml": json.dumps({"target": "m.py::add0", "cases": cases})})
    with Store(project.root / "snapshots/metafix") as store:
        for n in range(FUNCTIONS):
            faulty = source(n).replace("+", "-")
            fault = PlantedFault("m.py", f"add{n}", 2, "slip", source(n), faulty, "task.yaml", ["task.yaml"])
            store.database.rows(
                "INSERT INTO faults VALUES (?, '', 1, ?)", fault.name, json.dumps(vars(fault))
            )

    def run(*flags):
        done = metafix("train", "--json", "--tasks", 6, *flags)
        assert done.code == 0, done.err
        adapters = [json.loads(line) for line in done.out.splitlines()]
        for adapter in adapters:
            assert_released_keys("train", adapter)
        return adapters or done.err

    return run


def more_data(project, name):
    lines = (
        json.dumps(
            {"messages": [{"role": "user", "content": f"{name} {n}"}, {"role": "assistant", "content": "?"}]}
        )
        for n in range(5)
    )
    project.write({f"{name}.jsonl": "\n".join(lines)})
    return "--data", f"{name}.jsonl"


@pytest.mark.slow
def test_an_adapter_that_wins_and_holds_is_adopted_and_can_be_reverted(train, pupil, metafix):
    [adapter] = train()
    assert (adapter["status"], adapter["unseen"]["wins"], adapter["old"]["repaired"]) == ("adopted", 5, 1)
    [(_, examples, _)] = pupil.fits
    learned = {int(re.search(r"Fails: add(\d+)", each.messages[1].content)[1]) for each in examples}
    assert learned.isdisjoint(n for _, n in pupil.asked)
    assert all(
        re.fullmatch(r"```diff\n( def .+\n)?-.+\n\+.+\n```", each.messages[2].content) for each in examples
    )
    assert "are new" in train() and "Adapter 1 is in force" in metafix("stats").out
    assert [(each["status"], each["in_force"]) for each in train("--revert")] == [("reverted", False)]


@pytest.mark.usefixtures("without_runs")
def test_an_adapter_that_learned_nothing_is_refused_and_counts_against_the_budget(project, train, pupil):
    pupil.skill = lambda turn: False
    [adapter] = train()
    assert (adapter["status"], adapter["folder"]) == ("refused", None)
    assert "--updates 1" in train("--updates", 1, *more_data(project, "more")) and len(pupil.fits) == 1


@pytest.mark.usefixtures("without_runs")
def test_an_adapter_that_forgets_is_refused(project, train, pupil):
    pupil.skills[None] = lambda turn: turn > 5
    pupil.skill = lambda turn: turn <= 5
    [adapter] = train()
    assert (adapter["status"], adapter["unseen"]["wins"], adapter["old"]["losses"]) == ("refused", 5, 1)


@pytest.mark.usefixtures("without_runs")
def test_an_update_goes_on_from_the_one_in_force_and_replays_its_examples(project, train, pupil):
    [first] = train()
    [second] = train(*more_data(project, "more"))
    (_, earlier, _), (start, mixed, _) = pupil.fits
    assert str(start) == first["folder"] and len(set(mixed) & set(earlier)) == second["replayed"] == 5
    assert second["status"] == "refused" and train("--list")[0]["in_force"]


def test_bad_data_is_named_before_anything_is_fitted(project, train, metafix, pupil):
    project.write({"bad.jsonl": b'\r\n{"messages": 3}'})
    done = metafix("train", "--data", "bad.jsonl")
    assert done.code == 2 and "bad.jsonl:2: not a conversation" in done.err and not pupil.fits


def test_a_cloned_store_cannot_choose_where_an_adapter_is_written(project, train, metafix, tmp_path):
    (decoy := tmp_path / "decoy" / "1").mkdir(parents=True)
    (project.root / "snapshots/metafix/adapters").symlink_to(decoy.parent)
    done = metafix("train", "--tasks", 6)
    assert done.code == 2 and "through a link" in done.err and not list(decoy.iterdir())


@pytest.mark.usefixtures("without_runs")
@pytest.mark.parametrize("link", ["adapters/1/weights", "adapters/1", "adapters"])
def test_weights_are_saved_through_no_link_that_is_planted_meanwhile(project, train, metafix, pupil, link):
    decoy = project.write({"decoy/adapters/1/weights": "precious"}).root / "decoy"
    place = project.root / "snapshots/metafix" / link

    def plant():
        place.parent.mkdir(parents=True, exist_ok=True)
        place.symlink_to(decoy / link)

    pupil.meanwhile, pupil.skill = plant, lambda turn: False
    done = metafix("train", "--tasks", 6)
    assert done.code == 0 if link.endswith("weights") else "through a link" in done.err
    assert [path.read_text() for path in decoy.rglob("*") if path.is_file()] == ["precious"]


def test_a_browser_is_not_served(pupil):
    with Server(pupil, lambda: None) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        request = urllib.request.Request(server.url, b"", {"Origin": "http://example.com"})
        with pytest.raises(urllib.error.HTTPError, match="403"):
            urllib.request.urlopen(request)
