"""Flags that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Option

Json = Annotated[bool, Option("--json", help="Print one JSON object a line.")]
Snapshots = Annotated[
    Path | None,
    Option(
        metavar="DIR", envvar="METAFIX_SNAPSHOTS", show_envvar=False, help="Keep the store in DIR/metafix."
    ),
]
Python = Annotated[str | None, Option(metavar="PATH", help="The project's interpreter.")]
NoSandbox = Annotated[
    bool | None, Option("--no-sandbox", help="Let the code write files and use the network.")
]
Model = Annotated[str | None, Option(metavar="NAME", help="The model's name.")]
BaseUrl = Annotated[str | None, Option(metavar="URL", help="An OpenAI-compatible endpoint.")]
CaseSeconds = Annotated[float | None, Option(metavar="S", help="Time for one case (5).")]
Threshold = Annotated[float | None, Option(metavar="SCORE", help="The score at which a task is met (1.0).")]
