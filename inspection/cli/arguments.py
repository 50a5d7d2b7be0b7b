"""What all command lines share."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from absl import flags

from data_pipelines.io.sources import user_path
from flawbench_core.errors import FlawbenchError
from inspection import registry
from inspection.extending import plugins

# By name: absl's function that defines the flag, and its explanation.
Flags = Mapping[str, tuple[Callable[..., object], str]]
ANY_METHOD = f"{', '.join(registry.METHODS)}, an installed method's name, or module:NAME"

CLUSTER_FLAGS: Flags = {
    "coordinator": (
        flags.DEFINE_string,
        "To run as several processes: HOST:PORT, on which the first of them listens.",
    ),
    "processes": (flags.DEFINE_integer, "How many there are. Default: as SLURM says."),
    "process_id": (flags.DEFINE_integer, "This one's number, from 0. Default: as SLURM says."),
}


def parse_flags(defined: Flags, arguments: Sequence[str]) -> tuple[flags.FlagValues, list[str]]:
    """The values of those flags and of --help, None where not given; and the other arguments."""
    # Private flag values, so that other commands may use the same names.
    values = flags.FlagValues()
    for name, (define, explanation) in defined.items():
        define(name, None, explanation, flag_values=values)
    flags.DEFINE_boolean("help", None, "Print this help.", flag_values=values, short_name="h")
    try:
        _, *others = values(["", *arguments])
    except flags.Error as error:
        raise FlawbenchError(f"{error} (see --help)") from None
    for name in values:
        # An unset shell variable must not quietly select the default.
        value = values[name].value
        if isinstance(value, str | list) and not any(value):
            raise FlawbenchError(f"--{name} is empty")
    return values, others


def parse_only_flags(defined: Flags, arguments: Sequence[str]) -> flags.FlagValues:
    values, others = parse_flags(defined, arguments)
    if others:
        raise FlawbenchError(f"did not expect '{others[0]}' (see --help)")
    return values


def describe_flags(values: flags.FlagValues) -> str:
    return str(values.module_help(__name__).strip().partition("\n")[2])


def names_in(texts: Sequence[str] | None) -> tuple[str, ...]:
    """Those of a list flag, each once. All but `module:NAME` are put in lower case."""
    return tuple(dict.fromkeys(plugins.normalise(text) for text in texts or () if text))


def methods_in(texts: Sequence[str] | None) -> tuple[str, ...]:
    """The names in `--methods`, once it is clear that each is a method."""
    return tuple(registry.resolve(name)[0] for name in names_in(texts))


def optional_path(text: str | None) -> Path | None:
    return user_path(text) if text else None
