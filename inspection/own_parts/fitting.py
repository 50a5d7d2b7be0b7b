"""Fitting a model to a user's photographs."""

import contextlib
import dataclasses
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

import filelock
import platformdirs

from data_pipelines import atomic
from data_pipelines.admission import Admission
from data_pipelines.appearance import WHITE_16_BIT
from data_pipelines.category import TrainingFiles, require_one_label
from data_pipelines.errors import FlawbenchError, describe_size
from data_pipelines.images import ImageFile
from data_pipelines.likeness import Seen, parts_of
from data_pipelines.method import Config, Method
from data_pipelines.preprocessing import usual_peak
from data_pipelines.sources import Images, Sources, gather
from inspection import cluster, default_fit
from inspection.calibration import scores_needed
from inspection.default_fit import Fitted
from inspection.division import images_for_a_score, one_per_part, without_some_defects
from inspection.hardware import default_budget, describe_device
from inspection.own_parts import accounts, inputs, promise, screening
from inspection.own_parts.model import Model
from inspection.own_parts.record import Record
from inspection.own_parts.system_errors import system_errors_as_ours
from inspection.preparation import Prepared, prepare, preprocessing_for
from inspection.registry import BUDGETS, DEFAULT_METHOD, METHODS
from inspection.settings import SEED_LIMIT, parse_settings, require_known, with_users_settings


def _config(method: Method, budget: str, settings: Mapping[str, object]) -> Config:
    require_known("budget", [budget], BUDGETS)
    config = method.budgets[budget]
    assignments = (f"{key}={value}" for key, value in settings.items())
    return with_users_settings(config, parse_settings(assignments, [config]))


def _require_threshold(prepared: Prepared, rate: float | None, notes: Sequence[str]) -> None:
    """Before any training, so that a user who needs more images does not wait for the news."""
    parts, scored = prepared.division.parts, len(prepared.division.calibrating)
    count, one_in = len(set(parts.values())), images_for_a_score(prepared.method)
    noun = "parts" if count < len(parts) else "images"
    try:
        promise.require_enough(rate, scored, count, one_in=one_in, noun=noun)
    except FlawbenchError as error:
        raise screening.with_notes(error, notes) from None


def _require_white(white_level: int | None, images: Sequence[ImageFile]) -> None:
    least = max(usual_peak(images), 1)
    if white_level is not None and not least <= white_level <= WHITE_16_BIT:
        raise FlawbenchError(f"the white level must be from {least} to {WHITE_16_BIT}")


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


def _record(
    method: str,
    fitted: Fitted,
    prepared: Prepared,
    admission: Admission,
    sources: Sources,
    rate: float | None,
) -> Record:
    """It knows images by their names in `sources`, so that it holds no path of this machine."""
    held_out = {Path(sources.name(path)): good for path, good in fitted.detector.held_out.items()}
    seen = [*prepared.training.good, *(pair.image for pair in prepared.training.defective)]
    if prepared.method.capacity:
        seen += prepared.division.parts
    return Record(
        method,
        dataclasses.replace(fitted.detector, held_out=held_out),
        admission,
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
    flawed = inputs.read_defective(flawed_sources, masks, ignored, learns=chosen.supervised)
    require_one_label(images, flawed.images)
    inputs.require_ignored_fits(ignored, images)
    taught = flawed.images if chosen.supervised else ()

    typical = [*screening.typical(images), *taught]
    _require_white(white_level, typical)
    seeing = preprocessing_for(config, typical, ignored, int(white_level or 0))
    usual = Admission.for_training(typical, seeing)
    images, refused = screening.admitted(images, good_sources, usual, seeing, config.patch_size)
    if flawed_sources and taught:
        flawed = flawed.only(
            screening.large_enough(taught, flawed_sources, seeing, config.patch_size)
        )
        taught = flawed.images
    admission = Admission.for_training([*images, *taught], seeing, stretches=chosen.stretches)

    named = inputs.parts_by_folder(good_sources, flawed_sources) if group_by_folder else {}
    parts = parts_of([*images, *taught], named)
    files = TrainingFiles(good_sources.root, tuple(images), flawed.masked, parts)
    prepared = prepare(
        chosen,
        config,
        without_some_defects(files, seed),
        seed=seed,
        most_scored=max(default_fit.MOST_SCORED, needed),
        preprocessing=seeing,
    )
    prepared = prepared._replace(division=one_per_part(prepared.division, seed))
    notes += [*refused, *flawed.notes, *accounts.copies(prepared.division, len(images))]
    _require_threshold(prepared, false_alarm_rate, notes)
    divided = [(image.digest, part) for image, part in prepared.division.parts.items()]
    cluster.require_same(prepared.training.identity, divided, config, false_alarm_rate)
    announce(
        f"Fitting {method} on {describe_device()}, budget {budget}, to {len(images)} good images. "
        f"Their usual size is {describe_size(*admission.size)}."
    )

    with _checkpoints(prepared) as folder:
        fitted = default_fit.fit(prepared, cache_dir=folder, label=method, rate=false_alarm_rate)
        record = _record(method, fitted, prepared, admission, good_sources, false_alarm_rate)
        notes += accounts.use_of_images(prepared, fitted)
        notes += accounts.choices(fitted.detector, has_16_bits=usual_peak(typical) > 0)
        notes += promise.suspects_note(record.suspects, record.detector, false_alarm_rate)
        if flawed_sources:
            learned = [pair.image for pair in prepared.training.defective]
            notes += accounts.catches(record, flawed.images, learned, flawed_sources)
        keep(model := Model(dataclasses.replace(record, notes=tuple(notes))))
    return model
