"""`metafix check`."""

import typer

from metafix.cli import flags
from metafix.cli.naming import requested


def check(
    context: typer.Context,
    paths: flags.Paths = None,
    keyword: flags.Keyword = None,
    markers: flags.Markers = None,
    hint: flags.Hint = None,
    as_json: flags.Json = False,
    verbose: flags.Verbose = False,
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
    from metafix.report import screen
    from metafix.report.feedback import show_check
    from metafix.report.verbose import showing_log

    repairer, requests = requested(given)
    code = 0
    for request in requests:
        with showing_log(verbose, screen.err()):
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
