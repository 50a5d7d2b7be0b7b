import platform
import re
import subprocess
import sys

import cv2
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from flawbench_core.errors import FlawbenchError
from inspection.runtime.process import return_freed_memory, run_command, system_errors_as_ours

# More than a process can address, so that asking for it fails at once on any machine.
TOO_MANY = 2**58


def raising(error):
    def command():
        raise error

    return command


def in_a_later_step():
    first = jax.jit(lambda x: jnp.sort(jnp.broadcast_to(x, (TOO_MANY // 2**10, 2**8)), 0)[5, 5])
    np.asarray(first(jnp.arange(2**8)) + 1)


RUNNING_OUT = {
    "jax": lambda: jnp.zeros(TOO_MANY, "B").block_until_ready(),
    "jax in a later step": in_a_later_step,
    "jax's fast path": raising(ValueError("RESOURCE_EXHAUSTED: Out of memory allocating 8 bytes.")),
    "numpy": lambda: np.ones(TOO_MANY, "B"),
    "opencv": lambda: cv2.resize(np.zeros((2, 2), "B"), (2**29, 2**29)),
}


@pytest.mark.parametrize("work", RUNNING_OUT.values(), ids=RUNNING_OUT)
def test_running_out_of_memory_is_one_line_and_an_error_of_ours(work, capsys):
    assert run_command(work) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("error: out of memory")
    with pytest.raises(FlawbenchError) as caught, system_errors_as_ours():
        work()
    assert isinstance(caught.value, MemoryError)
    assert run_command(raising(caught.value)) == 1
    assert capsys.readouterr().err.splitlines() == [line]


@pytest.mark.parametrize(
    "error",
    [
        jax.errors.JaxRuntimeError("INVALID_ARGUMENT: No such compile option"),
        ValueError("RESOURCE_EXHAUSTED: Error writing memory/allocation: No space left on device"),
        KeyError("Out of memory"),
    ],
)
def test_another_fault_keeps_its_traceback(error):
    with pytest.raises(type(error)):
        run_command(raising(error))
    with pytest.raises(type(error)), system_errors_as_ours():
        raise error


def test_ctrl_c_speaks_of_resuming_only_in_a_command_that_resumes(capsys):
    assert run_command(raising(KeyboardInterrupt())) == 130
    assert capsys.readouterr().err.strip() == "Interrupted."
    assert run_command(raising(KeyboardInterrupt()), resumes=True) == 130
    assert "Training resumes" in capsys.readouterr().err


def test_glibc_is_not_looked_for_on_windows(monkeypatch):
    monkeypatch.setattr(sys, "platform", "win32")
    monkeypatch.setattr(platform, "libc_ver", raising(OSError("Invalid argument")))
    assert run_command(return_freed_memory) == 0


MANY_FAILED_WRITES = """
import contextlib, pathlib, resource, sys, time
import numpy as np
from inspection.training import array_store
from inspection.runtime.process import run_command

def write():
    resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))
    arrays = {str(n): np.random.default_rng(n).random(3000 * (1 + n * n)) for n in range(10)}
    for number in range(20):
        with contextlib.suppress(OSError):
            array_store.write(arrays, pathlib.Path(str(number)).absolute())
    array_store.write(arrays, pathlib.Path("last").absolute())

sys.exit(run_command(write))
"""


@pytest.mark.slow
def test_writes_that_end_after_a_failed_one_print_nothing():
    done = subprocess.run([sys.executable, "-c", MANY_FAILED_WRITES], capture_output=True)
    assert re.fullmatch(rb"error: .*File too large.*\n", done.stderr)
