"""`memory` as a method, with its settings at each budget."""

from typing import Any

from anomaly import bank
from anomaly.memory.config import MemoryConfig
from anomaly.memory.scoring import score
from anomaly.memory.training import capacity, fit
from flawbench_core.method import MemoryBank, Method, PublishedWeights, Resizing


def _summary(state: dict[str, Any]) -> str:
    turned = state["turned"]
    return f"It also stores {turned} turned views, for parts at any angle." if turned else ""


MEMORY = Method(
    "Memory (DINOv2)",
    {
        "quick": MemoryConfig(working_size=224, bank_size=4096, streamed_tokens=6144),
        "standard": MemoryConfig(),
        "full": MemoryConfig(bank_size=65_536, streamed_tokens=262_144),
    },
    fit,
    score,
    weights=PublishedWeights(
        "facebook/dinov2-small",
        "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1",
        revision="ed25f3a31f01632728cabb09d1542f84ab7b0056",
    ),
    memory_bank=MemoryBank(capacity, score, bank.forget),
    resizing=lambda config: Resizing(largest_reduction=config.largest_reduction),
    # On a very even surface, a good image can lie many deviations out and still score low.
    outlier_ratio=1.6,
    pads_to=lambda state: int(state["pitch"]),
    summary=_summary,
)
