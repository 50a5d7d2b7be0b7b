"""Turning a user's `key=value` texts into typed settings."""

import dataclasses
import typing
from collections.abc import Collection, Iterable, Mapping, Sequence

from data_pipelines.errors import FlawbenchError
from data_pipelines.method import Config, with_settings

SEED_LIMIT = 2**32


def require_known(noun: str, names: Sequence[str], known: Collection[str]) -> None:
    for name in names:
        if name not in known:
            raise FlawbenchError(f"unknown {noun} '{name}'; choose from {', '.join(known)}")


def with_users_settings(config: Config, settings: Mapping[str, object]) -> Config:
    # Methods differ in stride, so a user's smaller patch takes along any that it must.
    if isinstance(size := settings.get("patch_size"), int) and 0 < size < config.stride:
        settings = {"stride": size, **settings}
    return with_settings(config, settings)


def _convert(key: str, text: str, kind: type) -> object:
    if choices := typing.get_args(kind):
        if text.lower() not in choices:
            raise FlawbenchError(f"--set {key} takes {' or '.join(choices)}, not '{text}'")
        return text.lower()
    if kind is str:
        return text.lower()
    expected = {int: "a whole number", float: "a number"}[kind]
    try:
        return kind(text)
    except ValueError:
        raise FlawbenchError(f"--set {key} takes {expected}, not '{text}'") from None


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
        if not field.metadata.get("fixed") and (for_tables or not field.metadata.get("tables_only"))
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
