"""What to do after a run, each time with something that can be typed."""

from collections.abc import Iterator

from metafix.records import Result
from metafix.report.items import Item


def next_steps(result: Result) -> Iterator[Item]:
    run = result.run
    if not run or result.status == "passing":
        return
    if result.stop not in ("solved", "declined"):
        yield from _going_on(result)
    if result.written:
        yield _step("The patch is on disk. To undo it:", f"metafix rollback {run}")
    elif result.diff:
        yield _step("Nothing was written. To write the patch:", f"metafix apply {run} {result.best_version}")


def _going_on(result: Result) -> Iterator[Item]:
    run, stop = result.run, result.stop

    def again(flags: str) -> str:
        command = result.repeat or f"metafix run --resume {run}"
        return command.replace(" --no-model", "").replace("metafix run", f"metafix run {flags}".strip(), 1)

    resume = f"metafix run --resume {run}"
    if result.test_may_be_wrong and result.suggestion:
        yield _step("Check the test before the code. If the test is right after all:", f"metafix apply {run}")
    elif result.test_may_be_wrong:
        yield _step("Check the test before the code, then:", again(""))
    elif stop == "doubt":
        yield _step(
            "Add a test that settles it, and run again. Or, if the suggestion is right:",
            f"metafix apply {run}",
        )
    elif stop == "exhausted" and result.cases["passed"] == result.cases["total"]:
        yield _step("Move a holdout case that fails into `cases`, then:", again(""))
    elif stop == "contradiction":
        yield _step("Correct the tests or the goal, then:", again(""))
    elif stop == "model_error":
        yield _step("Once the endpoint works, go on:", resume)
    elif stop == "interrupted":
        yield _step("The source is untouched. To go on:", resume)
    elif stop == "rounds":
        yield _step("To go on:", f"{resume} --rounds {result.rounds + 4}")
    elif (
        result.limit and result.limit["scope"] != "search"
    ):  # more time seldom helps the search; a model does
        yield _step("To go on:", f"{resume} {result.limit['flag']} {2 * result.limit['value'] or 1:.12g}")
    elif stop != "invalid" and not result.model:
        if result.kind == "command":
            yield _step(
                "The search does better with a test of the right result. Add one, then:", "metafix run"
            )
        text = "For a model to try, set OPENAI_API_KEY, or OPENAI_BASE_URL for a local one, then:"
        yield _step(text, again(""))
    elif stop != "invalid":
        yield _step("Say what you know, or name a stronger --model:", again('--hint "WHAT CHANGED"'))


def _step(text: str, command: str) -> Item:
    return Item(text, command, "sh")
