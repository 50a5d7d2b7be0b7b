"""Fitting a model to a user's photographs."""

import contextlib
import dataclasses
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

import filelock
import platformdirs

from data_pipelines.datasets.category import TrainingFiles, require_one_label
from data_pipelines.duplicates import Seen, groups_of
from data_pipelines.io import atomic
from data_pipelines.io.appearance import WHITE_16_BIT
from data_pipelines.io.images import ImageFile
from data_pipelines.io.sources import Images, Sources, gather
from data_pipelines.preprocessing import usual_peak
from data_pipelines.validation import InputSpec
from flawbench_core.config import BUDGETS, Config
from flawbench_core.errors import FlawbenchError, describe_size
from flawbench_core.method import Method
from inspection import default_fit
from inspection.api import fit_summary, inputs, screening
from inspection.api.false_alarm_rate import require_enough, require_rate, suspects_note
from inspection.api.model import Model
from inspection.api.system_errors import system_errors_as_ours
from inspection.calibration import scores_needed
from inspection.default_fit import Fitted
from inspection.registry import DEFAULT_METHOD, METHODS
from inspection.runtime import distributed
from inspection.runtime.devices import default_budget, describe_device
from inspection.settings import SEED_LIMIT, parse_settings, require_known, with_users_settings
from inspection.splits import images_for_a_score, one_per_group, without_some_defects
from inspection.training.preparation import Prepared, prepare, preprocessing_for


def _config(method: Method, budget: str, settings: Mapping[str, object]) -> Config:
    require_known("budget", [budget], BUDGETS)
    config = method.budgets[budget]
    assignments = (f"{key}={value}" for key, value in settings.items())
    return with_users_settings(config, parse_settings(assignments, [config]))


def _require_threshold(prepared: Prepared, rate: float | None, notes: Sequence[str]) -> None:
    """Before any training, so that a user who needs more images does not wait for the news."""
    groups, scored = prepared.split.groups, len(prepared.split.calibration)
    count, one_in = len(set(groups.values())), images_for_a_score(prepared.method)
    noun = "parts" if count < len(groups) else "images"
    try:
        require_enough(rate, scored, count, one_in=one_in, noun=noun)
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
    distributed.from_leader(lambda: atomic.require_writable(folder, "cache"))
    if not distributed.is_leader():
        yield folder
        return
    folder.parent.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(folder.with_suffix(".lock")):
        yield folder
        shutil.rmtree(folder, ignore_errors=True)


def _model(
    method: str,
    fitted: Fitted,
    prepared: Prepared,
    input_spec: InputSpec,
    sources: Sources,
    rate: float | None,
) -> Model:
    """It knows images by their names in `sources`, so that it holds no path of this machine."""
    held_out = {Path(sources.name(path)): good for path, good in fitted.detector.held_out.items()}
    seen = [*prepared.training.good, *(pair.image for pair in prepared.training.defective)]
    if prepared.method.memory_bank:
        seen += prepared.split.groups
    return Model(
        method,
        dataclasses.replace(fitted.detector, held_out=held_out),
        input_spec,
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
    require_rate(false_alarm_rate)
    if not 0 <= seed < SEED_LIMIT:
        raise FlawbenchError(f"the seed is a number from 0 to {SEED_LIMIT - 1}, not {seed}")
    if chosen.supervised and (defective is None or masks is None):
        raise FlawbenchError(f"{method} learns from defects: it needs --defective and --masks")

    good_sources, ignored = gather(good, "good image"), inputs.ignored_area(ignore)
    defective_sources = None if defective is None else gather(defective, "defective image")
    needed = scores_needed(false_alarm_rate) * images_for_a_score(chosen)
    images, notes = screening.read_good(good_sources, ignored, seed=seed, needed=needed)
    examples = inputs.read_defective(defective_sources, masks, ignored, learns=chosen.supervised)
    require_one_label(images, examples.images)
    inputs.require_ignored_fits(ignored, images)
    taught = examples.images if chosen.supervised else ()

    typical = [*screening.typical(images), *taught]
    _require_white(white_level, typical)
    preprocessing = preprocessing_for(chosen, config, typical, ignored, int(white_level or 0))
    usual = InputSpec.for_training(typical, preprocessing)
    images, refused = screening.admitted(
        images, good_sources, usual, preprocessing, config.patch_size
    )
    if defective_sources and taught:
        examples = examples.only(
            screening.large_enough(taught, defective_sources, preprocessing, config.patch_size)
        )
        taught = examples.images
    input_spec = InputSpec.for_training(
        [*images, *taught], preprocessing, stretches=chosen.stretches
    )

    named = inputs.groups_by_folder(good_sources, defective_sources) if group_by_folder else {}
    groups = groups_of([*images, *taught], named)
    files = TrainingFiles(good_sources.root, tuple(images), examples.masked, groups)
    prepared = prepare(
        chosen,
        config,
        without_some_defects(files, seed),
        seed=seed,
        most_scored=max(default_fit.MOST_SCORED, needed),
        preprocessing=preprocessing,
    )
    prepared = prepared._replace(split=one_per_group(prepared.split, seed))
    notes += [*refused, *examples.notes, *fit_summary.copies(prepared.split, len(images))]
    _require_threshold(prepared, false_alarm_rate, notes)
    divided = [(image.digest, group) for image, group in prepared.split.groups.items()]
    distributed.require_same(prepared.training.identity, divided, config, false_alarm_rate)
    announce(
        f"Fitting {method} on {describe_device()}, budget {budget}, to {len(images)} good images. "
        f"Their usual size is {describe_size(*input_spec.size)}."
    )

    with _checkpoints(prepared) as folder:
        fitted = default_fit.fit(prepared, cache_dir=folder, label=method, rate=false_alarm_rate)
        model = _model(method, fitted, prepared, input_spec, good_sources, false_alarm_rate)
        notes += fit_summary.use_of_images(prepared, fitted)
        notes += fit_summary.choices(fitted.detector, has_16_bits=usual_peak(typical) > 0)
        notes += suspects_note(model.suspects, model.detector, false_alarm_rate)
        if defective_sources:
            learned = [pair.image for pair in prepared.training.defective]
            notes += fit_summary.catches(model, examples.images, learned, defective_sources)
        keep(model := dataclasses.replace(model, notes=tuple(notes)))
    return model
