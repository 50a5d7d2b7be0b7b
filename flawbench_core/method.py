"""What a method and the suite hand to each other: images, stages of training, and scores.

Images are HWC float32 in [0, 1], with one channel (grey) or three (RGB).
"""

import dataclasses
import math
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from flawbench_core.config import Config

State = TypeVar("State")
Losses = dict[str, jax.Array]


class TrainingImages(NamedTuple):
    """What a method learns from.

    Only a supervised method gets defective images. Each has a boolean mask that is not empty.
    """

    good: Sequence[np.ndarray]
    defective: Sequence[np.ndarray] = ()
    masks: Sequence[np.ndarray] = ()
    groups: Sequence[int] = ()
    """For a method with a `MemoryBank`: the number of the physical part in each good image."""
    weights: Mapping[str, np.ndarray] = {}
    """For a pretrained method: its published tensors, by name."""


class Usage(NamedTuple):
    """How much data a model that trains on a fixed pool of windows has seen."""

    defective_windows: int
    good_windows: int
    training_pixels: int
    """Of all those windows, in every band that the network sees."""
    source_pixels: int
    """Of the images that the windows were drawn from."""


@dataclasses.dataclass(frozen=True)
class Stage(Generic[State]):
    """One stage of training.

    Attributes:
        name: Shown on the progress bar.
        settings: Every setting that the result depends on, beyond those of earlier stages.
            Methods whose stages agree in these share the trained state.
        steps: How many times `step` is applied.
        start: Gives the state before the first step.
        step: Maps the state, the step's number and any batch to the next state and its losses.
            It draws its randomness from that number, so a resumed run repeats an unbroken one.
        workload: Stages that agree in this take about the same time for a step.
        blank: Where `start` is slow, quickly gives some state of the same shapes.
        batch: Maps the state and the step's number to the step's examples, along the first axis.
            The loop shares them out among the devices. A stage without it runs on one.
    """

    name: str
    settings: tuple[object, ...]
    steps: int
    start: Callable[[], State]
    step: Callable[..., tuple[State, Losses]]
    workload: tuple[object, ...] = ()
    blank: Callable[[], State] | None = None
    batch: Callable[[State, int], jax.Array] | None = None

    def advance(self, state: State, step: int) -> tuple[State, Losses]:
        """One step on one device."""
        return self.step(state, step, *([self.batch(state, step)] if self.batch else []))


class Loop(Protocol):
    def __call__(self, stage: Stage[State]) -> State:
        """Runs a stage to its last step."""


class Reconstruction(NamedTuple):
    image: jax.Array
    difference: jax.Array
    """(height, width): 1 - SSIM, clipped to [0, 1]."""


class Segments(NamedTuple):
    """Each patch's own split of the anomaly map, for a method that outlines defects that way.

    `core` and `extent` are (height, width). They hold the highest score among the patches that
    put the pixel in their top class, or top two classes, and -inf where none does.
    """

    core: jax.Array
    extent: jax.Array
    thresholds: jax.Array
    """(rows, columns, count): where each patch splits the map."""


class Windows(NamedTuple):
    """What a method that judges whole windows, and sees no finer, finds."""

    log_odds: jax.Array
    """(rows, columns): of a defect in each window, before any rule that counts them."""
    coverage: jax.Array
    """(height, width): the highest score among the windows that hold each pixel."""


class Scores(NamedTuple):
    """What a method finds in one image, at the working resolution. Higher is more anomalous."""

    image: jax.Array
    """A scalar: the score of the worst patch, or of the worst tile."""
    patches: jax.Array
    """(rows, columns)"""
    anomaly_map: jax.Array
    """(height, width)"""
    reconstruction: Reconstruction | None = None
    segments: Segments | None = None
    windows: Windows | None = None
    support: jax.Array | None = None
    """(height, width): what each place would score, where a score is a mean over several."""

    @staticmethod
    @jax.jit
    def of_patches(patches: jax.Array, anomaly_map: jax.Array) -> "Scores":
        """Scores an image as its worst patch, or as NaN if any patch has no finite score."""
        # XLA's maximum over an array is not guaranteed to pass NaN on.
        worst = jnp.where(jnp.isfinite(patches).all(), patches.max(), jnp.nan)
        return Scores(worst, patches, anomaly_map)


class Thresholds(NamedTuple):
    image: float
    """An image, or a patch, is defective when its score is above this."""
    pixel: float
    """The level that the anomaly map rarely passes on a good surface. Regions stay above it."""


class Clusters(NamedTuple):
    vectors: jax.Array
    """(n, channels)"""
    soft_assignments: jax.Array
    """(n, clusters): each vector's assignment, which sums to 1."""


class PublishedWeights(NamedTuple):
    """The file model.safetensors of a repository on the Hugging Face hub."""

    repository: str
    sha256: str
    revision: str = "main"
    """Give a commit's hash, so that the file can still be fetched after its owner replaces it."""


class Resizing(NamedTuple):
    """Limits on how images shrink towards the config's `working_size`."""

    largest_reduction: float = math.inf
    """No image shrinks by more than this factor."""
    height: int = 0
    """If not 0, every image is stretched to this many rows."""


@dataclasses.dataclass(frozen=True)
class MemoryBank:
    """For a method that stores features of the good images, and can score without some of them.

    It is calibrated by leave-one-out, so it needs no images to be held out. A group is the number
    in `TrainingImages.groups`, which all photographs of one physical part share.

    Attributes:
        capacity: Maps (config, an image's height and width) to how many images it takes.
        score_without: Maps (config, state, image, group) to scores that use nothing of that group.
        forget: Maps (state, groups) to a state that scores without them. With it, `flawbench fit`
            tries cheaply whether similar defects among the good images hide each other.
    """

    capacity: Callable[[Any, tuple[int, ...]], int]
    score_without: Callable[..., Scores]
    forget: Callable[[Any, Collection[int]], Any] | None = None


@dataclasses.dataclass(frozen=True)
class Method:
    """A way to learn from images and to score new ones. Only the first four fields are needed.

    Attributes:
        title: Its name in tables.
        budgets: A config for each of `BUDGETS`.
        fit: Maps (config, `TrainingImages`, key, `Loop`) to a state: a pytree of arrays.
        score: Maps (config, state, image) to `Scores`.
        restore: A saved state comes back as nested dictionaries of arrays. This rebuilds one that
            holds lists, tuples or other classes.
        weights: Pretrained weights, which `fit` then finds in `TrainingImages.weights`.
        supervised: Whether it needs defective images and their masks.
        memory_bank: Makes calibration leave-one-out. Without it, a fifth of the parts is held out.
        fixed_thresholds: For a method whose scores have the same meaning on every surface.
        outlier_ratio: If not 0, a good image looks defective only above this many times the
            usual score.
        resizing: Maps the config to its `Resizing`.
        stretches: Whether `score` stretches every image to one shape.
        pads_to: Maps the state to a number of pixels. Images then come mirrored out to a multiple
            of it, with their true (height, width) as the keyword `shape`, so that sizes which
            differ by a few pixels share their compiled code.
        summary: Maps the state to a sentence for the user on what fitting decided.
        clusters: Maps (config, state, image) to the `Clusters` of one patch, for a figure.
        usage: Maps the state to its `Usage`, for the tables that count training data.
    """

    title: str
    budgets: Mapping[str, Config]
    fit: Callable[[Any, TrainingImages, jax.Array, Loop], Any]
    score: Callable[..., Scores]
    restore: Callable[[Any], Any] = lambda saved: saved
    weights: PublishedWeights | None = None
    supervised: bool = False
    memory_bank: MemoryBank | None = None
    fixed_thresholds: Thresholds | None = None
    outlier_ratio: float = 0.0
    resizing: Callable[[Any], Resizing] = lambda config: Resizing()
    stretches: bool = False
    pads_to: Callable[[Any], int] | None = None
    summary: Callable[[Any], str] | None = None
    clusters: Callable[[Any, Any, jax.Array], Clusters] | None = None
    usage: Callable[[Any], Usage] | None = None
