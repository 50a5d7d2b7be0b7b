"""One kind of surface in a data set: images to train on, and labelled ones to test."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path

from data_pipelines.io.images import ImageFile, MaskedImage, scan_images, scan_masks
from flawbench_core.errors import FlawbenchError, describe_size

GOOD = "good"
# The kind of every defect in a set that names none.
DEFECT = "defect"


@dataclasses.dataclass(frozen=True)
class Sample:
    """A test image.

    Attributes:
        kind: `GOOD`, or the kind of defect.
        position: Its place among the sorted files of its kind, or its part's among the parts.
            Settings may be chosen on the even positions; the odd ones are only ever reported.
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
class TrainingFiles:
    """What a detector may learn from.

    Attributes:
        root: The folder to name in a message.
        groups: For the photographs that share a physical part, its name.
    """

    root: Path
    good: tuple[ImageFile, ...]
    defective: tuple[MaskedImage, ...] = ()
    groups: Mapping[Path, str] = dataclasses.field(default_factory=dict)

    @property
    def images(self) -> tuple[ImageFile, ...]:
        return self.good + tuple(pair.image for pair in self.defective)


@dataclasses.dataclass(frozen=True)
class DatasetStats:
    """How many images there are, and their (width, height) sizes.

    Without training images, it counts a whole set, however that is split.
    """

    train: int
    good: int
    defective: int
    sizes: frozenset[tuple[int, int]]
    train_defective: int = 0

    def matches(self, official: "DatasetStats") -> bool:
        counts = (self.train, self.good, self.defective)
        if not official.train:
            counts = (0, self.train + self.good, self.train_defective + self.defective)
        is_as_many = counts == (official.train, official.good, official.defective)
        return is_as_many and self.sizes <= official.sizes


@dataclasses.dataclass(frozen=True)
class Category:
    """Every file in a category has been read and checked.

    Attributes:
        official: The counts of the published set, where we know it.
        leaked: How many training files were left out because they repeat a test image.
        splits: For a set that is published undivided, and so has all its images in `test`: the
            folds of each way to divide it. The usual way has the empty name.
        split_note: How the images are divided, in a sentence.
        terms: Its data set's credit and licence.
    """

    name: str
    train: TrainingFiles
    test: tuple[Sample, ...]
    official: DatasetStats | None
    leaked: int = 0
    splits: Mapping[str, tuple["Category", ...]] = dataclasses.field(default_factory=dict)
    split_note: str = ""
    terms: str = ""

    @property
    def root(self) -> Path:
        return self.train.root

    @property
    def images(self) -> tuple[ImageFile, ...]:
        return self.train.images + tuple(sample.image for sample in self.test)

    @property
    def defect_kinds(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(sample.kind for sample in self.test if sample.defective))

    @property
    def has_masks(self) -> bool:
        """False for a set that says which test images are defective, but not where."""
        return all(sample.mask for sample in self.test if sample.defective)

    @property
    def stats(self) -> DatasetStats:
        good = sum(not sample.defective for sample in self.test)
        sizes = frozenset((image.width, image.height) for image in self.images)
        train = self.train
        return DatasetStats(
            len(train.good), good, len(self.test) - good, sizes, len(train.defective)
        )

    def folds(self, split: str = "") -> tuple["Category", ...]:
        """Each has its own images to train on and to test. None if there is no such split."""
        return self.splits.get(split, () if split else (self,))


def require_same_size(image: ImageFile, mask: ImageFile) -> None:
    if (mask.width, mask.height) != (image.width, image.height):
        raise FlawbenchError(
            f"the mask {mask.path} is {describe_size(mask.width, mask.height)}, "
            f"but its image is {describe_size(image.width, image.height)}"
        )


def read_masked(masks: Mapping[Path, Path]) -> tuple[MaskedImage, ...]:
    """Reads images and their masks, which are keyed by image."""
    pairs = tuple(map(MaskedImage, scan_images(list(masks)), scan_masks(list(masks.values()))))
    for pair in pairs:
        require_same_size(*pair)
    return pairs


def require_one_label(good: Sequence[ImageFile], defective: Sequence[ImageFile]) -> None:
    by_digest = {image.digest: image for image in good}
    for image in defective:
        if twin := by_digest.get(image.digest):
            raise FlawbenchError(f"{image.path} is the same picture as {twin.path}")


def read_category(
    name: str,
    root: Path,
    *,
    train: Sequence[Path],
    test: Mapping[str, Sequence[Path]],
    masks: Mapping[Path, Path] | None = None,
    groups: Mapping[Path, str] | None = None,
    official: DatasetStats | None = None,
) -> Category:
    """Reads and checks the files that a loader found.

    Args:
        name: The category's.
        root: Its folder, for messages.
        train: The training images. One is defective if it has a mask.
        test: The test images by their kind, which is "good" or names a defect.
        masks: By image.
        groups: By image: a name that all photographs of one physical part share.
        official: The counts of the published set, for a note on how a copy differs.
    """
    train = [Path(path) for path in train]
    test = {kind: [Path(path) for path in paths] for kind, paths in test.items()}
    masks = {Path(image): Path(mask) for image, mask in (masks or {}).items()}
    groups = {Path(image): group for image, group in (groups or {}).items()}
    # A path that is spelt in another way must not quietly lose its mask or its part.
    if unknown := {*masks, *groups}.difference(train, *test.values()):
        raise FlawbenchError(f"{min(unknown)} has a mask or a group, but is not in train or test")
    tested_groups = {groups[x] for paths in test.values() for x in paths if x in groups}
    if shared := next((x for x in train if groups.get(x) in tested_groups), None):
        raise FlawbenchError(f"{shared} trains, but its part {groups[shared]} is tested on")
    masked = {pair.image.path: pair for pair in read_masked(masks)}
    bare = [path for paths in test.values() for path in paths if path not in masked]
    unmasked = dict(zip(bare, scan_images(bare), strict=True))
    samples = [
        Sample(masked[path].image, kind, position, masked[path].mask)
        if path in masked
        else Sample(unmasked[path], kind, position, None)
        for kind, paths in test.items()
        for position, path in enumerate(paths)
    ]
    require_one_label(*([s.image for s in samples if s.defective == d] for d in (False, True)))
    tested = {sample.image.digest for sample in samples}
    good = scan_images([path for path in train if path not in masked])
    defective = [masked[path] for path in train if path in masked]
    require_one_label(good, [pair.image for pair in defective])
    files = TrainingFiles(
        root,
        tuple(image for image in good if image.digest not in tested),
        tuple(pair for pair in defective if pair.image.digest not in tested),
        groups,
    )
    if not train:
        raise FlawbenchError(f"{root} has no training images")
    if not files.images:
        raise FlawbenchError(f"every training image in {root} is a copy of a test image")
    return Category(name, files, tuple(samples), official, leaked=len(train) - len(files.images))
