"""The first step of a fit: reading a user's images and masks, and settling which are used."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from data_pipelines.datasets.category import TrainingFiles, require_one_label, require_same_size
from data_pipelines.duplicates import groups_of
from data_pipelines.io.appearance import WHITE_16_BIT
from data_pipelines.io.images import ImageFile, MaskedImage, scan_masks
from data_pipelines.io.masks import IgnoredArea
from data_pipelines.io.sources import (
    Images,
    Sources,
    absolute,
    gather,
    path_of,
    skipped_note,
    with_masks,
)
from data_pipelines.preprocessing import Preprocessing, usual_peak
from data_pipelines.validation import InputSpec
from flawbench_core.config import Config
from flawbench_core.errors import FlawbenchError, describe_size
from flawbench_core.method import Method
from inspection.api.fitting import screening
from inspection.training.preparation import preprocessing_for


def ignored_area(ignore: Images | None) -> IgnoredArea | None:
    if ignore is None:
        return None
    sources = gather(ignore, "ignore mask", are_masks=True).images
    mask, *others = scan_masks(sources, of_defects=False)
    if others:
        raise FlawbenchError(f"--ignore takes one mask, not {1 + len(others)}")
    if (marks := mask.marks()).all():
        raise FlawbenchError(f"{mask.path} would ignore everything: only its black areas count")
    return IgnoredArea.of(marks) if marks.any() else None


def require_ignored_fits(ignored: IgnoredArea | None, images: Sequence[ImageFile]) -> None:
    if ignored and (ignored.width, ignored.height) not in {(x.width, x.height) for x in images}:
        raise FlawbenchError(
            f"the --ignore mask is {describe_size(ignored.width, ignored.height)}, "
            f"but the images are {describe_size(images[0].width, images[0].height)}"
        )


class Defective(NamedTuple):
    """The defective images that can be read, those of them with masks, and notes on the rest."""

    images: tuple[ImageFile, ...] = ()
    masked: tuple[MaskedImage, ...] = ()
    notes: tuple[str, ...] = ()

    def only(self, screened: screening.Screened) -> "Defective":
        if not (kept := set(screened.images)):
            raise screening.with_notes("no defective image can be used", screened.notes)
        masked = tuple(pair for pair in self.masked if pair.image in kept)
        return Defective(tuple(screened.images), masked, (*self.notes, *screened.notes))


def read_defective(
    defective: Sources | None, masks: Images | None, ignored: IgnoredArea | None, *, learns: bool
) -> Defective:
    if defective is None:
        if masks is not None:
            raise FlawbenchError("--masks needs --defective")
        return Defective()
    images, unread = screening.read(defective, ignored)
    if masks is None:
        return Defective(tuple(images), (), (*skipped_note(defective), *unread))
    by_path, marks = {image.path: image for image in images}, gather(masks, "mask", are_masks=True)
    paired = with_masks(defective, marks, unreadable=set(defective.files) - by_path.keys())
    truths = {by_path[path_of(image)]: mask for image, mask in paired if path_of(image) in by_path}
    pairs = tuple(map(MaskedImage, truths, scan_masks(list(truths.values()))))
    for pair in pairs:
        require_same_size(*pair)
        if learns and ignored and ignored.mask((marked := pair.mask.marks()).shape)[marked].all():
            raise FlawbenchError(f"{pair.mask.path} marks nothing outside the ignored area")
    used = set(map(absolute, marks.files))
    skipped = {path: why for path, why in defective.skipped.items() if absolute(path) not in used}
    return Defective(
        tuple(truths), pairs, (*skipped_note(defective._replace(skipped=skipped)), *unread)
    )


def groups_by_folder(*labelled: Sources | None) -> dict[Path, str]:
    """A subfolder of one name is one part, under either label. A loose image is its own part."""
    return {
        path: folder.parts[0]
        for sources in filter(None, labelled)
        for path in sources.files
        if (folder := Path(sources.name(path)).parent).parts and not folder.anchor
    }


@dataclasses.dataclass(frozen=True)
class Scan:
    """The images that a model can be fitted to.

    Attributes:
        good_sources: All that the user gave as good, for the files' names.
        defective: Those that can be read, with or without masks.
        notes: Which images are left out, and why.
    """

    files: TrainingFiles
    good_sources: Sources
    defective: Sequence[ImageFile]
    defective_sources: Sources | None
    preprocessing: Preprocessing
    input_spec: InputSpec
    has_16_bits: bool
    notes: tuple[str, ...]


def _require_white(white_level: int | None, peak: int) -> None:
    if white_level is not None and not (least := max(peak, 1)) <= white_level <= WHITE_16_BIT:
        raise FlawbenchError(f"the white level must be from {least} to {WHITE_16_BIT}")


def scan(
    method: Method,
    config: Config,
    good: Images,
    defective: Images | None,
    masks: Images | None,
    *,
    ignore: Images | None,
    group_by_folder: bool,
    white_level: int | None,
    needed: int,
    seed: int,
) -> Scan:
    """The arguments are those of `fit`. `needed` good images are read at least, if there are."""
    good_sources, ignored = gather(good, "good image"), ignored_area(ignore)
    defective_sources = None if defective is None else gather(defective, "defective image")
    images, unread = screening.read_good(good_sources, ignored, seed=seed, needed=needed)
    examples = read_defective(defective_sources, masks, ignored, learns=method.supervised)
    require_one_label(images, examples.images)
    require_ignored_fits(ignored, images)

    # The majority sets the scale and the white level, and a stray is then measured against it.
    taught = examples.images if method.supervised else ()
    typical = [*screening.typical(images), *taught]
    _require_white(white_level, peak := usual_peak(typical))
    preprocessing = preprocessing_for(method, config, typical, ignored, int(white_level or 0))
    majority = InputSpec.for_training(typical, preprocessing)
    images, refused = screening.admitted(
        images, good_sources, majority, preprocessing, config.patch_size
    )
    if defective_sources and taught:
        examples = examples.only(
            screening.large_enough(taught, defective_sources, preprocessing, config.patch_size)
        )
        taught = examples.images

    used = [*images, *taught]
    named = groups_by_folder(good_sources, defective_sources) if group_by_folder else {}
    return Scan(
        TrainingFiles(good_sources.root, tuple(images), examples.masked, groups_of(used, named)),
        good_sources,
        examples.images,
        defective_sources,
        preprocessing,
        InputSpec.for_training(used, preprocessing, stretches=method.stretches),
        has_16_bits=peak > 0,
        notes=(*unread, *refused, *examples.notes),
    )
