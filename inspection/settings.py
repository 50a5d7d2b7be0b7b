"""Turning a user's `key=value` texts into typed settings."""

import dataclasses
import typing
from collections.abc import Iterable

from data_pipelines.errors import FlawbenchError
from data_pipelines.method import Config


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


def parse_settings(assignments: Iterable[str], configs: Iterable[Config]) -> dict[str, object]:
    """Each key must be a setting of at least one of the configs."""
    kinds = {
        field.name: typing.get_type_hints(type(config))[field.name]
        for config in configs
        for field in dataclasses.fields(config)
        if not field.metadata.get("fixed")
    }
    settings = {}
    for assignment in assignments:
        key, equals, text = (part.strip() for part in assignment.partition("="))
        if not equals:
            raise FlawbenchError(f"--set takes key=value, not '{assignment}'")
        if key not in kinds:
            raise FlawbenchError(
                f"unknown --set key '{key}'; the chosen methods have {', '.join(sorted(kinds))}"
            )
        settings[key] = _convert(key, text, kinds[key])
    return dict(sorted(settings.items()))
