"""How a method describes its training to the shell's loop."""

import dataclasses
from collections.abc import Callable
from typing import Generic, Protocol, TypeVar

import jax

State = TypeVar("State")
Losses = dict[str, jax.Array]


@dataclasses.dataclass(frozen=True)
class Stage(Generic[State]):
    """One stage of training.

    Attributes:
        name: Shown on the progress bar.
        settings: Every setting that the result depends on, beyond those of earlier stages.
            Methods whose stages agree in these share the trained state.
        steps: How many times `step` is applied.
        start: Gives the state before the first step.
        step: Maps the state and the step's number to the next state and its losses. It draws
            its randomness from that number, so a resumed run repeats an unbroken one.
        workload: Stages that agree in this take about the same time for a step.
        blank: Where `start` is slow, quickly gives some state of the same shapes.
    """

    name: str
    settings: tuple[object, ...]
    steps: int
    start: Callable[[], State]
    step: Callable[[State, int], tuple[State, Losses]]
    workload: tuple[object, ...] = ()
    blank: Callable[[], State] | None = None


class Loop(Protocol):
    def __call__(self, stage: Stage[State]) -> State:
        """Runs a stage to its last step."""
