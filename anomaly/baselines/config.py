"""The settings that the four baselines share."""

import dataclasses

from flawbench_core import config
from flawbench_core.errors import FlawbenchError


@dataclasses.dataclass(frozen=True, kw_only=True)
class BaselineConfig:
    """A method that is trained on rotated patches, and judged by MVTec's minimum-area rule.

    Attributes:
        patches: How many different training patches there are.
        rotation: Each is rotated by up to this many degrees, either way.
        minimum_area: The fraction of an image that a region must cover under the `paper` protocol.
    """

    working_size: int
    patch_size: int
    stride: int
    patches: int = 10_000
    rotation: float = 180.0
    minimum_area: float = dataclasses.field(default=0.001, metadata={"tables_only": True})

    def __post_init__(self) -> None:
        config.require_positive(self, may_be_zero=("rotation",))
        config.require_at_most(self, "stride", "patch_size")
        config.require_at_most(self, "patch_size", "working_size")
        if self.minimum_area > 1:
            raise FlawbenchError(f"minimum_area is a share of the image, not {self.minimum_area}")
