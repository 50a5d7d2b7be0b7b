"""What `fit` takes besides the good images: an ignored area, defects and their masks, parts."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from data_pipelines.datasets.category import require_same_size
from data_pipelines.io.ignored import IgnoredArea
from data_pipelines.io.images import ImageFile, MaskedImage, scan_masks
from data_pipelines.io.sources import (
    Images,
    Sources,
    absolute,
    gather,
    path_of,
    skipped_note,
    with_masks,
)
from flawbench_core.errors import FlawbenchError, describe_size
from inspection.api import screening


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
