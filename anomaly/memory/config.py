"""Settings of `memory`. The defaults are the `standard` budget, on every data set."""

import dataclasses
from typing import ClassVar, Literal

from flawbench_core import config
from flawbench_core.errors import FlawbenchError

_BANK_SIZES = range(1024, 2**20 + 1)


@dataclasses.dataclass(frozen=True)
class MemoryConfig:
    """A token is the feature vector of a square of 14x14 working pixels.

    Attributes:
        largest_reduction: Images shrink by no more than this, whatever `working_size` asks.
        bank_size: The most tokens that are stored.
        streamed_tokens: About how many tokens the stored ones are chosen from.
        rotations: Whether rotated views of the good images are stored too.
    """

    working_size: int = 448
    largest_reduction: float = 3.0
    bank_size: int = 16_384
    streamed_tokens: int = 65_536
    rotations: Literal["auto", "on", "off"] = "auto"

    # The squares that the tables of patches count. The verdict does not depend on them.
    patch_size: ClassVar[int] = 28
    stride: ClassVar[int] = 28

    def __post_init__(self) -> None:
        config.require_positive(self)
        config.require_at_most(self, "patch_size", "working_size")
        if self.largest_reduction < 1:
            raise FlawbenchError("largest_reduction must be at least 1")
        if self.bank_size not in _BANK_SIZES:
            raise FlawbenchError(f"bank_size must be from {_BANK_SIZES[0]} to {_BANK_SIZES[-1]}")
