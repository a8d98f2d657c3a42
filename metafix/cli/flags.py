"""The flags, by the section of `--help` that lists them."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

TARGETS = "What to repair"
RESULTS = "Results and reports"
BATCH = "Batches"
METHOD = "Model and search"
LIMITS = "Limits for each task"
SETUP = "Environment"


def flag(section: str | None, usage: str, help: str, **more: Any) -> Any:
    """A flag whose variable `task/options.py` reads, so that the library obeys it too."""
    name, _, metavar = usage.partition(" ")
    return Option(name, metavar=metavar or None, help=help, rich_help_panel=section, **more)


def command_flag(section: str | None, usage: str, help: str, **more: Any) -> Any:
    """A flag whose variable is read here, since only the command line has it."""
    variable = "METAFIX_" + usage.split()[0].removeprefix("--").replace("-", "_").upper()
    return flag(section, usage, help, envvar=variable, show_envvar=False, show_default=False, **more)


Switch = bool | None

Paths = Annotated[
    list[str] | None,
    Argument(metavar="[PATH]...", help="Task files, folders of them, or pytest paths. Default: the project."),
]
Keyword = Annotated[str | None, flag(TARGETS, "-k EXPR", "Choose the tests by name, as pytest does.")]
Markers = Annotated[str | None, flag(TARGETS, "-m EXPR", "Choose the tests by marker, as pytest does.")]
Hint = Annotated[list[str] | None, flag(TARGETS, "--hint TEXT", "What you know of the fault, for the model.")]

DryRun = Annotated[Switch, flag(RESULTS, "--dry-run", "Write no source; print the patch.")]
Guess = Annotated[Switch, flag(RESULTS, "--guess", "Write a patch even if it has doubts.")]
WriteTests = Annotated[Switch, flag(RESULTS, "--write-tests", "Add the answers and fixed calls as tests.")]
Approve = Annotated[bool, command_flag(RESULTS, "--approve", "Ask before writing or using new guidance.")]
Json = Annotated[bool, command_flag(RESULTS, "--json", "Print one JSON object a line.")]
Verbose = Annotated[bool, command_flag(RESULTS, "--verbose", "Log each stage and dropped patch to stderr.")]
Prompt = Annotated[bool, command_flag(RESULTS, "--prompt", "Print what a model would be sent; send nothing.")]
PatchFile = Annotated[Path | None, command_flag(RESULTS, "--patch FILE", "Save one patch for `git apply`.")]
Junit = Annotated[Path | None, command_flag(RESULTS, "--junit FILE", "Save JUnit XML, one test a task.")]
Markdown = Annotated[Path | None, command_flag(RESULTS, "--markdown FILE", "Save a pull request's summary.")]
Proposals = Annotated[
    Path | None, command_flag(RESULTS, "--proposals FILE", "Save each patch as a pull request, in JSON.")
]
Html = Annotated[Path | None, command_flag(RESULTS, "--html FILE", "Save a self-contained page.")]

Jobs = Annotated[int, command_flag(BATCH, "--jobs N", "Tasks to run at once (1).")]
TrialJobs = Annotated[
    int | None, flag(BATCH, "--jobs N", "Tasks at once (one a core; with a model, 1).", min=1)
]
Shard = Annotated[str | None, command_flag(BATCH, "--shard I/N", "Take the Ith of N shares of the tasks.")]
TotalCost = Annotated[float | None, command_flag(BATCH, "--total-cost USD", "Most money for all tasks.")]
TotalSeconds = Annotated[float | None, command_flag(BATCH, "--total-seconds S", "Time for all tasks.")]

Model = Annotated[str | None, flag(METHOD, "--model NAME", "The model's name.")]
BaseUrl = Annotated[str | None, flag(METHOD, "--base-url URL", "An OpenAI-compatible endpoint.")]
NoModel = Annotated[Switch, flag(METHOD, "--no-model", "Use the built-in search alone.")]
NoSearch = Annotated[Switch, flag(METHOD, "--no-search", "Use the model alone.")]
NoLearn = Annotated[Switch, flag(METHOD, "--no-learn", "Neither use nor add to what was learned.")]
Candidates = Annotated[int | None, flag(METHOD, "--candidates N", "Model calls in each round (1, then 2).")]
Review = Annotated[Switch, flag(METHOD, "--review", "Have a model review a passing patch.")]
ReviewModel = Annotated[str | None, flag(METHOD, "--review-model NAME", "Review with another model.")]
Seed = Annotated[int | None, flag(METHOD, "--seed N", "Seed the loop's choices and the model.")]
Resume = Annotated[str | None, flag(METHOD, "--resume RUN", "Go on with a stored run.")]
Since = Annotated[str | None, flag(METHOD, "--since REF", "A commit at which the tests passed.")]
Probes = Annotated[int | None, flag(METHOD, "--probes N", "Most probes by the model in a round (6).")]

Rounds = Annotated[int | None, flag(LIMITS, "--rounds N", "Most rounds (8).")]
Patience = Annotated[int | None, flag(LIMITS, "--patience N", "Fruitless rounds before reflecting (2).")]
Depth = Annotated[int | None, flag(LIMITS, "--depth N", "Meta levels; 1 is the plain loop (3).")]
Threshold = Annotated[float | None, flag(LIMITS, "--threshold SCORE", "The score that meets a task (1.0).")]
CaseSeconds = Annotated[float | None, flag(LIMITS, "--case-seconds S", "Time for one case (5).")]
RoundSeconds = Annotated[
    float | None, flag(LIMITS, "--round-seconds S", "Time for one round (120); a model's silence (600).")
]
SearchSeconds = Annotated[float | None, flag(LIMITS, "--search-seconds S", "Time for the search (10).")]
Seconds = Annotated[float | None, flag(LIMITS, "--seconds S", "Time for the task.")]
Calls = Annotated[int | None, flag(LIMITS, "--calls N", "Most model calls.")]
Tokens = Annotated[int | None, flag(LIMITS, "--tokens N", "Most tokens.")]
Cost = Annotated[float | None, flag(LIMITS, "--cost USD", "Most money.")]

Python = Annotated[str | None, flag(SETUP, "--python PATH", "The project's interpreter.")]
Env = Annotated[list[str] | None, flag(SETUP, "--env NAME", "Pass a withheld variable to the tests.")]
NoSandbox = Annotated[Switch, flag(SETUP, "--no-sandbox", "Let the code use the network and any file.")]
Snapshots = Annotated[Path | None, command_flag(SETUP, "--snapshots DIR", "Keep the store in DIR/metafix.")]
