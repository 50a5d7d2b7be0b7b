"""Turning a user's `key=value` texts into typed settings."""

import contextlib
import dataclasses
import types
import typing
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, Literal

from flawbench_core.config import BUDGETS, Config, require_sizes, with_settings
from flawbench_core.errors import FlawbenchError
from flawbench_core.method import Method

SEED_LIMIT = 2**32
# The narrowest first, for a setting that may be of several.
_EXPECTED: dict[type, str] = {int: "a whole number", float: "a number", str: "text"}


def require_known(noun: str, names: Sequence[str], known: Collection[str]) -> None:
    for name in names:
        if name not in known:
            raise FlawbenchError(f"unknown {noun} '{name}'; choose from {', '.join(known)}")


def with_users_settings(config: Config, settings: Mapping[str, object]) -> Config:
    # Methods differ in stride, so a user's smaller patch takes along any that it must.
    if isinstance(size := settings.get("patch_size"), int) and 0 < size < config.stride:
        settings = {"stride": size, **settings}
    require_sizes(config := with_settings(config, settings))
    return config


def _alternatives(kind: Any) -> list[Any]:
    """The members of a union, or else the kind alone."""
    is_union = typing.get_origin(kind) in (typing.Union, types.UnionType)
    return list(typing.get_args(kind)) if is_union else [kind]


def _named_values(kind: Any) -> Sequence[object]:
    """All the values of a kind that has only a few."""
    if typing.get_origin(kind) is Literal:
        return typing.get_args(kind)
    if kind is bool:
        return (True, False)
    return (None,) if kind is types.NoneType else ()


def _convert(key: str, text: str, kind: Any) -> object:
    kinds = _alternatives(kind)
    named = {str(value).lower(): value for x in kinds for value in _named_values(x)}
    parsers = [parser for parser in _EXPECTED if parser in kinds]
    if not named and not parsers:
        name = kind.__name__ if isinstance(kind, type) else kind
        raise FlawbenchError(f"--set can't change {key}, whose type is {name}")
    if text.lower() in named:
        return named[text.lower()]
    for parser in parsers:
        with contextlib.suppress(ValueError):
            return parser(text)
    expected = " or ".join([*(_EXPECTED[parser] for parser in parsers), *named])
    raise FlawbenchError(f"--set {key} takes {expected}, not '{text}'")


def split_assignment(assignment: str) -> tuple[str, str]:
    key, equals, text = (part.strip() for part in assignment.partition("="))
    if not equals:
        raise FlawbenchError(f"--set takes key=value, not '{assignment}'")
    return key, text


def parse_settings(
    assignments: Iterable[str], configs: Iterable[Config], *, for_tables: bool = False
) -> dict[str, object]:
    """Each key must be a setting of at least one of the configs. Some matter to tables only."""
    kinds = {
        field.name: typing.get_type_hints(type(config))[field.name]
        for config in configs
        for field in dataclasses.fields(config)
        if field.init
        and not field.metadata.get("fixed")
        and (for_tables or not field.metadata.get("tables_only"))
    }
    settings = {}
    for assignment in assignments:
        key, text = split_assignment(assignment)
        if key not in kinds:
            raise FlawbenchError(
                f"unknown --set key '{key}'; the chosen methods have {', '.join(sorted(kinds))}"
            )
        settings[key] = _convert(key, text, kinds[key])
    return dict(sorted(settings.items()))


def config_for(method: Method, budget: str, settings: Mapping[str, object]) -> Config:
    """A method's config at a budget, with a user's changes."""
    require_known("budget", [budget], BUDGETS)
    config = method.budgets[budget]
    assignments = (f"{key}={value}" for key, value in settings.items())
    return with_users_settings(config, parse_settings(assignments, [config]))
