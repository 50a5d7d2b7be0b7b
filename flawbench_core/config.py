"""A method's settings: what every config has, and checks whose messages name the setting."""

import math
from collections.abc import Collection

from flawbench_core.errors import FlawbenchError


def require_positive(config: object, *, may_be_zero: Collection[str] = ()) -> None:
    for name, value in vars(config).items():
        if isinstance(value, str) or (value == 0 and name in may_be_zero):
            continue
        if not 0 < value < math.inf:
            zero = " or 0" if name in may_be_zero else ""
            raise FlawbenchError(f"{name} must be a positive number{zero}, not {value}")


def require_at_most(config: object, name: str, limit_name: str) -> None:
    value, limit = getattr(config, name), getattr(config, limit_name)
    if value > limit:
        raise FlawbenchError(f"{name} ({value}) must not exceed {limit_name} ({limit})")
