"""`repair` as a method, with its settings at each budget."""

from anomaly.repair.config import RepairConfig
from anomaly.repair.scoring import score
from anomaly.repair.training import fit
from data_pipelines.method import Method

REPAIR = Method(
    "Repair (ours)",
    {
        "quick": RepairConfig(crop_size=48, batch_size=8, steps=400),
        "standard": RepairConfig(),
        "full": RepairConfig(crop_size=128, batch_size=32, steps=40_000),
    },
    fit,
    score,
    # Even odds that a pixel is defective.
    fixed_threshold=0.0,
)
