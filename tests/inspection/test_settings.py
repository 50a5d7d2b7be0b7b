import dataclasses
from pathlib import Path
from typing import Literal, Optional

import pytest

from flawbench_core.errors import FlawbenchError
from inspection.registry import METHODS
from inspection.settings import parse_settings


@dataclasses.dataclass(frozen=True)
class Config:
    flip: bool = False
    steps: int = 1
    rate: float = 0.1
    name: str = "a"
    limit: int | None = 3
    share: Optional[float] = None  # noqa: UP045
    amount: float | int = 1
    label: str | None = None
    depth: Literal[18, 50] = 18
    space: Literal["RGB", "none"] = "RGB"
    turn: Literal["auto"] | bool = "auto"
    widths: tuple[int, ...] = (1, 2)
    folder: Path = Path()
    derived: int = dataclasses.field(default=0, init=False)


@pytest.mark.parametrize(
    ("key", "value"),
    [
        *(("flip", True), ("flip", False), ("steps", 2), ("rate", 1e-5), ("name", "none")),
        *(("limit", None), ("limit", 4), ("share", 0.5), ("amount", 2), ("amount", 2.5)),
        *(("label", None), ("label", "b"), ("depth", 50), ("space", "RGB"), ("space", "none")),
        *(("turn", "auto"), ("turn", False)),
    ],
)
def test_a_value_comes_back_from_its_text_in_either_case(key, value):
    for text in (str(value), str(value).lower(), str(value).upper()):
        parsed = parse_settings([f"{key}={text}"], [Config()])[key]
        # Free text may be a path, so it stays as it was typed.
        expected = text if key in ("name", "label") and value else value
        assert (parsed, type(parsed)) == (expected, type(value))


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("flip=maybe", "flip takes true or false, not 'maybe'"),
        ("flip=", "flip takes true or false"),
        ("steps=true", "steps takes a whole number, not"),
        ("limit=1.5", "limit takes a whole number or none"),
        ("depth=34", "depth takes 18 or 50"),
        ("widths=1,2", r"can't change widths, whose type is tuple\[int, ...\]"),
        ("folder=a", "can't change folder, whose type is Path"),
        ("derived=1", "unknown --set key"),
    ],
)
def test_what_cannot_be_set_is_explained(assignment, message):
    with pytest.raises(FlawbenchError, match=message):
        parse_settings([assignment], [Config()])


@pytest.mark.parametrize("name", METHODS)
def test_every_setting_of_our_methods_can_be_given_its_own_default(name):
    config = METHODS[name].budgets["standard"]
    keys = [field.name for field in dataclasses.fields(config) if not field.metadata.get("fixed")]
    defaults = {key: getattr(config, key) for key in keys}
    assignments = [f"{key}={value}" for key, value in defaults.items()]
    assert parse_settings(assignments, [config], for_tables=True) == defaults
