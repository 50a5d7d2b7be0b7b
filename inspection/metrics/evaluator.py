"""Predictions against the truth, one image at a time: for tables and `flawbench evaluate`."""

import tempfile
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from data_pipelines.io.masks import IgnoredArea
from inspection.metrics import pixel_metrics
from inspection.metrics.pixel_metrics import AUPRO_LIMIT, PIXELS_SAMPLED, Areas, Overlap
from inspection.regions import enlarge, label_regions


class PackedMask(NamedTuple):
    """A boolean mask in a few kilobytes, so that its file need not be decoded again."""

    shape: tuple[int, ...]
    bits: bytes

    @classmethod
    def of(cls, mask: np.ndarray) -> Self:
        return cls(mask.shape, zlib.compress(np.packbits(mask).tobytes(), 1))

    def unpack(self) -> np.ndarray:
        bits = np.frombuffer(zlib.decompress(self.bits), np.uint8)
        return np.unpackbits(bits, count=np.prod(self.shape)).view(bool).reshape(self.shape)


class _Compared(NamedTuple):
    truth: PackedMask
    true_regions: int
    map_size: int
    overlaps: dict[str, Overlap]
    areas: dict[str, Areas]


def scratch_folder() -> tempfile.TemporaryDirectory[str]:
    """For arrays that would make memory grow with the number of images."""
    # On Windows a virus scanner may still hold a file open.
    return tempfile.TemporaryDirectory(ignore_cleanup_errors=True)


class Evaluator:
    """A context, because maps wait on disk until all of them can be ranked together.

    Results come in the order in which the images were added. Those about pixels and regions cover
    the images that came with a true mask.

    Args:
        ignored: An area whose pixels count as neither good nor defective.
        equal_shares: If not 0, the pixels that place the bins come in this many equal shares, one
            from each map. Otherwise each map gives in proportion to its size.

    Attributes:
        scores: By the image's index.
    """

    def __init__(self, ignored: IgnoredArea | None = None, *, equal_shares: int = 0) -> None:
        self._ignored, self._equal_shares = ignored, equal_shares
        self._compared: dict[int, _Compared] = {}
        self.scores: dict[int, float] = {}

    def __enter__(self) -> Self:
        self._folder = scratch_folder()
        return self

    def __exit__(self, *exception: object) -> None:
        self._folder.cleanup()

    def _map_path(self, index: int) -> Path:
        return Path(self._folder.name) / f"{index}.npy"

    def add(
        self,
        index: int,
        score: float,
        anomaly_map: np.ndarray,
        regions: Mapping[str, np.ndarray],
        truth: np.ndarray | None,
    ) -> None:
        """Takes one image's prediction.

        Args:
            index: The caller's number for the image.
            score: The image's score.
            anomaly_map: At any size. It is enlarged to the true mask's.
            regions: What each decision rule detects, by its name: booleans of that mask's shape.
            truth: (height, width) booleans that mark nothing in the ignored area, or None for a
                set without masks.
        """
        if truth is not None:
            compared = _Compared(
                PackedMask.of(truth),
                int(label_regions(truth).max()) if truth.any() else 0,
                anomaly_map.size,
                {rule: pixel_metrics.overlap(found, truth) for rule, found in regions.items()},
                {rule: pixel_metrics.match_areas(found, truth) for rule, found in regions.items()},
            )
            np.save(self._map_path(index), anomaly_map)
            self._compared[index] = compared
        self.scores[index] = score

    def drop(self, index: int) -> None:
        """Forgets an image, if it was added."""
        self.scores.pop(index, None)
        self._compared.pop(index, None)

    def overlaps(self, rule: str) -> np.ndarray:
        """(images, 3): the fields of `Overlap`."""
        return np.array([image.overlaps[rule] for image in self._compared.values()])

    def areas(self, rule: str) -> np.ndarray:
        """(images, 3): the fields of `Areas`."""
        return np.array([image.areas[rule] for image in self._compared.values()])

    def _bin_edges(self) -> np.ndarray:
        sizes = {index: image.map_size for index, image in self._compared.items()}
        steps = {i: 1 + size * self._equal_shares // PIXELS_SAMPLED for i, size in sizes.items()}
        return pixel_metrics.bin_edges(
            (np.load(self._map_path(index)).ravel()[::step] for index, step in steps.items()),
            pixels=sum(len(range(0, sizes[index], step)) for index, step in steps.items()),
        )

    def pixel_counts(self) -> Iterator[np.ndarray]:
        """Each image's (3, bins) counts from `count_pixels`, in bins that all images share."""
        if not self._compared:
            return
        edges = self._bin_edges()
        for index, image in self._compared.items():
            anomaly_map, left_out = enlarge(np.load(self._map_path(index)), image.truth.shape), 0
            if self._ignored:
                # Ignored pixels go to the lowest bin, and are taken out of it again.
                ignored = self._ignored.mask(anomaly_map.shape)
                anomaly_map[ignored], left_out = -np.inf, int(ignored.sum())
            counts = pixel_metrics.count_pixels(anomaly_map, image.truth.unpack(), edges)
            counts[0, 0] -= left_out
            yield counts

    def region_metrics(self, rule: str) -> dict[str, float]:
        """The mean "iou" over images with true regions, and the mean "overlap" over the regions."""
        marked = [image for image in self._compared.values() if image.true_regions]
        if not marked:
            return {}
        overlaps = [image.overlaps[rule] for image in marked]
        covered = np.sum([overlap.covered_regions for overlap in overlaps])
        return {
            "iou": float(np.mean([overlap.iou for overlap in overlaps])),
            "overlap": float(covered / sum(image.true_regions for image in marked)),
        }

    def ranking_metrics(self) -> dict[str, float]:
        """The "pixel_auroc" and "aupro" of all images, if they have good and defective pixels."""
        if not any(image.true_regions for image in self._compared.values()):
            return {}
        good, defective, regions = np.asarray(sum(self.pixel_counts()))
        if not good.any():
            return {}
        return {
            "pixel_auroc": float(pixel_metrics.area_under_curve(good, defective)),
            "aupro": float(pixel_metrics.area_under_curve(good, regions, limit=AUPRO_LIMIT)),
        }
