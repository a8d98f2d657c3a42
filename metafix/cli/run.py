"""`metafix run`."""

import sys

import typer

from metafix import interrupts
from metafix.cli import flags
from metafix.cli.naming import requested
from metafix.errors import SetupError


def run(
    context: typer.Context,
    paths: flags.Paths = None,
    keyword: flags.Keyword = None,
    markers: flags.Markers = None,
    hint: flags.Hint = None,
    dry_run: flags.DryRun = None,
    guess: flags.Guess = None,
    write_tests: flags.WriteTests = None,
    approve: flags.Approve = False,
    as_json: flags.Json = False,
    verbose: flags.Verbose = False,
    patch: flags.PatchFile = None,
    junit: flags.Junit = None,
    markdown: flags.Markdown = None,
    html: flags.Html = None,
    proposals: flags.Proposals = None,
    jobs: flags.Jobs = 1,
    shard: flags.Shard = None,
    total_cost: flags.TotalCost = None,
    total_seconds: flags.TotalSeconds = None,
    model: flags.Model = None,
    base_url: flags.BaseUrl = None,
    no_model: flags.NoModel = None,
    no_search: flags.NoSearch = None,
    no_learn: flags.NoLearn = None,
    candidates: flags.Candidates = None,
    review: flags.Review = None,
    review_model: flags.ReviewModel = None,
    seed: flags.Seed = None,
    resume: flags.Resume = None,
    since: flags.Since = None,
    probes: flags.Probes = None,
    rounds: flags.Rounds = None,
    patience: flags.Patience = None,
    depth: flags.Depth = None,
    threshold: flags.Threshold = None,
    case_seconds: flags.CaseSeconds = None,
    round_seconds: flags.RoundSeconds = None,
    search_seconds: flags.SearchSeconds = None,
    seconds: flags.Seconds = None,
    calls: flags.Calls = None,
    tokens: flags.Tokens = None,
    cost: flags.Cost = None,
    python: flags.Python = None,
    env: flags.Env = None,
    no_sandbox: flags.NoSandbox = None,
    snapshots: flags.Snapshots = None,
) -> None:
    """Repair code from its failing tests, its cases or a crash.

    \b
      metafix run                           the task files, else the pytest suite
      metafix run tests/test_dates.py -k offsets
      metafix run -- python etl.py in.csv   a command that crashes
      metafix run task.yaml --dry-run
      metafix run tasks/ --jobs 4 --total-cost 2 --html report.html

    Every long flag is also a variable: --case-seconds is METAFIX_CASE_SECONDS. A model needs OPENAI_API_KEY,
    or OPENAI_BASE_URL for a local one. The exit code is 0 if every task is met, 1 if one is not, 2 for
    bad usage or set-up, 3 if the endpoint failed, and 4 for a fault in metafix.
    """
    given = dict(locals())
    from metafix.batch import Batch
    from metafix.report.annotations import annotate
    from metafix.report.files import Report, ReportFiles, add_to_step_summary
    from metafix.report.live import LiveView, is_attended
    from metafix.report.verbose import showing_log
    from metafix.task.schema import share_of, total_limits

    jobs, totals = _jobs(jobs, approve), total_limits(cost=total_cost, seconds=total_seconds)
    repairer, requests = requested(given)
    requests = requests if shard is None else sorted(requests, key=lambda each: each.label)[share_of(shard)]
    files = ReportFiles(
        {"patch": patch, "junit": junit, "markdown": markdown, "html": html, "proposals": proposals},
        repairer.store_folder,
    )
    tasks = [request.label for request in requests]
    with LiveView(tasks, as_json=as_json, dry_run=repairer.options.dry_run, interleaved=jobs > 1) as view:
        ask = repairer.asking(view.ask) if approve else lambda question: True
        batch = Batch(
            repairer, requests, view, ask, totals, view.answer if jobs == 1 and is_attended() else None
        )
        with showing_log(verbose, view.err):
            batch.run(jobs)
    with interrupts.uninterrupted():
        report = Report(
            batch.results, batch.budget.seconds, bytes(batch.patch), batch.histories, repairer.root
        )
        is_saved = files.write(report)
        add_to_step_summary(report)
    view.close(report.results, report.patch, report.seconds)
    annotate(report.results, repairer.root)
    raise typer.Exit(max(batch.exit_code, 0 if is_saved else 2))


def _jobs(jobs: int, approve: bool) -> int:
    from metafix.report.screen import err

    if jobs < 1:
        raise SetupError("--jobs must be at least 1")
    if approve and not sys.stdin.isatty():
        raise SetupError("--approve needs a terminal to ask on; in CI use --dry-run or --patch")
    if approve and jobs > 1:
        err().line("With --approve, tasks run one at a time, so that no output runs over a question.")
    return 1 if approve else jobs
