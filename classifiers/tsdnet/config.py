"""Settings of TSDNet. The defaults are the paper's wavelet model at the `standard` budget."""

import dataclasses

from classifiers.judgment import Rule
from classifiers.random_windows import SYMMETRIES
from classifiers.tsdnet.network import REDUCTION, Bands, Head, PatchCnn
from data_pipelines.transforms.wavelets import require_wavelet
from flawbench_core import config
from flawbench_core.errors import FlawbenchError


@dataclasses.dataclass(frozen=True)
class TsdnetConfig:
    """docs/tsdnet.md explains the settings.

    `window` and `window_stride` are in the pixels that the network sees, as in the paper.
    `patch_size` and `stride` are the same lengths in the image, which a wavelet halves.
    """

    bands: Bands = "low"
    wavelet: str = "haar"
    width: int = 16
    head: Head = "map"
    working_size: int = 512
    working_height: int = 0
    window: int = 64
    window_stride: int = 32
    rule: Rule = "count"
    defective_images: int = 0
    defect_windows: int = 8
    symmetries: int = 8
    orientations: int = 3
    good_ratio: float = 2.0
    mining_rounds: int = 0
    batch_size: int = 32
    steps: int = 1500
    learning_rate: float = 3e-3

    def __post_init__(self) -> None:
        optional = ("working_height", "defective_images", "mining_rounds")
        config.require_positive(self, may_be_zero=optional)
        config.require_at_most(self, "window_stride", "window")
        if self.patch_size > self.working_size:
            raise FlawbenchError(
                f"working_size ({self.working_size}) is below a window's {self.patch_size} pixels"
            )
        require_wavelet(self.wavelet)
        if self.window % REDUCTION:
            raise FlawbenchError(f"window must be a multiple of {REDUCTION}, not {self.window}")
        if self.symmetries not in SYMMETRIES:
            raise FlawbenchError(f"symmetries must be 1, 2, 4 or 8, not {self.symmetries}")
        if self.batch_size % 4:
            raise FlawbenchError(f"batch_size must be a multiple of 4, not {self.batch_size}")
        if self.mining_rounds >= self.steps:
            raise FlawbenchError(f"steps ({self.steps}) must exceed mining_rounds")

    @property
    def patch_size(self) -> int:
        return self.window * (1 if self.bands == "none" else 2)

    @property
    def stride(self) -> int:
        return self.window_stride * self.patch_size // self.window

    @property
    def network(self) -> PatchCnn:
        return PatchCnn(self.bands, self.wavelet, self.width, self.head)
