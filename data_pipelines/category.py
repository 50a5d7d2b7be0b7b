"""One kind of surface in a data set: good images to train on, and labelled ones to test."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path

from data_pipelines.errors import FlawbenchError
from data_pipelines.images import ImageFile, survey

GOOD = "good"


@dataclasses.dataclass(frozen=True)
class Sample:
    """A test image.

    Attributes:
        kind: `GOOD`, or the kind of defect.
        position: Its place among the sorted files of its kind. Settings may be chosen on the
            even positions; the odd ones are only ever reported.
    """

    image: ImageFile
    kind: str
    position: int
    mask: ImageFile | None

    @property
    def defective(self) -> bool:
        return self.kind != GOOD

    @property
    def half(self) -> str:
        return "odd" if self.position % 2 else "even"


@dataclasses.dataclass(frozen=True)
class Census:
    """How many images there are, and their (width, height) sizes."""

    train: int
    good: int
    defective: int
    sizes: frozenset[tuple[int, int]]


@dataclasses.dataclass(frozen=True)
class Category:
    """Every file in a category has been read and checked.

    Attributes:
        official: The census of the published set, where we know it.
        leaked: How many training files were left out because they repeat a test image.
    """

    name: str
    root: Path
    train: tuple[ImageFile, ...]
    test: tuple[Sample, ...]
    official: Census | None
    leaked: int

    @property
    def images(self) -> tuple[ImageFile, ...]:
        return self.train + tuple(sample.image for sample in self.test)

    @property
    def defect_kinds(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(sample.kind for sample in self.test if sample.defective))

    @property
    def census(self) -> Census:
        good = sum(not sample.defective for sample in self.test)
        sizes = frozenset((image.width, image.height) for image in self.images)
        return Census(len(self.train), good, len(self.test) - good, sizes)


def read_category(
    name: str,
    root: Path,
    *,
    train: Sequence[Path],
    test: Mapping[str, Sequence[Path]],
    masks: Mapping[Path, Path],
    official: Census | None,
) -> Category:
    """Reads the files that a loader found. `test` is keyed by kind, and `masks` by image."""
    mask_files = dict(zip(masks, survey(list(masks.values())), strict=True))
    samples = tuple(
        Sample(image, kind, position, mask_files.get(image.path))
        for kind, paths in test.items()
        for position, image in enumerate(survey(paths))
    )
    images = {sample.image.path: sample.image for sample in samples}
    for path, mask in mask_files.items():
        if (mask.width, mask.height) != (images[path].width, images[path].height):
            raise FlawbenchError(
                f"the mask {mask.path} is {mask.width}x{mask.height}, "
                f"but its image is {images[path].width}x{images[path].height}"
            )
    good = {sample.image.digest: sample.image for sample in samples if not sample.defective}
    for sample in samples:
        if sample.defective and (twin := good.get(sample.image.digest)):
            raise FlawbenchError(f"{sample.image.path} is the same picture as {twin.path}")
    test_digests = {sample.image.digest for sample in samples}
    unseen = tuple(image for image in survey(train) if image.digest not in test_digests)
    if not unseen:
        raise FlawbenchError(f"every training image in {root} is a copy of a test image")
    return Category(name, root, unseen, samples, official, leaked=len(train) - len(unseen))
