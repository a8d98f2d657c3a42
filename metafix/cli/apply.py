"""`metafix apply`."""

from dataclasses import replace

import typer

from metafix.cli import flags
from metafix.cli.history import RunName, VersionName, find_version, nothing, open_store
from metafix.errors import Refused, SetupError


def apply(
    run: RunName = None,
    version: VersionName = None,
    as_json: flags.Json = False,
    verbose: flags.Verbose = False,
    python: flags.Python = None,
    env: flags.Env = None,
    no_sandbox: flags.NoSandbox = None,
    snapshots: flags.Snapshots = None,
) -> None:
    """Write a suggestion, or any stored version.

    By default, that of the last run that found a patch. It is written only if it still applies and passes.
    """
    from metafix.api import Repairer
    from metafix.report.account import account_of
    from metafix.report.screen import err, out
    from metafix.report.terminal import show_account
    from metafix.report.verbose import showing_log

    with open_store(snapshots) as store:
        found = store.find(run) if run else store.last(with_patch=True)
        history = store.history(found or nothing("No run has found a patch yet."))
        chosen = find_version(
            history, version, history.result.suggestion_version or history.result.best_version
        )
        name = f"version {chosen.number} of run {found}"
        if not chosen.after:
            raise SetupError(
                f"{name} changes nothing" + "; `metafix rollback` restores it" * bool(version == "0")
            )
        repairer = Repairer({"python": python, "env": env, "no_sandbox": no_sandbox, "snapshots": snapshots})
        try:
            with showing_log(verbose, err()):
                result = repairer.apply(store, history, chosen)
        except Refused as refusal:
            err().line(f"Did not write {name}: {refusal}")
            raise typer.Exit(refusal.exit_code) from None
    if as_json:
        out().json(result.to_json())
    else:
        account = account_of(result).only("checked", "still fails", "set aside", "next")
        written = f"wrote {', '.join(result.files)}"
        show_account(out(), replace(account, status=result.status, headline=written))
    raise typer.Exit(result.exit_code)
