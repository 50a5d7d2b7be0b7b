"""The subcommands of `flawbench`, and their flags."""

import importlib.metadata
from collections.abc import Sequence
from typing import NamedTuple

from absl import flags

from flawbench_core.config import BUDGETS
from flawbench_core.errors import FlawbenchError
from inspection.cli.arguments import ANY_METHOD, CLUSTER_FLAGS, Flags, describe_flags, parse_flags
from inspection.registry import DEFAULT_METHOD
from inspection.settings import require_known

_IMAGES = "A folder, a file or a quoted glob pattern"
_FLAGS: Flags = {
    "good": (flags.DEFINE_multi_string, f"Photographs of good parts. {_IMAGES}"),
    "defective": (flags.DEFINE_multi_string, f"Photographs of defective parts. {_IMAGES}"),
    "masks": (flags.DEFINE_string, "Their masks, with the same relative paths and stems."),
    "model": (flags.DEFINE_string, "The model's folder."),
    "method": (flags.DEFINE_string, f"One of {ANY_METHOD}. Default: {DEFAULT_METHOD}."),
    "false_alarm_rate": (
        flags.DEFINE_float,
        "The share of good parts that may be flagged, such as 0.01. Default: 1%, or the lowest "
        "that the good images support.",
    ),
    "ignore": (flags.DEFINE_string, "A mask of the images' size. What is not black never counts."),
    "group_by_folder": (flags.DEFINE_boolean, "Each subfolder holds photographs of one part."),
    "budget": (
        flags.DEFINE_string,
        f"One of {', '.join(BUDGETS)}. Default: standard on a CPU and full on a GPU.",
    ),
    "seed": (flags.DEFINE_integer, "Default: 0."),
    "set": (flags.DEFINE_multi_string, "Change a setting, such as working_size=672"),
    "white_level": (
        flags.DEFINE_integer,
        "White in 16-bit files, such as 4095. Default: from the training images.",
    ),
    "overwrite": (flags.DEFINE_boolean, "Replace the model that is there."),
    "output_dir": (flags.DEFINE_string, "For predictions.csv, masks/ and report.html."),
    "size": (flags.DEFINE_string, "HEIGHTxWIDTH: 480x640 is 480 high and 640 wide."),
    "output": (flags.DEFINE_string, "The file to write, for jax.export, such as model.jax."),
    **CLUSTER_FLAGS,
}


_SAVED_METHOD = (
    flags.DEFINE_string,
    "For a model whose method is not installed: that method, as module:NAME.",
)


class _Command(NamedTuple):
    purpose: str
    required: str
    optional: str = ""
    takes_paths: bool = False


_COMMANDS = {
    "fit": _Command(
        "Fit a model to your photographs.",
        "good model",
        "defective masks method false_alarm_rate ignore group_by_folder budget seed set "
        "white_level overwrite coordinator processes process_id",
    ),
    "predict": _Command(
        "Inspect files, folders or glob patterns.", "model output_dir", "method", True
    ),
    "evaluate": _Command(
        "Measure a model on labelled photographs.",
        "model output_dir good defective",
        "masks method",
    ),
    "calibrate": _Command(
        "Set a new threshold, without fitting again.", "model", "good false_alarm_rate method"
    ),
    "export": _Command(
        "Write a model as one file that runs with JAX alone.",
        "model size output",
        "overwrite method",
    ),
}


class Request(NamedTuple):
    command: str
    flags: flags.FlagValues
    paths: list[str]


def _usage(name: str) -> str:
    command = _COMMANDS[name]
    required = " ".join(f"--{flag} {flag.upper()}" for flag in command.required.split())
    return f"flawbench {name} {required}{' PATH ...' if command.takes_paths else ''}"


def parse(arguments: Sequence[str]) -> Request | str:
    """The request, or the text to print in its place for --help."""
    if not arguments or arguments[0] in ("-h", "--help", "help"):
        usages = (f"{_usage(name)}\n    {x.purpose}" for name, x in _COMMANDS.items())
        return "\n".join(
            [
                *usages,
                "",
                "Add --help to a command for all of its flags; --version prints the version.",
            ]
        )
    if arguments[0] == "--version":
        return f"flawbench {importlib.metadata.version('flawbench')}"
    name, *rest = arguments
    require_known("command", [name], _COMMANDS)
    command = _COMMANDS[name]
    own = {flag: _FLAGS[flag] for flag in f"{command.required} {command.optional}".split()}
    if name != "fit":
        own["method"] = _SAVED_METHOD
    values, paths = parse_flags(own, rest)
    if values.help:
        return f"{_usage(name)}\n{command.purpose}\n\n{describe_flags(values)}"
    if paths and not command.takes_paths:
        raise FlawbenchError(
            f"{name} did not expect '{paths[0]}'; put a glob pattern, or a path with spaces, "
            "in quotes"
        )
    missing = [f"--{flag}" for flag in command.required.split() if values[flag].value is None]
    if missing or (command.takes_paths and not paths):
        raise FlawbenchError(f"{name} needs {' and '.join(missing) or 'images'}: {_usage(name)}")
    return Request(name, values, paths)
