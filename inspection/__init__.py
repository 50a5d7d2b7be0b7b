"""The shell around the methods, and the Python API: `fit`, `load`, and the model that they give."""

from data_pipelines.errors import FlawbenchError
from inspection.own_parts.fitting import fit
from inspection.own_parts.model import Model, load
from inspection.own_parts.results import Defect, Result

__all__ = ["Defect", "FlawbenchError", "Model", "Result", "fit", "load"]
