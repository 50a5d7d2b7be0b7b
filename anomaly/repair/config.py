"""Settings of `repair`. The defaults are the `standard` budget, on every data set."""

import dataclasses

from anomaly.layers import require_tiling
from anomaly.repair.networks import REDUCTION, Repairer
from flawbench_core import config


@dataclasses.dataclass(frozen=True)
class RepairConfig:
    """The settings mean what they do for the paper's autoencoders.

    Attributes:
        smoothing: The standard deviation, in pixels, of a blur on the chance of a defect.
    """

    latent_channels: int = 8
    working_size: int = 320
    patch_size: int = 128
    stride: int = 96
    smoothing: float = 2.5
    crop_size: int = 64
    batch_size: int = 8
    steps: int = 6000
    learning_rate: float = 4e-3

    def __post_init__(self) -> None:
        config.require_positive(self, may_be_zero=("smoothing",))
        require_tiling(self, multiple=REDUCTION)
        config.require_at_most(self, "smoothing", "patch_size")

    def network(self, channels: int) -> Repairer:
        return Repairer(channels, self.latent_channels)
