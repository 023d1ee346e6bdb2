"""The one error that users are meant to see."""

ERROR = "selfshot: error: "  # starts its line on the console, and in a failed job's log


class SelfshotError(Exception):
    """Something the user can put right. The message is one sentence: the cause, then the remedy."""


class TooFewSolved(SelfshotError):
    """The model is too weak for the experiment to go on. For a study that is a result, and no failure."""
