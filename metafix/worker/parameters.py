"""Reads a function's parameters on every supported Python."""

from __future__ import annotations

import inspect
import sys
from typing import Any


def signature_of(target: Any) -> inspect.Signature:
    """Return the signature, or an empty one if it has none."""
    try:
        if sys.version_info >= (3, 14):
            from annotationlib import Format

            # Annotations are evaluated only now, and may name what only a type checker imports.
            return inspect.signature(target, annotation_format=Format.FORWARDREF)
        return inspect.signature(target)
    except (ValueError, TypeError):
        return inspect.Signature()
