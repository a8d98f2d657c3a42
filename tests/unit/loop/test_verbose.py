import logging

import pytest
from samples import RIGHT, returning

from metafix.privacy.files import Privacy
from metafix.report.live import showing_log
from metafix.report.screen import err

TABLE = returning('{" blue ": "blue", "Green": "green", "dark red": "dark-red"}.get(text, text)')


@pytest.mark.slow
def test_each_stage_and_the_reason_for_a_drop_go_to_stderr(labels, model, metafix, monkeypatch):
    model.says(TABLE, RIGHT)
    done = metafix.run("task.yaml", "--verbose", "--json", "--dry-run")
    assert done.results["task.yaml"]["status"] == "repaired"
    lines = [
        "loop: round 1: testing a patch",
        "loop: version 1 is rejected (special_casing: ",
        "loop: looking for reasons to doubt version 2",
        "loop: running every test on version 2",
        "loop: stopped (solved)",
    ]
    places = [done.err.index(line) for line in lines]
    assert places == sorted(places)
    assert "loop: " not in metafix("check", "task.yaml").err
    monkeypatch.setenv("METAFIX_VERBOSE", "1")
    assert "running the tests" in metafix("check", "task.yaml").err
    assert "loop: writing" in metafix("apply").err


def test_the_log_masks_a_tasks_secrets_and_keeps_text_as_text(labels, monkeypatch, capsys):
    monkeypatch.setenv("SHOP_LOGIN", "plum-and-pebble")
    privacy = Privacy(labels.task(env=["SHOP_LOGIN"]))
    with showing_log(True, err()):
        logging.getLogger("metafix.search").debug("%s", "plum-and-pebble \x1b[2J[red]\n::error::x")
    [line] = capsys.readouterr().err.splitlines()
    assert "plum" not in line and privacy.secrets.mask("plum-and-pebble") in line
    assert line.endswith("\\x1b[2J[red] ::error::x")
