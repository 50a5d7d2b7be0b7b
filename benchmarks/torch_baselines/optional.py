"""The way to the PyTorch twins, which are imported only when they are used."""

import importlib.metadata
import importlib.util

from flawbench_core.errors import FlawbenchError
from flawbench_core.method import Method
from inspection.registry import METHODS

MISSING = "PyTorch is not installed; install flawbench with its extra `torch`"


def version() -> str:
    """Empty without PyTorch."""
    return importlib.metadata.version("torch") if importlib.util.find_spec("torch") else ""


def twin_method(name: str) -> Method:
    """The twin of a built-in method, as a method that a table can run."""
    if not version():
        raise FlawbenchError(MISSING)
    from benchmarks.torch_baselines.twins import as_method

    return as_method(name, METHODS[name])


def prepare_for_timing(method: str = "") -> None:
    """Sets PyTorch up for the speed benchmark, if it is installed."""
    if version():
        from benchmarks.torch_baselines.measuring import prepare

        prepare(method)
