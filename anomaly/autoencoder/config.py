"""Settings of the autoencoders. The defaults are the `standard` budget."""

import dataclasses
import math
from typing import Literal

from anomaly.autoencoder.networks import REDUCTION, Architecture, Autoencoder
from anomaly.ssim import WINDOW_SIZE
from data_pipelines.errors import FlawbenchError

Loss = Literal["ssim", "mse"]

PAPER_CLUSTERS = 40


@dataclasses.dataclass(frozen=True)
class AutoencoderConfig:
    """An autoencoder trained to reconstruct good images: the paper's first stage."""

    # Part of the method's name, so a user's settings leave it alone.
    architecture: Architecture = dataclasses.field(metadata={"fixed": True})
    latent_channels: int = 10
    working_size: int = 256
    patch_size: int = 128
    stride: int = 64
    loss: Loss = "ssim"
    crop_size: int = 64
    batch_size: int = 16
    steps: int = 1500
    learning_rate: float = 3e-3

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if not isinstance(value, str) and not 0 < value < math.inf:
                raise FlawbenchError(f"{name} must be a positive number, not {value}")
        for name in ("patch_size", "crop_size"):
            if (value := getattr(self, name)) % REDUCTION or value < WINDOW_SIZE:
                raise FlawbenchError(
                    f"{name} must be a multiple of {REDUCTION} above {WINDOW_SIZE}, not {value}"
                )
        self._require_at_most("stride", "patch_size")
        self._require_at_most("crop_size", "patch_size")
        self._require_at_most("patch_size", "working_size")

    def _require_at_most(self, name: str, limit_name: str) -> None:
        value, limit = getattr(self, name), getattr(self, limit_name)
        if value > limit:
            raise FlawbenchError(f"{name} ({value}) must not exceed {limit_name} ({limit})")

    def network(self, channels: int) -> Autoencoder:
        return Autoencoder(self.architecture, channels, self.latent_channels)


@dataclasses.dataclass(frozen=True)
class ClusteredConfig(AutoencoderConfig):
    """An autoencoder that then trains on with deep embedded clustering: the second stage.

    Attributes:
        ssim_weight: The paper's ratio of reconstruction loss to clustering loss.
        dec_scale: The clustering loss is the mean over latent vectors times this. The paper
            writes a sum without saying over how many; 256 would be a sum over one patch.
        alpha: The degrees of freedom of the Student-t assignments.
    """

    dec_steps: int = 2500
    dec_learning_rate: float = 2e-3
    clusters: int = PAPER_CLUSTERS
    kmeans_vectors: int = 100_000
    ssim_weight: float = 80.0
    dec_scale: float = 5.0
    alpha: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require_at_most("clusters", "kmeans_vectors")
