"""What a method and the shell hand to each other.

Images are HWC float32 in [0, 1], with one channel (grey) or three (RGB).
"""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, Generic, NamedTuple, Protocol, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

State = TypeVar("State")
Losses = dict[str, jax.Array]


class Config(Protocol):
    """A frozen dataclass of a method's settings. The shell reads these two."""

    __dataclass_fields__: ClassVar[dict[str, dataclasses.Field[Any]]]

    @property
    def working_size(self) -> int:
        """Images are shrunk until the training images' shorter side is at most this."""

    @property
    def patch_size(self) -> int:
        """The shortest side, after shrinking, that the method can work on."""


def with_settings(config: Config, settings: Mapping[str, object]) -> Config:
    """A copy of a config with those of the settings that it has."""
    names = {field.name for field in dataclasses.fields(config)}
    return dataclasses.replace(config, **{name: settings[name] for name in names & set(settings)})


@dataclasses.dataclass(frozen=True)
class Stage(Generic[State]):
    """One stage of training, for the shell's loop to run.

    Attributes:
        name: Shown on the progress bar.
        settings: Every setting that the result depends on, beyond those of earlier stages.
            Methods whose stages agree in these share the trained state.
        steps: How many times `step` is applied.
        start: Gives the state before the first step.
        step: Maps the state and the step's number to the next state and its losses. It draws
            its randomness from that number, so a resumed run repeats an unbroken one.
    """

    name: str
    settings: tuple[object, ...]
    steps: int
    start: Callable[[], State]
    step: Callable[[State, int], tuple[State, Losses]]


class Loop(Protocol):
    def __call__(self, stage: Stage[State]) -> State:
        """Runs a stage to its last step."""


class Scores(NamedTuple):
    """What a method finds in one image. Higher is more anomalous."""

    image: jax.Array
    """A scalar: the score of the worst patch."""
    patches: jax.Array
    """(rows, columns)"""
    anomaly_map: jax.Array
    """(height, width), at the working resolution."""

    @staticmethod
    @jax.jit
    def of_patches(patches: jax.Array, anomaly_map: jax.Array) -> "Scores":
        """Scores an image as its worst patch, or as NaN if any patch has no finite score."""
        # XLA's maximum over an array is not guaranteed to pass NaN on.
        worst = jnp.where(jnp.isfinite(patches).all(), patches.max(), jnp.nan)
        return Scores(worst, patches, anomaly_map)


@dataclasses.dataclass(frozen=True)
class Method:
    """A way to learn and to score, with the settings that it starts from at each budget."""

    title: str
    budgets: dict[str, Config]
    fit: Callable[[Any, Sequence[np.ndarray], jax.Array, Loop], Any]
    """(config, good images, key, loop) to state."""
    score: Callable[[Any, Any, jax.Array], Scores]
    """(config, state, image) to scores."""
    pretrained: bool = False
