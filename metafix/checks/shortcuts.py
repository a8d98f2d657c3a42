"""Ways to turn a build green that fix nothing. Each makes a patch a suggestion, whatever a review says."""

import sys
from collections.abc import Iterator
from pathlib import Path

from metafix.checks.analysis import Analysis
from metafix.checks.candidate import Finding
from metafix.checks.change import Side
from metafix.sandbox.environment import inspected
from metafix.source.definitions import Function
from metafix.source.files import contents
from metafix.source.layout import without_new_comments
from metafix.source.workspace import NO_FILE_TEXT, why_not_to_edit

_UNCHECKED = ("typing.Any", "typing.cast", "typing.no_type_check")


def shortcuts(analysis: Analysis) -> Iterator[Finding]:
    for text in (*_wrong_files(analysis), *(_silencing(analysis) if analysis.judge.suite.reads_text else ())):
        yield Finding("disables", "hold", text)


def _wrong_files(analysis: Analysis) -> Iterator[str]:
    for name in analysis.patch:
        file = analysis.judge.workspace.files[name]
        if file.text == NO_FILE_TEXT and _hides_a_module(file.path, analysis):
            yield f"The new file {name} would stand in for another module of that name."
        elif file.text != NO_FILE_TEXT and (why := why_not_to_edit(name, file.text, analysis.task.root)):
            yield f"{name} {why.removesuffix('.')}."
        elif not name.endswith((".py", ".pyi")) and _is_test_data(name, analysis):
            yield f"{name} may be a test's input or expected result."


def _hides_a_module(path: Path, analysis: Analysis) -> bool:
    module = path.parent if path.stem == "__init__" and not path.parent.exists() else path.with_suffix("")
    is_top = not (module.parent / "__init__.py").exists()
    folders = [module.parent, *(inspected(analysis.task.python).folders if is_top else ())]
    others = (folder / f"{module.name}{end}" for folder in folders for end in (".py", "/__init__.py"))
    is_taken = any(map(Path.exists, others)) or (is_top and module.name in sys.stdlib_module_names)
    return path.suffix in (".py", ".pyi") and is_taken


def _is_test_data(name: str, analysis: Analysis) -> bool:
    """Return whether a fixed test names the file, or opens it without the code under test."""
    for test in (each for each in analysis.targets if each.file):
        source = test.name + contents(analysis.task.root / test.file).decode(errors="replace")
        if Path(name).name in source or (test.trace and test.trace.opened.get(name) is False):
            return True
    return False


def _silencing(analysis: Analysis) -> Iterator[str]:
    for change in analysis.changes:
        if _looseness(change.new) > _looseness(change.old):
            yield f"It takes code in {change.path} out of checking, with `Any`, a cast or a lost annotation."
    # No list of directives is needed: a comment that makes the checker pass is one.
    bare = {each.path: without_new_comments(each.old.text, each.new.text) for each in analysis.changes}
    variant = {**analysis.patch, **{path: text for path, text in bare.items() if text}}
    if variant != analysis.patch and analysis.judge.verdict(variant).progress < analysis.verdict.progress:
        yield "It silences the checker: without the comments that it adds, the errors come back."


def _looseness(side: Side) -> int:
    """Count the escapes from typing on the changed lines."""
    functions = [node for node in side.nodes if isinstance(node, Function)]
    untyped = sum(not node.returns for node in functions)  # of which mypy may not check the body
    return untyped + sum(side.dotted(node).replace("_extensions", "") in _UNCHECKED for node in side.nodes)
