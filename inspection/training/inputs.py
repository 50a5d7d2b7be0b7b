"""One model's training: its inputs, and the name under which its checkpoints are filed.

The name covers this module's code and all that it imports, so it imports nothing that scores.
"""

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import numpy as np

from data_pipelines.io.images import ImageFile, MaskedImage
from data_pipelines.preprocessing import Preprocessing
from flawbench_core.method import Loop, TrainingImages
from inspection.runtime.fingerprints import fingerprint, toolchain_fingerprint
from inspection.training.loop import TrainingLoop


@dataclasses.dataclass(frozen=True)
class _ReadOnDemand(Sequence[np.ndarray]):
    """Reads each file when it is asked for, so that a method holds only what it needs."""

    files: Sequence[ImageFile]
    read: Callable[[ImageFile], np.ndarray]

    def __len__(self) -> int:
        return len(self.files)

    def __getitem__(self, index: Any) -> Any:
        return self.read(self.files[index])


@dataclasses.dataclass(frozen=True)
class Training:
    """`groups` and `weights` are as in `TrainingImages`. `weights_digest` names the weights."""

    fit: Callable[[Any, TrainingImages, jax.Array, Loop], Any]
    config: object
    good: Sequence[ImageFile]
    defective: Sequence[MaskedImage]
    preprocessing: Preprocessing
    seed: int
    groups: Sequence[int] = ()
    weights: Callable[[], Mapping[str, np.ndarray]] = dict
    weights_digest: str = ""

    @functools.cached_property
    def identity(self) -> str:
        """Leaves the config out: each stage names the settings that it depends on."""
        return fingerprint(
            toolchain_fingerprint(Training, TrainingLoop, self.fit),
            [image.digest for image in self.good],
            [(image.digest, mask.digest) for image, mask in self.defective],
            self.preprocessing,
            self.seed,
            self.groups,
            self.weights_digest,
        )

    @property
    def images(self) -> TrainingImages:
        def read_image(image: ImageFile) -> np.ndarray:
            return self.preprocessing(image.pixels())

        def read_marks(mask: ImageFile) -> np.ndarray:
            marks, ignored = mask.marks(), self.preprocessing.ignored
            marks = marks & ~ignored.mask(marks.shape) if ignored else marks
            return self.preprocessing.resize(marks.astype(np.float32)) > 0

        return TrainingImages(
            _ReadOnDemand(self.good, read_image),
            _ReadOnDemand([pair.image for pair in self.defective], read_image),
            _ReadOnDemand([pair.mask for pair in self.defective], read_marks),
        )

    def run(self, loop: Loop) -> Any:
        """The trained state."""
        images = self.images._replace(groups=self.groups, weights=self.weights())
        return self.fit(self.config, images, jax.random.key(self.seed), loop)
