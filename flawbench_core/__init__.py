"""What a method's author imports. docs/extending.md shows its use."""

from flawbench_core.config import BUDGETS, Config, require_at_most, require_positive
from flawbench_core.errors import FlawbenchError
from flawbench_core.method import (
    Loop,
    MemoryBank,
    Method,
    PublishedWeights,
    Resizing,
    Scores,
    Stage,
    Thresholds,
    TrainingImages,
)
from flawbench_core.nn.compiling import network_jit

__all__ = [
    "BUDGETS",
    "Config",
    "FlawbenchError",
    "Loop",
    "MemoryBank",
    "Method",
    "PublishedWeights",
    "Resizing",
    "Scores",
    "Stage",
    "Thresholds",
    "TrainingImages",
    "network_jit",
    "require_at_most",
    "require_positive",
]
