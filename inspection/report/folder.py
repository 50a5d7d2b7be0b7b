"""The output folder of `predict` and `evaluate`. Nothing in it changes until all is ready."""

import collections
import contextlib
import json
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from data_pipelines.io import atomic
from data_pipelines.io.safety import (
    PAGE_SIGNATURE,
    head_of,
    not_ours,
    real_path,
    require_apart,
    require_ours,
)
from data_pipelines.io.sources import Sources, skipped_note
from flawbench_core.errors import FlawbenchError
from inspection.api.model import Model
from inspection.api.results import Defect, Inspection, Result, failed
from inspection.report import mask_files, page
from inspection.report.csv_text import FORMULA_STARTS, cells_of, csv_text, delimiter_of
from inspection.report.mask_files import MASKS

PREDICTIONS, DEFECTS, SKIPPED = "predictions.csv", "defects.csv", "skipped.csv"
METRICS, REPORT = "metrics.json", "report.html"
_PREDICTION_COLUMNS = "path,verdict,score,threshold,defects,defect_area,mask,label,error"
_COLUMNS = {
    PREDICTIONS: _PREDICTION_COLUMNS.split(","),
    DEFECTS: ["path", *Defect._fields],
    SKIPPED: ["path", "skipped_as"],
}
_SIGNATURES = {METRICS: '"written_by": "flawbench"', REPORT: PAGE_SIGNATURE}
# Room for a title that someone has put above the header.
_HEADER_BYTES = 2048


def _require_all_ours(folder: Path) -> None:
    listed: Iterator[str] = iter(())
    for name, columns in _COLUMNS.items():
        if not os.path.lexists(path := folder / name):
            continue
        if not (delimiter := delimiter_of(head_of(path, _HEADER_BYTES), columns)):
            raise not_ours(path)
        if name == PREDICTIONS:
            listed = cells_of(path, delimiter)
    for name, signature in _SIGNATURES.items():
        require_ours(folder / name, signature)
    mask_files.require_ours(folder, listed)


def require_safe(folder: Path, inputs: Sequence[Sources], model: Path) -> None:
    real = real_path(folder)
    for sources in inputs:
        for searched in sources.searched:
            require_apart(folder, searched)
        files = (path for path in sources.files if path not in sources.errors)
        if inside := next((x for x in files if real_path(x).is_relative_to(real)), None):
            require_apart(folder, inside)
    if real.is_relative_to(real_path(model)):
        raise FlawbenchError(f"the output folder {folder} lies in the model; choose another")
    atomic.require_writable(folder, "output")
    _require_all_ours(folder)


def _cell(path: Path) -> str:
    """Unlike the usual quotation mark, this guard against formulas leaves a path that opens."""
    return f"./{path}" if str(path).lstrip().startswith(FORMULA_STARTS) else str(path)


class Draft:
    """Takes the results as they come.

    Attributes:
        verdicts: How many images have had each.
        errors: Why images could not be judged.
    """

    def __init__(
        self, folder: Path, staged: atomic.Staging, model: Model, sources: Sources
    ) -> None:
        self._folder, self._staged, self._model, self._sources = folder, staged, model, sources
        self._report = page.Report(model)
        self._masks = mask_files.Writer(staged.new)
        self._rows: dict[str, list[tuple[object, ...]]] = {PREDICTIONS: [], DEFECTS: []}
        if sources.skipped:
            self._rows[SKIPPED] = [(_cell(path), why) for path, why in sources.skipped.items()]
        self.verdicts: collections.Counter[str] = collections.Counter()
        self.errors: list[str] = []

    def add(
        self, inspection: Inspection, label: bool | None = None, truth: np.ndarray | None = None
    ) -> Result:
        """`label` is whether the image is truly defective, where that is known.

        Gives the result as it was recorded: an `error`, if its mask could not be made.
        """
        result, name = inspection.result, self._sources.name(inspection.result.path)
        found: tuple[object, ...] = (None, None, None)
        try:
            encoded = None if result.mask is None else mask_files.encode(result.mask)
        except Exception as error:
            result, encoded = failed(self._model, result.path, error), None
        if encoded is None:
            self.errors.append(result.error)
        else:
            area = sum(defect.area for defect in result.defects)
            found = (len(result.defects), area, self._masks.write(name, encoded))
        self._report.add(name, inspection._replace(result=result), label, truth)
        self.verdicts[result.verdict] += 1
        # In full, so that comparing the two columns gives the verdict.
        numbers = [
            np.float32(x) if np.isfinite(x) else None for x in (result.score, result.threshold)
        ]
        path, known = _cell(result.path), {None: "", False: "good", True: "defective"}[label]
        row = (path, result.verdict, *numbers, *found, known, result.error)
        self._rows[PREDICTIONS].append(row)
        self._rows[DEFECTS] += [(path, *defect) for defect in result.defects]
        return result

    def publish(self, metrics: Mapping[str, Any] | None = None) -> None:
        new = self._staged.new
        for name, rows in self._rows.items():
            atomic.write_draft(new / name, csv_text(_COLUMNS[name], rows))
        if metrics:
            atomic.write_draft(new / METRICS, json.dumps(metrics, indent=1) + "\n")
        with self._staged.publishing():
            atomic.write_draft(
                new / REPORT, self._report.render(metrics, skipped_note(self._sources))
            )
            _require_all_ours(self._folder)


@contextlib.contextmanager
def drafting(folder: Path, model: Model, sources: Sources) -> Iterator[Draft]:
    # The predictions are first, so that nothing ever lies beside another run's.
    names = [*_COLUMNS, *_SIGNATURES, MASKS]
    with atomic.staging(folder, names, lambda text: print(text, file=sys.stderr)) as staged:
        yield Draft(folder, staged, model, sources)
