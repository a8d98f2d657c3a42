"""The failures that are explained to the user instead of shown as a traceback."""


class SetupError(Exception):
    """Bad usage, task, store or environment."""


class ModelError(Exception):
    """The model endpoint failed in a way that another round would not mend."""


class Unusable(Exception):
    """A proposal cannot become a candidate. The message tells the proposer why."""
