"""Reads the proposals of an earlier job. That job ran the project's code, so they may hold anything."""

import json
import re
from dataclasses import replace
from pathlib import Path

from pydantic import TypeAdapter

from metafix.errors import SetupError
from metafix.report.proposals import Proposal
from metafix.report.screen import visible
from metafix.text import one_line

PROPOSALS = "proposals.json"
LONGEST_TITLE = 256  # GitHub's limit


def read_proposals(folder: Path) -> list[Proposal]:
    """Return the proposals at any depth, since the artifacts of several shards come in a folder each."""
    reader = TypeAdapter(dict[str, list[Proposal]])
    proposals: list[Proposal] = []
    for file in sorted(folder.rglob(PROPOSALS)):
        try:
            proposals += map(_checked, reader.validate_python(json.loads(file.read_bytes()))["proposals"])
        except (OSError, ValueError, KeyError, RecursionError):
            raise SetupError(f"{file} was not written by this metafix") from None
    return proposals


def _checked(proposal: Proposal) -> Proposal:
    """Return the proposal with a title and a body that can be sent. Raises ValueError if it is malformed."""
    title = one_line(visible(proposal.title), LONGEST_TITLE)
    are_digests = all(re.fullmatch("[0-9a-f]+", failure) for failure in proposal.failures)
    if not (title and proposal.failures and are_digests) or "\0" in proposal.folder:
        raise ValueError("malformed proposal")
    (proposal.folder + proposal.patch).encode(errors="surrogateescape")
    return replace(proposal, title=title, body=proposal.body.encode(errors="replace").decode())
