"""What the regression measures, and expects: a CSV file with a line for each figure."""

import statistics
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from data_pipelines.io import atomic
from flawbench_core.errors import FlawbenchError
from inspection.report.csv_text import csv_text, read_rows

# By name.
Figures = dict[str, float]


class Case(NamedTuple):
    """`data` names the images by their counts and size, so another copy of a set is other data.

    Attributes:
        measure: Takes a seed, which a fixed model ignores.
    """

    kind: Literal["fixed", "calibration", "retrained"]
    data: str
    method: str
    measure: Callable[[int], Figures]


COMMITTED = Path(__file__).with_name("expected.csv")
SEEDS = range(5)
# So few seeds give only a rough deviation, and a run has about a hundred figures.
_DEVIATIONS = 6
# A few seeds can agree by chance, and a fixed model has no spread but still has rounding.
_LEAST_SHARE = {"retrained": 0.2, "fixed": 0.005, "calibration": 0.0}
# An area under a curve varies less than an error or a score does.
_LEAST_SHARE_OF_AREAS = {"image_auroc": 0.03, "aupro": 0.03}
_DIGITS = 4


class Key(NamedTuple):
    kind: str
    data: str
    method: str
    figure: str


class Expectation(NamedTuple):
    expected: float
    tolerance: float
    seed_std: float

    @classmethod
    def of(cls, key: Key, by_seed: Sequence[float]) -> "Expectation":
        mean, spread = statistics.mean(by_seed), statistics.stdev(by_seed) if by_seed[1:] else 0.0
        least = _LEAST_SHARE_OF_AREAS.get(key.figure, _LEAST_SHARE[key.kind])
        tolerance = max(_DEVIATIONS * spread, least * abs(mean))
        return cls(*(float(f"{x:.{_DIGITS}g}") for x in (mean, tolerance, spread)))

    def holds(self, measured: float) -> bool:
        """Never for NaN."""
        return abs(measured - self.expected) <= self.tolerance


_COLUMNS = (*Key._fields, *Expectation._fields)


def read(path: Path) -> dict[Key, Expectation]:
    try:
        return {
            Key(*(row[name] for name in Key._fields)): Expectation(
                *(float(row[name]) for name in Expectation._fields)
            )
            for row in read_rows(path, columns=_COLUMNS)
        }
    except (ValueError, TypeError) as error:
        raise FlawbenchError(f"{path} holds an expectation that is not a number") from error


def write(path: Path, expectations: Mapping[Key, Expectation]) -> None:
    rows = ((*key, *expectation) for key, expectation in sorted(expectations.items()))
    atomic.write_files({path: csv_text(_COLUMNS, rows)})
