"""`repair` as a method, with its settings at each budget."""

from anomaly.repair.model import RepairConfig
from anomaly.repair.scoring import score
from anomaly.repair.training import fit
from flawbench_core.method import Method, Thresholds

REPAIR = Method(
    "Repair (ours)",
    {
        "quick": RepairConfig(crop_size=48, steps=300),
        "standard": RepairConfig(),
        "full": RepairConfig(crop_size=128, batch_size=32, steps=40_000),
    },
    fit,
    score,
    # A defect starts at even odds, and fades into the good surface at about one chance in eight.
    fixed_thresholds=Thresholds(image=0.0, pixel=-2.0),
)
