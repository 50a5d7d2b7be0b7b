"""What a method and the suite hand to each other: images, stages of training, and scores.

Images are HWC float32 in [0, 1], with one channel (grey) or three (RGB).
"""

import dataclasses
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, ClassVar, Generic, NamedTuple, Protocol, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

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
    """For a method that stores features: the number of the part that each good image shows."""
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


class Config(Protocol):
    """A frozen dataclass of a method's settings. The shell reads these three."""

    __dataclass_fields__: ClassVar[dict[str, dataclasses.Field[Any]]]

    @property
    def working_size(self) -> int:
        """Images are shrunk until the training images' shorter side is at most this."""

    @property
    def patch_size(self) -> int:
        """The side of a scored patch, and so the shortest side that an image may shrink to."""

    @property
    def stride(self) -> int:
        """The distance between scored patches."""


def with_settings(config: Config, settings: Mapping[str, object]) -> Config:
    """A copy of a config with those of the settings that it has."""
    names = {field.name for field in dataclasses.fields(config)}
    return dataclasses.replace(config, **{name: settings[name] for name in names & set(settings)})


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


@dataclasses.dataclass(frozen=True)
class Method:
    """A way to learn and to score, with the settings that it starts from at each budget."""

    title: str
    budgets: dict[str, Config]
    fit: Callable[[Any, TrainingImages, jax.Array, Loop], Any]
    """(config, images, key, loop) to state."""
    score: Callable[..., Scores]
    """(config, state, image) to scores."""
    restore: Callable[[dict[str, Any]], Any] = dict
    """Rebuilds a state that is not made of plain dictionaries, from one that is."""
    weights: PublishedWeights | None = None
    capacity: Callable[[Any, tuple[int, ...]], int] | None = None
    """For a method that only stores features: (config, an image's shape) to how many it takes.

    Its `score` takes a part's number too, and then uses nothing of that part.
    """
    forget: Callable[[Any, Collection[int]], Any] | None = None
    """For such a method: (state, parts' numbers) to a state that scores without those parts."""
    outlier_ratio: float = 0.0
    """If not 0: a good image looks defective only above this many times the usual score."""
    pads_to: Callable[[Any], int] | None = None
    """Of a state, for a method that mirrors an image out to a multiple of some pixels anyway.

    The shell then does so before `score`, and passes the true (height, width) as `shape`. So
    sizes that differ by a few pixels share their compiled code.
    """
    stretches: bool = False
    """Whether it stretches every image to one shape."""
    account: Callable[[Any], str] | None = None
    """Of a state: what fitting decided, for the user."""
    supervised: bool = False
    """Whether it needs defective images and their masks."""
    fixed_thresholds: Thresholds | None = None
    """For a method whose scores have the same meaning on every surface."""
    clusters: Callable[[Any, Any, jax.Array], Clusters] | None = None
    """(config, state, image) to the latent vectors of one patch, if the method clusters them."""
    usage: Callable[[Any], Usage] | None = None
    """Of a state, if the method counts what it trains on."""
