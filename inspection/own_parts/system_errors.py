"""The Python API's promise that what a user can put right is a `FlawbenchError`."""

import contextlib
from collections.abc import Iterator

from data_pipelines.errors import FlawbenchError
from inspection.process import one_line


@contextlib.contextmanager
def system_errors_as_ours() -> Iterator[None]:
    """Such as a full disk, or a folder that may not be read."""
    try:
        yield
    except OSError as error:
        raise FlawbenchError(one_line(error)) from error
