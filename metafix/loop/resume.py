"""Carrying on with a stored run."""

from dataclasses import replace
from pathlib import Path

from metafix.archive import Archive, Judged
from metafix.errors import SetupError
from metafix.evidence.checker import Checker
from metafix.judge.verdict import Objection
from metafix.records import History, Version
from metafix.source.diff import NO_FILE
from metafix.source.files import UNDECODABLE, SourceFile
from metafix.source.workspace import Workspace
from metafix.store.store import digest


def as_it_began(history: History, on_disk: Workspace) -> Workspace | None:
    """The run's original files; or None if anyone but the run itself has changed them since."""
    digests = history.started.digests
    if not all(map(on_disk.files.allows, digests)):
        return None
    if not all(_fits(version, on_disk) for version in history.versions):
        raise SetupError(
            f"run {history.started.run} holds a version that is not a change to this task's source"
        )
    workspace = Workspace(on_disk.root, ())
    for path in dict.fromkeys([*digests, *on_disk.files]):
        file = on_disk.files[path]
        if digest(file.data) != digests.get(path, digest(NO_FILE)):
            ours = (v for v in history.versions if v.score is not None and v.after.get(path) == file.data)
            if not (version := next(ours, None)):
                return None
            file = replace(file, data=version.before[path])
        workspace.files[path] = file
    return workspace


def _fits(version: Version, on_disk: Workspace) -> bool:
    """Return whether the version holds only text, and only for files that the task may edit."""
    try:
        for path, data in [*version.before.items(), *version.after.items()]:
            replace(on_disk.files[path], data=data).text  # noqa: B018 - decoded to see whether it can be
    except (KeyError, *UNDECODABLE):
        return False
    return True


def refill(archive: Archive, checker: Checker, history: History) -> None:
    """Judges the stored versions again, since the cases may have changed. Only a review's word is kept."""
    nodes: dict[int | None, Judged] = {0: archive.root}
    for version in history.versions[1:]:
        parent = nodes.get(version.parent, archive.root)
        if version.score is None:
            archive.add_unjudged(version, parent)
            continue
        changes = {path: SourceFile(Path(path), data).text for path, data in version.after.items()}
        candidate = checker.assess(changes, version.origin)
        reviews = (Objection(*found) for found in version.objections if found[0] == "review")
        nodes[version.number] = archive.add(version, parent, candidate.objected(reviews))
