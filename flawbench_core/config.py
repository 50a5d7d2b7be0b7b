"""A method's settings: what every config has, and checks whose messages name the setting."""

import dataclasses
import math
from collections.abc import Collection, Mapping
from typing import Any, ClassVar, Protocol

from flawbench_core.errors import FlawbenchError

BUDGETS = ("quick", "standard", "full")


class Config(Protocol):
    """A frozen dataclass of a method's settings. The suite reads these three."""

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


def settings_of(config: Config) -> dict[str, object]:
    """By name, without the fields that the config derives itself."""
    return {x.name: getattr(config, x.name) for x in dataclasses.fields(config) if x.init}


def with_settings(config: Config, settings: Mapping[str, object]) -> Config:
    """A copy of a config with those of the settings that it has."""
    names = {field.name for field in dataclasses.fields(config)}
    return dataclasses.replace(config, **{name: settings[name] for name in names & set(settings)})


def require_positive(config: object, *, may_be_zero: Collection[str] = ()) -> None:
    """Checks every setting that is a number."""
    for name, value in vars(config).items():
        is_number = isinstance(value, int | float) and not isinstance(value, bool)
        if not is_number or (value == 0 and name in may_be_zero):
            continue
        if not 0 < value < math.inf:
            zero = " or 0" if name in may_be_zero else ""
            raise FlawbenchError(f"{name} must be a positive number{zero}, not {value}")


def require_sizes(config: object) -> None:
    """Checks the three settings that every config has."""
    for name in ("working_size", "patch_size", "stride"):
        if not (isinstance(value := getattr(config, name, None), int) and value > 0):
            raise FlawbenchError(f"{name} must be a positive whole number, not {value}")
    require_at_most(config, "stride", "patch_size")


def require_at_most(config: object, name: str, limit_name: str) -> None:
    value, limit = getattr(config, name), getattr(config, limit_name)
    if value > limit:
        raise FlawbenchError(f"{name} ({value}) must not exceed {limit_name} ({limit})")
