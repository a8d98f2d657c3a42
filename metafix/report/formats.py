"""The report formats. To add one, write its function in `documents.py` and give it a row in FORMATS.

Each row becomes a flag of `run`, and a METAFIX_ variable. So `--help` loads this module, and no other here.
"""

from typing import NamedTuple

PATCH_MARK = "# Written by metafix.\n"  # git and patch skip whatever comes before the first header
MARKDOWN_MARK = "## metafix: "


class Format(NamedTuple):
    function: str  # in `documents.py`, from a Report to bytes
    help: str
    opening: str  # a pattern for the start of such a file. Only a file that matches is ever replaced.
    has_digest: bool = False  # in its last line, so that a file that someone has edited is not replaced
    holds_patches: bool = False  # and nothing else, so it has no way to tell of an error


FORMATS = {
    "patch": Format("patch_file", "Save one patch for `git apply`.", PATCH_MARK, holds_patches=True),
    "junit": Format("junit", "Save JUnit XML, one test a task.", r'<\?xml.*\s<testsuites name="metafix"'),
    "markdown": Format("markdown", "Save a pull request's summary.", MARKDOWN_MARK, has_digest=True),
    "html": Format(
        "html",
        "Save a self-contained page.",
        r"<!doctype html>\n<html.*\n<head>\n(<meta .*\n)*<meta http-equiv.*\n<title>metafix: ",
    ),
    "proposals": Format(
        "proposals",
        "Save each patch as a pull request, in JSON.",
        r'\{"proposals": \[(\]\}|\{"title": .*"body": "' + MARKDOWN_MARK + ")",
        holds_patches=True,
    ),
}
