"""The error that commands report without a traceback, and how messages give a size."""


class FlawbenchError(Exception):
    """Something that the user can put right. The message is one line and names the cause."""


def describe_size(width: int, height: int) -> str:
    """In words, since cameras put the width first and arrays the height."""
    return f"{width} wide and {height} high"
