"""Fitting a model to a user's photographs: scan, split, train, calibrate, summarise."""

import contextlib
import dataclasses
import shutil
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

import filelock
import platformdirs

from data_pipelines.duplicates import Seen
from data_pipelines.io import atomic
from data_pipelines.io.sources import Images
from flawbench_core.config import Config
from flawbench_core.errors import FlawbenchError, describe_size
from flawbench_core.method import Method
from inspection import default_fit, registry
from inspection.api.false_alarm_rate import require_enough, require_rate
from inspection.api.fitting import fit_summary, scanning, screening
from inspection.api.fitting.scanning import Scan
from inspection.api.model import Model
from inspection.calibration import scores_needed
from inspection.default_fit import Fitted
from inspection.registry import DEFAULT_METHOD
from inspection.runtime import distributed
from inspection.runtime.devices import default_budget, describe_device
from inspection.runtime.process import system_errors_as_ours
from inspection.settings import (
    SEED_LIMIT,
    config_for,
)
from inspection.splits import images_for_a_score, one_per_group, without_some_defects
from inspection.training.preparation import Prepared, prepare


def _split(
    method: Method, config: Config, scan: Scan, rate: float | None, *, needed: int, seed: int
) -> Prepared:
    """Sets the calibration images apart. A user who needs more does not wait for the news."""
    prepared = prepare(
        method,
        config,
        without_some_defects(scan.files, seed),
        seed=seed,
        most_scored=max(default_fit.MOST_SCORED, needed),
        preprocessing=scan.preprocessing,
    )
    split = one_per_group(prepared.split, seed)
    count = len(set(split.groups.values()))
    noun = "parts" if count < len(split.groups) else "images"
    try:
        one_in = images_for_a_score(method)
        require_enough(rate, len(split.calibration), count, one_in=one_in, noun=noun)
    except FlawbenchError as error:
        raise screening.with_notes(error, fit_summary.images_left_out(scan, split)) from None
    groups = [(image.digest, group) for image, group in split.groups.items()]
    distributed.require_same(prepared.training.identity, groups, config, rate)
    return prepared._replace(split=split)


@contextlib.contextmanager
def _checkpoints(prepared: Prepared) -> Iterator[Path]:
    """Checkpoints derive from the user's images, so they last only until the fit has succeeded."""
    folder = platformdirs.user_cache_path("flawbench") / "fits" / prepared.training.identity
    distributed.from_leader(lambda: atomic.require_writable(folder, "cache"))
    if not distributed.is_leader():
        yield folder
        return
    folder.parent.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(folder.with_suffix(".lock")):
        yield folder
        shutil.rmtree(folder, ignore_errors=True)


def _model(
    method: str, scan: Scan, prepared: Prepared, fitted: Fitted, rate: float | None
) -> Model:
    """It knows images by their relative names, so that it holds no path of this machine."""
    sources = scan.good_sources
    held_out = {Path(sources.name(path)): good for path, good in fitted.detector.held_out.items()}
    seen = [*prepared.training.good, *(pair.image for pair in prepared.training.defective)]
    if prepared.method.memory_bank:
        seen += prepared.split.groups
    return Model(
        method,
        dataclasses.replace(fitted.detector, held_out=held_out),
        scan.input_spec,
        rate and float(rate),
        Seen.of(list(dict.fromkeys(seen))),
        suspects=tuple(map(sources.name, fitted.suspects)),
    )


@system_errors_as_ours()
def fit(
    good: Images,
    defective: Images | None = None,
    masks: Images | None = None,
    *,
    method: str | Method = DEFAULT_METHOD,
    false_alarm_rate: float | None = None,
    ignore: Images | None = None,
    group_by_folder: bool = False,
    budget: str | None = None,
    seed: int = 0,
    settings: Mapping[str, object] | None = None,
    white_level: int | None = None,
    announce: Callable[[str], None] = lambda text: None,
    keep: Callable[[Model], None] = lambda model: None,
) -> Model:
    """Fits and calibrates a model. The arguments are those of `flawbench fit`.

    Images are files, folders, glob patterns or arrays, alone or in a list. `method` is a name,
    `module:NAME` or a `Method`. `announce` is told the device, budget and data before the work
    starts. `keep` gets the model while its checkpoints still exist, so that a failure to save it
    loses no training.
    """
    name, chosen = registry.resolve(method)
    config = config_for(chosen, budget := budget or default_budget(), settings or {})
    require_rate(rate := false_alarm_rate)
    if not 0 <= seed < SEED_LIMIT:
        raise FlawbenchError(f"the seed is a number from 0 to {SEED_LIMIT - 1}, not {seed}")
    if chosen.supervised and (defective is None or masks is None):
        raise FlawbenchError(f"{name} learns from defects: it needs --defective and --masks")
    needed = scores_needed(rate) * images_for_a_score(chosen)

    scan = scanning.scan(
        chosen,
        config,
        good,
        defective,
        masks,
        ignore=ignore,
        group_by_folder=group_by_folder,
        white_level=white_level,
        needed=needed,
        seed=seed,
    )
    prepared = _split(chosen, config, scan, rate, needed=needed, seed=seed)
    announce(
        f"Fitting {name} on {describe_device()}, budget {budget}, to {len(scan.files.good)} good "
        f"images. Their usual size is {describe_size(*scan.input_spec.size)}."
    )
    with _checkpoints(prepared) as folder:
        fitted = default_fit.fit(prepared, cache_dir=folder, label=name, rate=rate)
        model = _model(name, scan, prepared, fitted, rate)
        notes = fit_summary.summarise(model, scan, prepared, fitted)
        keep(model := dataclasses.replace(model, notes=notes))
    return model
