"""The error that commands report without a traceback."""


class FlawbenchError(Exception):
    """Something that the user can put right. The message is one line and names the cause."""
