"""A small task that several test modules repair, and replies to it."""

from scripted import code

CLEAN = '''\
"""Tidy labels."""


def clean(text):
    # Labels come from a form.
    return text
'''

TASK = """\
target: labels.py::clean
goal: Trim a label, lower its case and join its words with hyphens.
cases:
  - {name: plain, input: red, expected: red}
  - {name: padded, input: " blue ", expected: blue}
  - {name: capital, input: Green, expected: green}
  - {name: spaced, input: dark red, expected: dark-red}
"""

FILES = {"labels.py": CLEAN, "task.yaml": TASK}


def returning(expression):
    return code(f"def clean(text):\n    # Labels come from a form.\n    return {expression}")


RIGHT = returning('text.strip().lower().replace(" ", "-")')
REPAIRED = CLEAN.replace("return text", 'return text.strip().lower().replace(" ", "-")')
BETTER = returning("text.strip().lower()")
WORSE = returning("text.upper()")
SAME = returning("text")


def useless(number):
    """A different patch for each number, each as good as the original."""
    return returning(f"text[:{100 + number}]")
