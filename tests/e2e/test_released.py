"""Commands, flags, exit codes, keys and names that have been released keep working."""

import json

import pytest
import samples
import typer
import yaml
from places import ROOT
from released import RELEASED, assert_released_keys
from scripted import error

import metafix as package
from metafix.cli import make_app
from metafix.parts import seams
from metafix.task import schema

COMMAND = typer.main.get_command(make_app())


def flags_of(command):
    return {flag for parameter in command.params for flag in parameter.opts}


def test_commands_and_flags():
    assert set(RELEASED["flags"]) <= flags_of(COMMAND)
    for name, flags in RELEASED["commands"].items():
        assert set(flags) <= flags_of(COMMAND.commands[name]), name


def test_variables_of_commands():
    for name, variables in RELEASED["variables"].items():
        read = {parameter.envvar for parameter in COMMAND.commands[name].params}
        assert {f"METAFIX_{variable}" for variable in variables} <= read, name


@pytest.mark.parametrize("key", RELEASED["keys"]["Options"])
def test_each_option_is_a_variable(key, monkeypatch):
    monkeypatch.setenv(f"METAFIX_{key.upper()}", "1")
    assert key in schema.resolve_options(schema.ProjectSettings(), {}).model_fields_set


def test_inputs_and_outputs_of_the_action():
    action = yaml.safe_load((ROOT / "action.yml").read_text())
    assert all(set(names) <= set(action[side]) for side, names in RELEASED["action"].items())


@pytest.mark.parametrize(("section", "keys"), RELEASED["keys"].items())
def test_keys_of_task_files_and_settings(section, keys):
    fields = getattr(schema, section).model_fields
    assert set(keys) <= {field.alias or name for name, field in fields.items()}


def test_python_names():
    assert all(name in package.__all__ and getattr(package, name) for name in RELEASED["names"])
    assert all(hasattr(seams, name) for name in RELEASED["seams"])


def test_json_keys(labels, metafix, model):
    model.says(samples.RIGHT)
    commands = [
        ("check", ["check"]),
        ("result", ["run", "--no-search", "--proposals", "proposals.json"]),
        ("result", ["log"]),
        ("stats", ["stats"]),
        ("evolve", ["evolve", "--list"]),
    ]
    for name, command in commands:
        assert_released_keys(name, json.loads(metafix(*command, "--json").out))
    assert_released_keys("proposals", json.loads(labels.read("proposals.json")))


@pytest.mark.parametrize(
    ("reply", "task", "code"),
    [
        (samples.RIGHT, "task.yaml", 0),
        (samples.SAME, "task.yaml", 1),
        (samples.RIGHT, "absent.yaml", 2),
        (error(401, "bad key"), "task.yaml", 3),
    ],
)
def test_exit_codes(labels, metafix, model, reply, task, code):
    model.says(reply)
    assert metafix.run(task, "--rounds", 1).code == code
