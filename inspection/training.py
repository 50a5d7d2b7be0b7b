"""One model's training: its inputs, and the name under which its checkpoints are filed.

The name covers this module's code and all that it imports, so it imports nothing that scores.
"""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from data_pipelines.images import ImageFile, read_pixels
from data_pipelines.preprocessing import Preprocessing
from data_pipelines.stages import Loop
from inspection import training_loop
from inspection.fingerprints import fingerprint, toolchain_fingerprint


@dataclasses.dataclass(frozen=True)
class _PreparedImages(Sequence[np.ndarray]):
    """Reads each image when it is asked for, so that a method holds only what it needs."""

    files: Sequence[ImageFile]
    preprocessing: Preprocessing

    def __len__(self) -> int:
        return len(self.files)

    def __getitem__(self, index: Any) -> Any:
        return self.preprocessing(read_pixels(self.files[index].path))


@dataclasses.dataclass(frozen=True)
class Training:
    fit: Callable[[Any, Sequence[np.ndarray], jax.Array, Loop], Any]
    config: object
    images: Sequence[ImageFile]
    preprocessing: Preprocessing
    seed: int

    @property
    def identity(self) -> str:
        """Leaves the config out: each stage names the settings that it depends on."""
        return fingerprint(
            toolchain_fingerprint(__name__, training_loop.__name__, self.fit.__module__),
            [image.digest for image in self.images],
            self.preprocessing,
            self.seed,
        )

    def run(self, loop: Loop) -> Any:
        """The trained state."""
        images = _PreparedImages(self.images, self.preprocessing)
        return self.fit(self.config, images, jax.random.key(self.seed), loop)
