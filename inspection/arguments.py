"""What all command lines share."""

import os
from collections.abc import Sequence
from pathlib import Path

from absl import flags

from data_pipelines.errors import FlawbenchError


def parse_flags(values: flags.FlagValues, arguments: Sequence[str]) -> list[str]:
    """Fills in the flags' values, and gives the other arguments."""
    try:
        _, *others = values(["", *arguments])
    except flags.Error as error:
        raise FlawbenchError(f"{error} (see --help)") from None
    for name in values:
        # An unset shell variable must not quietly select the default.
        value = values[name].value
        if isinstance(value, str | list) and not any(value):
            raise FlawbenchError(f"--{name} is empty")
    return others


def describe_flags(values: flags.FlagValues, module: str) -> str:
    return str(values.module_help(module).strip().partition("\n")[2])


def optional_path(text: str | None) -> Path | None:
    return Path(os.path.expanduser(text)) if text else None
