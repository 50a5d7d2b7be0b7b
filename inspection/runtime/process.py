"""What every command and API call does around its work: set up, and report errors in one line."""

import contextlib
import ctypes
import io
import logging
import platform
import re
import sys
from collections.abc import Callable, Iterator

import cv2
import jax
import pooch
from absl import logging as absl_logging

from flawbench_core.errors import FlawbenchError
from inspection.runtime import distributed

# From glibc's malloc.h.
_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8

# XLA has no class for this error. On a CPU, a step that waited on the failed one says INTERNAL.
_XLA_MEMORY = re.compile(r"RESOURCE_EXHAUSTED|Out of memory|OUT_OF_MEMORY")
# JAX's fast path raises it as a ValueError, as TensorStore does a full disk with the same code.
_FAST_PATH_MEMORY = re.compile(r"RESOURCE_EXHAUSTED: (Out of memory|\w+ (to )?allocat)")
# As OpenCV and PyTorch put it.
_OTHER_MEMORY = re.compile(r"Insufficient memory|CUDA out of memory|can't allocate memory")


def _has_glibc() -> bool:
    # Elsewhere `libc_ver` searches Python's own executable, which Windows may refuse to open.
    return sys.platform == "linux" and platform.libc_ver()[0] == "glibc"


def _keep_freed_memory() -> None:
    """XLA frees its scratch memory after each step, and glibc would fault it all in again."""
    if _has_glibc():
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_ARENA_MAX, 1)
        mallopt(_M_MMAP_MAX, 0)
        mallopt(_M_TRIM_THRESHOLD, 2**30)


def return_freed_memory() -> None:
    """Gives back what `_keep_freed_memory` has kept so far."""
    if _has_glibc():
        ctypes.CDLL(None).malloc_trim(0)


def _report_unraisable(unraisable: "sys.UnraisableHookArgs") -> None:
    """Once one of Orbax's writes fails, it closes the loop that the others still report to."""
    if (unraisable.exc_type, str(unraisable.exc_value)) != (RuntimeError, "Event loop is closed"):
        sys.__unraisablehook__(unraisable)


def _quieten_libraries() -> None:
    """Their failures reach the user as our own errors."""
    cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
    pooch.get_logger().setLevel(logging.WARNING)
    absl_logging.set_verbosity(absl_logging.FATAL)
    # Orbax's other writes fail in tasks of their own.
    logging.getLogger("asyncio").setLevel(logging.CRITICAL)
    if sys.unraisablehook is sys.__unraisablehook__:
        sys.unraisablehook = _report_unraisable


def _is_device_out_of_memory(error: BaseException) -> bool:
    if isinstance(error, jax.errors.JaxRuntimeError):
        return bool(_XLA_MEMORY.search(str(error)))
    return isinstance(error, ValueError) and bool(_FAST_PATH_MEMORY.match(str(error)))


def is_out_of_memory(error: BaseException) -> bool:
    """On the host or on a device, in any library's way of saying so."""
    if isinstance(error, MemoryError) or _is_device_out_of_memory(error):
        return True
    return isinstance(error, cv2.error | RuntimeError) and bool(_OTHER_MEMORY.search(str(error)))


def one_line(error: BaseException) -> str:
    if _is_device_out_of_memory(error):
        return f"out of memory on the {jax.default_backend().upper()}"
    if is_out_of_memory(error) and not isinstance(error, FlawbenchError):
        return "out of memory"
    return " ".join(str(error).splitlines())


def run_command(command: Callable[[], object], *, resumes: bool = False) -> int:
    """Runs a command, and returns its exit status. One that `resumes` says so after Ctrl-C."""
    _keep_freed_memory()
    # A file's name may hold characters that the terminal's encoding lacks.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    _quieten_libraries()
    try:
        command()
        distributed.wait_for_all()
    except Exception as error:
        if not (isinstance(error, FlawbenchError | OSError) or is_out_of_memory(error)):
            raise
        print(f"error: {one_line(error)}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        advice = " Training resumes from here with the same command." if resumes else ""
        print(f"\nInterrupted.{advice}", file=sys.stderr)
        return 130
    return 0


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
