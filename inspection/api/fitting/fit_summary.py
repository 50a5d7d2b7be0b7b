"""What a fit has done, in sentences for the user."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy import stats

from data_pipelines.io.images import ImageFile, Picture
from data_pipelines.io.sources import Sources
from inspection.api.false_alarm_rate import suspects_note
from inspection.api.fitting.scanning import Scan
from inspection.api.fitting.screening import listed
from inspection.api.model import Model
from inspection.api.results import Result, inspect_each
from inspection.default_fit import Fitted
from inspection.detector import Detector
from inspection.splits import CalibrationSplit
from inspection.training.preparation import Prepared

_SIGNIFICANCE = 0.05


def images_left_out(scan: Scan, split: CalibrationSplit) -> Iterator[str]:
    yield from scan.notes
    given = len(scan.files.good)
    distinct, groups = len(split.groups), len(set(split.groups.values()))
    if distinct < given:
        yield f"Copies and near-copies count once: {distinct} of the {given} images differ."
    if groups < distinct:
        yield (
            f"Images of one part count once, even when flipped, turned or zoomed: the {given} "
            f"images show {groups} parts."
        )


def _use_of_images(prepared: Prepared, fitted: Fitted) -> Iterator[str]:
    distinct, learned = len(prepared.split.groups), len(fitted.learned)
    if not prepared.method.memory_bank:
        held_out = len(prepared.split.calibration)
        yield f"It trained on {learned} good images, and held out {held_out} for the threshold."
    elif len(prepared.training.good) < distinct:
        yield f"It stores features of a varied sample of {learned} of the {distinct} good images."
    elif learned < distinct:
        yield f"It stores features of {learned} of the {distinct} good images."
    else:
        yield f"It stores features of all {learned} good images."
    if count := len({image.path for image in fitted.learned}.intersection(fitted.suspects)):
        yield f"It learned from {count} of the images that look defective."
    elif fitted.suspects:
        yield "It learned from none of the images that look defective."
    if len(fitted.checked) < distinct:
        yield f"A sample of {len(fitted.checked)} good images was checked for defects."


def _inspect(model: Model, images: Sequence[ImageFile]) -> list[Result]:
    sources = [x.path if x.held is None else Picture(x.path, x.held) for x in images]
    return [result for result, _ in inspect_each(model, sources)]


def _caught(results: Sequence[Result], sources: Sources, kind: str) -> str:
    caught = sum(result.verdict == "defective" for result in results)
    sentence = f"It catches {caught} of the {len(results)} {kind}."
    for verdict, heading in (("good", "Missed"), ("error", "Could not be judged")):
        if names := [sources.name(x.path) for x in results if x.verdict == verdict]:
            sentence += f" {heading}: {listed(names)}."
    return sentence


def _against_chance(model: Model, held_out: Sequence[Result]) -> Iterator[str]:
    good = [x.score for x in model.detector.held_out.values()]
    if not (defective := [x.score for x in held_out if np.isfinite(x.score)]):
        return
    test = stats.mannwhitneyu(defective, good, alternative="greater")
    yield f"On held-out images, its AUROC is {test.statistic / len(defective) / len(good):.2f}."
    if not test.pvalue <= _SIGNIFICANCE:
        yield (
            "These images don't show that it is better than chance. Add defective images, or use "
            "the default method, before you rely on it."
        )


def _catches(
    model: Model, defective: Sequence[ImageFile], learned: Sequence[ImageFile], sources: Sources
) -> Iterator[str]:
    """What the model makes of the defective images, of which it has trained on `learned`."""
    trained_on = set(learned)
    unseen = _inspect(model, [image for image in defective if image not in trained_on])
    if unseen and learned:
        yield _caught(unseen, sources, "held-out defective images")
        yield from _against_chance(model, unseen)
    elif unseen:
        yield _caught(unseen, sources, "defective images")
    elif learned:
        yield _caught(_inspect(model, learned), sources, "defective images that it trained on")
        yield "They are too few to hold any out, so nothing shows that it finds new defects."


def _choices(fitted: Detector, *, has_16_bits: bool) -> Iterator[str]:
    if has_16_bits:
        white = fitted.preprocessing.white_16_bit
        yield f"White is {white} in 16-bit files. If your camera's is not, give --white_level."
    if fitted.method.summary and (summary := fitted.method.summary(fitted.state)):
        yield summary


def summarise(model: Model, scan: Scan, prepared: Prepared, fitted: Fitted) -> tuple[str, ...]:
    notes = [
        *images_left_out(scan, prepared.split),
        *_use_of_images(prepared, fitted),
        *_choices(fitted.detector, has_16_bits=scan.has_16_bits),
        *suspects_note(model.suspects, model.detector, model.asked_rate),
    ]
    if scan.defective_sources:
        learned = [pair.image for pair in prepared.training.defective]
        notes += _catches(model, scan.defective, learned, scan.defective_sources)
    return tuple(notes)
