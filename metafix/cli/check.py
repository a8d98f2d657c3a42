"""`metafix check`."""

from typing import Annotated

import typer
from typer import Argument

from metafix.cli import flags


def check(
    paths: Annotated[
        list[str], Argument(metavar="PATH", help="Task files, folders of them, or pytest paths.")
    ],
    as_json: flags.Json = False,
    prompt: flags.Prompt = False,
    since: flags.Since = None,
    probes: flags.Probes = None,
    no_learn: flags.NoLearn = None,
    seed: flags.Seed = None,
    python: flags.Python = None,
    env: flags.Env = None,
    no_sandbox: flags.NoSandbox = None,
    model: flags.Model = None,
    base_url: flags.BaseUrl = None,
    threshold: flags.Threshold = None,
    case_seconds: flags.CaseSeconds = None,
) -> None:
    """Judge the code as it stands, and show what fails and where."""
    given = dict(locals())
    from metafix.api import Repairer
    from metafix.report import screen
    from metafix.report.feedback import show_check
    from metafix.task.options import Options

    repairer = Repairer({name: value for name, value in given.items() if name in Options.model_fields})
    code = 0
    for request in repairer.requests(paths):
        checked = repairer.check(request, prompt)
        code = max(code, checked["exit_code"])
        for warning in checked["warnings"]:
            screen.err().warning(warning)
        if checked["error"]:
            screen.err().error(checked["error"])
        if as_json:
            screen.out().json(checked)
        elif checked.get("prompt"):
            screen.out().line(checked["prompt"])
        elif not checked["error"]:
            show_check(screen.out(), checked)
    raise typer.Exit(code)
