"""Fitting a model to a user's photographs."""

import contextlib
import dataclasses
import shutil
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

import filelock
import numpy as np
import platformdirs

from data_pipelines import atomic
from data_pipelines.admission import Admission
from data_pipelines.category import TrainingFiles, require_one_label
from data_pipelines.errors import FlawbenchError
from data_pipelines.likeness import speckles_of
from data_pipelines.method import Config, Method
from data_pipelines.preprocessing import WHITE_16_BIT, Preprocessing
from data_pipelines.sources import Images, gather
from inspection import cluster, detector
from inspection.calibration import scores_needed
from inspection.detector import Detector
from inspection.division import images_for_a_score, one_per_part
from inspection.hardware import default_budget, describe_device
from inspection.own_parts import accounts, inputs, promise, screening
from inspection.own_parts.model import Model
from inspection.own_parts.promise import MOST_SCORED
from inspection.own_parts.record import Record
from inspection.own_parts.system_errors import system_errors_as_ours
from inspection.preparation import Prepared, prepare
from inspection.registry import BUDGETS, DEFAULT_METHOD, METHODS
from inspection.settings import SEED_LIMIT, parse_settings, require_known, with_users_settings


def _config(method: Method, budget: str, settings: Mapping[str, object]) -> Config:
    require_known("budget", [budget], BUDGETS)
    config = method.budgets[budget]
    assignments = (f"{key}={value}" for key, value in settings.items())
    return with_users_settings(config, parse_settings(assignments, [config]))


def _require_threshold(prepared: Prepared, rate: float | None) -> None:
    """Before any training, so that a user who needs more images does not wait for the news."""
    parts, scored = prepared.division.parts, len(prepared.division.calibrating)
    count, one_in = len(set(parts.values())), images_for_a_score(prepared.method)
    noun = "parts" if count < len(parts) else "images"
    promise.require_enough(rate, scored, count, one_in=one_in, noun=noun)


@contextlib.contextmanager
def _checkpoints(prepared: Prepared) -> Iterator[Path]:
    """Checkpoints derive from the user's images, so they last only until the fit has succeeded."""
    folder = platformdirs.user_cache_path("flawbench") / "fits" / prepared.training.identity
    cluster.from_leader(lambda: atomic.require_writable(folder, "cache"))
    if not cluster.is_leader():
        yield folder
        return
    folder.parent.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(folder.with_suffix(".lock")):
        yield folder
        shutil.rmtree(folder, ignore_errors=True)


def _good_scores(prepared: Prepared, fitted: Detector) -> dict[Path, float]:
    """Those that set the threshold, then those of the images that were fitted, then others."""
    scores = {path: good.score for path, good in fitted.held_out.items()}
    learned = [image for image in prepared.training.good if image.path not in scores]
    others = [image for image in prepared.division.parts if image.path not in scores]
    wanted = dict.fromkeys(learned[:MOST_SCORED] + others[: max(0, MOST_SCORED - len(scores))])
    more = fitted.score_good(
        list(wanted), "checking the good images", parts=prepared.division.parts
    )
    return scores | {path: good.score for path, good in more.items()}


@system_errors_as_ours()
def fit(
    good: Images,
    defective: Images | None = None,
    masks: Images | None = None,
    *,
    method: str = DEFAULT_METHOD,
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

    Images are files, folders, glob patterns or arrays, alone or in a list. `announce` is told the
    device, budget and data before the work starts. `keep` gets the model while its checkpoints
    still exist, so that a failure to save it loses no training.
    """
    require_known("method", [method], METHODS)
    chosen, budget = METHODS[method], budget or default_budget()
    config = _config(chosen, budget, settings or {})
    promise.require_rate(false_alarm_rate)
    if not 0 <= seed < SEED_LIMIT:
        raise FlawbenchError(f"the seed is a number from 0 to {SEED_LIMIT - 1}, not {seed}")
    if chosen.supervised and (defective is None or masks is None):
        raise FlawbenchError(f"{method} learns from defects: it needs --defective and --masks")

    good_sources, ignored = gather(good, "good image"), inputs.ignored_area(ignore)
    flawed_sources = None if defective is None else gather(defective, "defective image")
    needed = scores_needed(false_alarm_rate) * images_for_a_score(chosen)
    images, notes = screening.read_good(good_sources, ignored, seed=seed, needed=needed)
    flawed, masked = inputs.read_defective(flawed_sources, masks, ignored, learns=chosen.supervised)
    require_one_label(images, flawed)
    inputs.require_ignored_fits(ignored, images)
    peak = max(image.peak_16_bit for image in (*images, *flawed))
    if white_level is not None and not max(peak, 1) <= white_level <= WHITE_16_BIT:
        raise FlawbenchError(f"the white level must be from {max(peak, 1)} to {WHITE_16_BIT}")

    seeing = Preprocessing.for_training(images, working_size=1, white_16_bit=int(white_level or 0))
    usual = Admission.for_training(images, seeing)
    images, blanks = screening.without_blanks(images, good_sources, usual, seeing)
    notes += blanks + screening.odd_sizes(images, good_sources, usual)
    parts = inputs.parts_by_folder(good_sources, flawed_sources) if group_by_folder else {}
    prepared = prepare(
        chosen,
        config,
        TrainingFiles(good_sources.root, tuple(images), masked, parts),
        seed=seed,
        most_scored=max(MOST_SCORED, needed),
        ignored=ignored,
        white_16_bit=int(white_level or 0),
    )
    prepared = prepared._replace(division=one_per_part(prepared.division, seed))
    _require_threshold(prepared, false_alarm_rate)
    divided = [(image.digest, part) for image, part in prepared.division.parts.items()]
    cluster.require_same(prepared.training.identity, divided, config, false_alarm_rate)
    announce(
        f"Fitting {method} on {describe_device()}, budget {budget}, to {len(images)} good images "
        f"of {usual.size[0]}x{usual.size[1]}."
    )

    with _checkpoints(prepared) as folder:
        fitted = detector.fit(prepared, cache_dir=folder, label=method, rate=false_alarm_rate)
        scores = _good_scores(prepared, fitted)
        suspects = tuple(map(good_sources.name, screening.suspects(scores)))
        notes += accounts.use_of_images(prepared, len(images), len(scores))
        notes += accounts.choices(fitted, has_16_bits=peak > 0)
        notes += screening.suspects_note(suspects)
        named = {Path(good_sources.name(path)): good for path, good in fitted.held_out.items()}
        learned = dict.fromkeys(pair.image for pair in prepared.training.defective)
        seen = [*(prepared.division.parts if chosen.capacity else prepared.training.good), *learned]
        record = Record(
            method,
            dataclasses.replace(fitted, held_out=named),
            Admission.for_training(images, fitted.preprocessing, stretches=chosen.stretches),
            false_alarm_rate and float(false_alarm_rate),
            speckles_of(seen).astype(np.float16),
            suspects=suspects,
        )
        if flawed_sources and (unseen := [image for image in flawed if image not in learned]):
            kind = "held-out defective" if learned else "defective"
            notes.append(accounts.catches(record, unseen, flawed_sources, kind))
        keep(model := Model(dataclasses.replace(record, notes=tuple(notes))))
    return model
