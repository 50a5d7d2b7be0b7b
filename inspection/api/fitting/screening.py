"""Checking the images that a user calls good, and saying which are left out."""

import statistics
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from data_pipelines.io.images import ImageFile, scan_each
from data_pipelines.io.masks import IgnoredArea
from data_pipelines.io.sources import Sources, path_of, skipped_note
from data_pipelines.preprocessing import SIZE_RATIO, Preprocessing, is_near
from data_pipelines.validation import InputSpec, is_blank
from flawbench_core.errors import FlawbenchError
from inspection.runtime.progress import Item

# Reading more would only cost time: no method learns from, or calibrates on, so many.
_MOST_READ = 4096
_NAMES_LISTED = 10
# Where this share of the images agree in size or in having colour, the others are strays.
_MAJORITY = 0.85


class Screened(NamedTuple):
    images: list[ImageFile]
    notes: list[str]


def listed(names: Sequence[str], separator: str = ", ") -> str:
    text, more = separator.join(names[:_NAMES_LISTED]), len(names) - _NAMES_LISTED
    return f"{text} and {more} more" if more > 0 else text


def random_sample(items: Sequence[Item], count: int, *, seed: int) -> list[Item]:
    chosen = np.sort(np.random.default_rng(seed).permutation(len(items))[:count])
    return [items[index] for index in chosen]


def _left_out(reasons: Sequence[str]) -> list[str]:
    return [f"Left out, {len(reasons)} in all: {listed(reasons, '; ')}."] if reasons else []


def with_notes(error: object, notes: Iterable[str]) -> FlawbenchError:
    """A lack of images needs the account of those that were left out."""
    return FlawbenchError(" ".join([f"{error}.", *notes]).removesuffix("."))


def read(sources: Sources, ignored: IgnoredArea | None) -> Screened:
    """Leaves out the files that can't be read."""
    images, reasons = [], []
    for source, found in zip(sources.images, scan_each(sources.images, ignored), strict=True):
        if isinstance(found, ImageFile):
            images.append(found)
        else:
            # The notes are saved with the model, which holds no path of this machine.
            reasons.append(str(found).replace(str(path_of(source)), sources.name(path_of(source))))
    return Screened(images, _left_out(reasons))


def read_good(sources: Sources, ignored: IgnoredArea | None, *, seed: int, needed: int) -> Screened:
    notes, most = skipped_note(sources), max(_MOST_READ, 2 * needed)
    if (count := len(sources.images)) > most:
        notes.append(f"Of the {count} good images, a random sample of {most} was read.")
        sources = sources._replace(images=random_sample(sources.images, most, seed=seed))
    images, unread = read(sources, ignored)
    if not images:
        raise with_notes("no good image can be read", notes + unread)
    return Screened(images, notes + unread)


def typical(images: Sequence[ImageFile]) -> Sequence[ImageFile]:
    """Without strays. One image of another size, or in colour, must not decide what is admitted."""
    side = statistics.median_low(min(image.width, image.height) for image in images)
    channels = statistics.mode(image.channels for image in images)
    tests: tuple[Callable[[ImageFile], bool], ...] = (
        lambda image: is_near(min(image.width, image.height), (side, side), SIZE_RATIO),
        lambda image: image.channels == channels,
    )
    for agrees in tests:
        if len(majority := list(filter(agrees, images))) >= _MAJORITY * len(images):
            images = majority
    return images


def _passing(
    images: Sequence[ImageFile], sources: Sources, require: Callable[[str, ImageFile], None]
) -> Screened:
    """Leaves out the images that `require` refuses, given each one's name."""
    kept, reasons = [], []
    for image in images:
        try:
            require(sources.name(image.path), image)
        except FlawbenchError as error:
            reasons.append(str(error))
        else:
            kept.append(image)
    return Screened(kept, _left_out(reasons))


def large_enough(
    images: Sequence[ImageFile], sources: Sources, preprocessing: Preprocessing, patch_size: int
) -> Screened:
    """Leaves out what is smaller than a patch."""

    def require(name: str, image: ImageFile) -> None:
        preprocessing.require_size_fits(name, image.width, image.height, patch_size=patch_size)

    return _passing(images, sources, require)


def admitted(
    images: Sequence[ImageFile],
    sources: Sources,
    input_spec: InputSpec,
    preprocessing: Preprocessing,
    patch_size: int,
) -> Screened:
    """Leaves out what the model would refuse to judge."""

    def require(name: str, image: ImageFile) -> None:
        input_spec.require(name, image, preprocessing)
        preprocessing.require_size_fits(name, image.width, image.height, patch_size=patch_size)

    shown, blanks = [], []
    for image in images:
        if is_blank(*preprocessing.levels(image).exposure, input_spec.exposure):
            blanks.append(sources.name(image.path))
        else:
            shown.append(image)
    kept, refused = _passing(shown, sources, require)
    notes = [f"Left out as blank frames: {listed(blanks)}."] if blanks else []
    if not kept:
        raise with_notes("no good image can be used", notes + refused)
    return Screened(kept, notes + refused)
