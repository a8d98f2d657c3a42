"""Commands, flags, exit codes, keys and names that have been released keep working."""

import json

import pytest
import samples
import typer
import yaml
from places import FIXTURES
from scripted import error

import metafix as package
from metafix.cli import app
from metafix.task import options, schema

RELEASED = yaml.safe_load((FIXTURES / "released.yaml").read_text())


@pytest.mark.parametrize(("name", "flags"), RELEASED["commands"].items())
def test_commands_and_flags(name, flags):
    command = typer.main.get_command(app).commands[name]
    assert set(flags) <= {flag for parameter in command.params for flag in parameter.opts}


@pytest.mark.parametrize(("section", "keys"), RELEASED["keys"].items())
def test_keys_of_task_files_and_settings(section, keys):
    fields = (getattr(schema, section, None) or getattr(options, section)).model_fields
    assert set(keys) <= {field.alias or name for name, field in fields.items()}


def test_python_names():
    assert all(name in package.__all__ and getattr(package, name) for name in RELEASED["names"])


def test_json_keys(labels, metafix, model):
    model.says(samples.RIGHT)
    assert set(RELEASED["check"]) <= set(json.loads(metafix("check", "task.yaml", "--json").out))
    assert set(RELEASED["result"]) <= set(json.loads(metafix.run("task.yaml", "--json").out))
    assert set(RELEASED["result"]) <= set(json.loads(metafix("log", "--json").out))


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
