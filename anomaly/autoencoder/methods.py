"""The paper's four models as methods, with their settings at each budget."""

from anomaly.autoencoder.config import AutoencoderConfig, ClusteredConfig
from anomaly.autoencoder.networks import Architecture
from anomaly.autoencoder.scoring import clusters, score
from anomaly.autoencoder.training import AutoencoderState, fit
from flawbench_core.config import with_settings
from flawbench_core.method import Method

_BUDGETS: dict[str, dict[str, int]] = {
    "quick": {
        "crop_size": 48,
        "batch_size": 8,
        "steps": 200,
        "dec_steps": 80,
        "kmeans_vectors": 20_000,
    },
    "standard": {},
    "full": {"crop_size": 128, "batch_size": 32, "steps": 20_000, "dec_steps": 20_000},
}


def autoencoder(title: str, architecture: Architecture, *, clustered: bool) -> Method:
    """With `clustered`, training has a second stage with DEC."""
    config = ClusteredConfig(architecture) if clustered else AutoencoderConfig(architecture)
    budgets = {budget: with_settings(config, settings) for budget, settings in _BUDGETS.items()}
    return Method(
        title,
        budgets,
        fit,
        score,
        restore=lambda saved: AutoencoderState(**saved),
        clusters=clusters if clustered else None,
    )
