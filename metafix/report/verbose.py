"""`--verbose`: what metafix logs, as lines on stderr."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from metafix.model.endpoint import without_key
from metafix.privacy.files import mask_for_any_task
from metafix.report.screen import Screen
from metafix.text import one_line

LONGEST_LINE = 600


class _Handler(logging.Handler):
    def __init__(self, screen: Screen) -> None:
        super().__init__()
        self._screen = screen

    def emit(self, record: logging.LogRecord) -> None:
        # Masked before it is cut, since half of a secret would not be recognised.
        text = one_line(mask_for_any_task(without_key(record.getMessage())), LONGEST_LINE)
        package = record.name.removeprefix("metafix.").partition(".")[0]
        self._screen.line((f"{record.relativeCreated / 1000:6.1f} s  {package}: ", "dim"), text)


@contextmanager
def showing_log(is_verbose: bool, screen: Screen) -> Iterator[None]:
    """Print the log on `screen`. Pass the one that draws the progress line, so that both stay whole."""
    logger, handler = logging.getLogger("metafix"), _Handler(screen)
    level = logger.level
    if is_verbose:
        logger.addHandler(handler)
        logger.setLevel(logging.DEBUG)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
