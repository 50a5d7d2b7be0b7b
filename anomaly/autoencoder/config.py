"""Settings of the autoencoders. The defaults are the `standard` budget."""

import dataclasses
from typing import Literal

from anomaly.autoencoder.networks import REDUCTION, Architecture, Autoencoder
from anomaly.layers import require_tiling
from flawbench_core import config
from flawbench_core.errors import FlawbenchError

Loss = Literal["ssim", "mse"]
Augmentation = Literal["none", "flips"]
PatchScore = Literal["otsu", "maximum", "percentile"]

PAPER_CLUSTERS = 40


@dataclasses.dataclass(frozen=True)
class AutoencoderConfig:
    """An autoencoder trained to reconstruct good images: the paper's first stage.

    Attributes:
        rim: How many of a patch's outermost pixels its Otsu histogram leaves out. A network
            reconstructs them poorly, and SSIM's windows there lie partly outside the patch.
            Three is two of the window's standard deviations: the windows that remain still see
            a defect that is two pixels deep.
        smoothing: The standard deviation, in pixels, of a blur on the difference image.
        patch_score: What a patch scores: the fourth Otsu threshold of its difference image, as in
            the paper, or else that image's maximum or 99th percentile.
    """

    # Part of the method's name, so a user's settings leave it alone.
    architecture: Architecture = dataclasses.field(metadata={"fixed": True})
    latent_channels: int = 10
    working_size: int = 256
    patch_size: int = 128
    stride: int = 64
    rim: int = 3
    smoothing: float = 0.0
    patch_score: PatchScore = "otsu"
    loss: Loss = "ssim"
    augmentation: Augmentation = "none"
    crop_size: int = 64
    batch_size: int = 16
    steps: int = 1500
    learning_rate: float = 3e-3

    def __post_init__(self) -> None:
        config.require_positive(self, may_be_zero=("rim", "smoothing", "dec_scale"))
        require_tiling(self, multiple=REDUCTION)
        config.require_at_most(self, "smoothing", "patch_size")
        if 2 * self.rim >= self.patch_size:
            raise FlawbenchError(f"rim ({self.rim}) must be less than half of patch_size")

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
        target_interval: The target comes from a copy of the encoder and centres, which is
            renewed after this many steps.
    """

    dec_steps: int = 2500
    dec_learning_rate: float = 2e-3
    clusters: int = PAPER_CLUSTERS
    kmeans_vectors: int = 100_000
    ssim_weight: float = 80.0
    dec_scale: float = 5.0
    alpha: float = 1.0
    target_interval: int = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        config.require_at_most(self, "clusters", "kmeans_vectors")
