"""Settings of the bottleneck autoencoders. The defaults are the published ones."""

import dataclasses
from typing import Literal

from anomaly.baselines.bottleneck.network import REDUCTION, BottleneckAutoencoder
from anomaly.baselines.config import BaselineConfig
from data_pipelines.errors import FlawbenchError

Distance = Literal["ssim", "l2"]


@dataclasses.dataclass(frozen=True, kw_only=True)
class BottleneckConfig(BaselineConfig):
    """The published steps are 200 epochs.

    Attributes:
        distance: Both the training loss and the anomaly map. SSIM sees the image in grey.
        schedule: With `one_cycle`, `learning_rate` is the peak, as for our other networks.
    """

    distance: Distance = dataclasses.field(metadata={"fixed": True})
    working_size: int = 256
    patch_size: int = 128
    stride: int = 30
    latent_size: int = 100
    batch_size: int = 128
    steps: int = 15_625
    learning_rate: float = 2e-4
    schedule: Literal["constant", "one_cycle"] = "constant"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.patch_size % REDUCTION:
            raise FlawbenchError(
                f"patch_size must be a multiple of {REDUCTION}, not {self.patch_size}"
            )

    @property
    def network(self) -> BottleneckAutoencoder:
        return BottleneckAutoencoder(self.latent_size)
