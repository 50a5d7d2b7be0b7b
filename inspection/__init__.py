"""The Python API: `fit`, `load`, and the model that they give."""

from flawbench_core.errors import FlawbenchError
from inspection.api.fitting.steps import fit
from inspection.api.model import Model, load
from inspection.api.results import Defect, Result
from inspection.extending.checks import check_method

__all__ = ["Defect", "FlawbenchError", "Model", "Result", "check_method", "fit", "load"]
