"""What a method must keep to, checked as it runs, so that a breach is one clear line."""

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from flax import serialization

from data_pipelines.transforms.patches import patch_origins
from flawbench_core.config import BUDGETS, Config, require_sizes, settings_of
from flawbench_core.errors import FlawbenchError
from flawbench_core.method import (
    Loop,
    Losses,
    MemoryBank,
    Method,
    PublishedWeights,
    Scores,
    Stage,
    Thresholds,
    TrainingImages,
)
from inspection.extending.plugins import errors_in_one_line
from inspection.runtime import imports
from inspection.runtime.fingerprints import code_fingerprint
from inspection.training.loop import TrainingLoop

Owner = TypeVar("Owner", Method, MemoryBank)
_ARRAY = (jax.Array, np.ndarray, np.generic, int, float)


def _breach(name: str, rule: str) -> FlawbenchError:
    return FlawbenchError(f"the method {name} breaks the contract: {rule}")


def _is_setting(value: object) -> bool:
    """Whether it comes back from model.json as it was."""
    if type(value) is tuple:
        return all(map(_is_setting, value))
    return value is None or type(value) in (bool, int, float, str)


def _require_config(name: str, config: Any) -> None:
    is_dataclass = dataclasses.is_dataclass(config) and not isinstance(config, type)
    if not (is_dataclass and config.__dataclass_params__.frozen):
        raise _breach(name, f"a config must be an instance of a frozen dataclass, not {config!r}")
    try:
        require_sizes(config)
    except FlawbenchError as error:
        raise _breach(name, f"in its config, {error}") from None
    for key, value in settings_of(config).items():
        if not _is_setting(value):
            raise _breach(
                name,
                f"the setting {key} is a {type(value).__name__}, and must be a number, "
                "text, a bool, None or a tuple of those",
            )


def _require_declaration(name: str, method: Method) -> None:
    if not (isinstance(method.title, str) and method.title.strip()):
        raise _breach(name, "its title must be text")
    if not (isinstance(method.budgets, Mapping) and set(BUDGETS) <= set(method.budgets)):
        raise _breach(name, "budgets needs a config for each, as in dict.fromkeys(BUDGETS, config)")
    for config in method.budgets.values():
        _require_config(name, config)
    if len({type(config) for config in method.budgets.values()}) > 1:
        raise _breach(name, "the configs of its budgets must be of one class")
    kinds = {"weights": PublishedWeights, "memory_bank": MemoryBank, "fixed_thresholds": Thresholds}
    for field, kind in kinds.items():
        if not isinstance(getattr(method, field), kind | None):
            raise _breach(name, f"its {field} must be a {kind.__name__}")


def _require_arrays(name: str, what: str, state: object) -> None:
    for path, leaf in jax.tree.leaves_with_path(state):
        is_array = isinstance(leaf, _ARRAY)
        kind = getattr(leaf, "dtype", type(leaf)) if is_array else object
        if not (jnp.issubdtype(kind, np.number) or jnp.issubdtype(kind, np.bool_)):
            kind = kind if is_array else f"a {type(leaf).__name__}"
            place = f"state{jax.tree_util.keystr(path)}"
            raise _breach(name, f"{what} may hold only arrays of numbers, but {place} is {kind}")
        if np.size(leaf) == 0:
            raise _breach(name, f"state{jax.tree_util.keystr(path)} is empty, so it can't be saved")


def _checked_stage(name: str, config: Config, stage: Stage[Any]) -> Stage[Any]:
    """Its checkpoints are filed under the whole config, so a forgotten setting can't go stale."""
    if not (isinstance(stage, Stage) and stage.steps > 0):
        raise _breach(name, "loop takes a Stage of at least one step")
    if not callable(stage.start):
        raise _breach(name, "a stage's start must be a function that gives the first state")

    def start() -> Any:
        _require_arrays(name, "a stage's state", state := stage.start())
        return state

    def step(*arguments: Any) -> tuple[Any, Losses]:
        found: Any = stage.step(*arguments)
        if not (isinstance(found, tuple) and len(found) == 2 and isinstance(found[1], Mapping)):
            raise _breach(name, 'a step must return (state, losses), as in (state, {"loss": x})')
        if vectors := [key for key, loss in found[1].items() if np.ndim(loss)]:
            raise _breach(name, f"the loss '{vectors[0]}' must be one number")
        return found

    settings = code_fingerprint(config, stage.settings)
    return dataclasses.replace(
        stage, settings=(settings,), workload=(name, stage.name, settings), start=start, step=step
    )


def _require_leaving_out(
    name: str,
    score: Callable[..., Scores],
    bank: MemoryBank,
    config: Config,
    state: Any,
    images: TrainingImages,
) -> None:
    """Or the threshold would be far too low. A bank may hold nothing of some one image."""
    for index, group in enumerate(images.groups):
        image = jnp.asarray(images.good[index])
        without = bank.score_without(config, state, image, group).anomaly_map
        if not np.array_equal(without, score(config, state, image).anomaly_map):
            return
    raise _breach(name, "score_without must use nothing of the group that it is given")


def _fit(
    name: str,
    fit: Callable[..., Any],
    restore: Callable[[Any], Any],
    check_bank: Callable[[Config, Any, TrainingImages], None] | None,
    config: Config,
    images: TrainingImages,
    key: jax.Array,
    loop: Loop,
) -> Any:
    state = fit(config, images, key, lambda stage: loop(_checked_stage(name, config, stage)))
    _require_arrays(name, "the state that fit returns", state)
    # Now, and not on the day when the saved model is opened.
    restored = restore(serialization.to_state_dict(state))
    if len({jax.tree.structure(restored), jax.tree.structure(state)}) > 1:
        raise _breach(
            name,
            "a saved state comes back as nested dictionaries with text keys; return those from "
            "fit, or give a restore that rebuilds the state from them",
        )
    # The forecast's loop leaves a bank empty.
    if check_bank and isinstance(loop, TrainingLoop):
        check_bank(config, state, images)
    return state


def _score(
    name: str,
    score: Callable[..., Scores],
    config: Config,
    state: Any,
    image: jax.Array,
    *group: int,
    **padded: tuple[int, int],
) -> Scores:
    is_traced = isinstance(image, jax.core.Tracer)
    with errors_in_one_line(f"{'compiling ' if is_traced else ''}{name}'s score"):
        scores = score(config, state, image, *group, **padded)
    if not isinstance(scores, Scores):
        raise _breach(name, f"score must return Scores, not {type(scores).__name__}")
    true_size = padded.get("shape", image.shape[:2])
    grid = patch_origins(*true_size, size=config.patch_size, stride=config.stride).shape[:2]
    expected = {
        "image": ((), "one number"),
        "anomaly_map": (image.shape[:2], "the image's height and width"),
        "patches": (grid, "a score for each patch, as data_pipelines.patch_peaks gives"),
    }
    arrays: dict[str, Any] = {}
    for field, (shape, meaning) in expected.items():
        value = getattr(scores, field)
        is_array = isinstance(value, _ARRAY)
        if (found := np.shape(value) if is_array else type(value).__name__) != shape:
            raise _breach(name, f"Scores.{field} must have shape {shape}, {meaning}, not {found}")
        arrays[field] = jnp.asarray(value, jnp.float32)
    return scores._replace(**arrays)


def _hook(doing: str, function: Callable[..., Any], *arguments: Any) -> Any:
    with errors_in_one_line(doing):
        return function(*arguments)


def _with_checks(name: str, owner: Owner, needed: Sequence[str], optional: Sequence[str]) -> Owner:
    """A copy in which each of these fields' functions is checked."""
    checks: dict[str, Any] = {}
    for role in (*needed, *(role for role in optional if getattr(owner, role) is not None)):
        if not callable(function := getattr(owner, role)):
            raise _breach(name, f"its {role} must be a function")
        if role.startswith("score"):
            checks[role] = functools.partial(_score, name, function)
        else:
            checks[role] = functools.partial(_hook, f"{name}'s {role}", function)
    return dataclasses.replace(owner, **checks)


def checked(name: str, method: Method) -> Method:
    """The same method, with every call checked."""
    _require_declaration(name, method)
    optional = ["pads_to", "summary", "clusters", "usage"]
    copy = _with_checks(name, method, ["fit", "restore", "score", "resizing"], optional)
    for function in (method.fit, method.score):
        imports.follow(getattr(function, "func", function).__module__)
    check_bank = None
    if bank := method.memory_bank:
        bank = _with_checks(name, bank, ["capacity", "score_without"], ["forget"])
        if not method.pads_to:
            check_bank = functools.partial(_require_leaving_out, name, copy.score, bank)
    fit = functools.partial(_fit, name, copy.fit, copy.restore, check_bank)
    return dataclasses.replace(copy, fit=fit, memory_bank=bank)
