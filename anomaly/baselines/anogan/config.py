"""Settings of AnoGAN. The defaults are the published ones."""

import dataclasses

from anomaly.baselines.anogan.networks import Discriminator, Generator
from anomaly.baselines.config import BaselineConfig
from data_pipelines.errors import FlawbenchError

# The first power of two that holds SSIM's window.
_SMALLEST_PATCH = 16


@dataclasses.dataclass(frozen=True, kw_only=True)
class AnoganConfig(BaselineConfig):
    """The published steps are 50 epochs.

    Attributes:
        width: The channels of each network's finest layer. They double with each halving.
        search_steps: How many steps of Adam, at `search_rate`, look for a patch's latent vector.
    """

    working_size: int = 512
    patch_size: int = 128
    stride: int = 128
    latent_size: int = 64
    width: int = 64
    batch_size: int = 64
    steps: int = 7812
    learning_rate: float = 2e-4
    search_steps: int = 300
    search_rate: float = 0.02

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.patch_size < _SMALLEST_PATCH or self.patch_size.bit_count() > 1:
            raise FlawbenchError(
                f"patch_size must be a power of two from {_SMALLEST_PATCH}, not {self.patch_size}"
            )

    def generator(self, channels: int) -> Generator:
        return Generator(self.patch_size, channels, self.width)

    @property
    def discriminator(self) -> Discriminator:
        return Discriminator(self.width)
