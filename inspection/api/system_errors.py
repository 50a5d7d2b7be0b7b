"""The Python API's promise that what a user can put right is a `FlawbenchError`."""

import contextlib
from collections.abc import Iterator

from flawbench_core.errors import FlawbenchError
from inspection.runtime.process import is_out_of_memory, one_line


class OutOfMemoryError(FlawbenchError, MemoryError):
    """Of the host or of a device."""


@contextlib.contextmanager
def system_errors_as_ours() -> Iterator[None]:
    """Such as a full disk, a folder that may not be read, or too little memory."""
    try:
        yield
    except OSError as error:
        raise FlawbenchError(one_line(error)) from error
    except Exception as error:
        if not is_out_of_memory(error):
            raise
        raise OutOfMemoryError(one_line(error)) from error
