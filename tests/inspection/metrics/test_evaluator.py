import collections
import dataclasses
import tempfile
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import inspection
from data_pipelines.io import images, masks
from data_pipelines.io.masks import IgnoredArea
from data_pipelines.preprocessing import Preprocessing
from flawbench_core.config import BUDGETS
from flawbench_core.method import Method, Scores
from inspection.metrics.evaluator import Evaluator, PackedMask
from inspection.registry import METHODS


def box(top, bottom, left, right, shape=(20, 30)):
    mask = np.zeros(shape, bool)
    mask[top:bottom, left:right] = True
    return mask


TWO_REGIONS = box(0, 2, 0, 4) | box(10, 12, 10, 12)
# Half of the first true region, and two false pixels.
FOUND = box(0, 2, 0, 2) | box(18, 19, 0, 2)
NOTHING = box(0, 0, 0, 0)


def noisy(truth, seed):
    return np.random.default_rng(seed).normal(truth.astype(float)).astype(np.float32)


def test_a_packed_mask_comes_back_whole():
    mask = np.random.default_rng(0).random((7, 13)) > 0.5
    np.testing.assert_array_equal(PackedMask.of(mask).unpack(), mask)


def test_regions_are_compared_by_rule_and_a_dropped_image_counts_nowhere():
    with Evaluator() as evaluator:
        for index, truth in enumerate([TWO_REGIONS, ~NOTHING, NOTHING]):
            evaluator.add(index, index / 2, noisy(truth, index), {"a": FOUND, "b": NOTHING}, truth)
        evaluator.drop(1)
        assert evaluator.scores == {0: 0, 2: 1}
        assert evaluator.overlaps("a").tolist() == [[4, 14, 0.5], [0, 6, 0]]
        assert evaluator.areas("a").tolist() == [[1, 1, 1], [0, 2, 0]]
        assert evaluator.region_metrics("a") == {"iou": 4 / 14, "overlap": 0.25}
        assert evaluator.region_metrics("b") == {"iou": 0, "overlap": 0}
        totals = [counts.sum(axis=1).tolist() for counts in evaluator.pixel_counts()]
        assert totals == [pytest.approx([588, 12, 2]), [600, 0, 0]]


def test_ignored_pixels_are_not_ranked_and_maps_leave_the_disk(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    ignored, truths = box(0, 20, 20, 30), np.array([TWO_REGIONS, NOTHING])
    maps = np.array([noisy(truth, seed) + 9 * ignored for seed, truth in enumerate(truths)])
    with Evaluator(IgnoredArea.of(ignored)) as evaluator:
        for index, truth in enumerate(truths):
            evaluator.add(index, 0.0, maps[index], {}, truth)
        assert len(list(tmp_path.rglob("*.npy"))) == 2
        found = evaluator.ranking_metrics()["pixel_auroc"]
    expected = roc_auc_score(truths[:, ~ignored].ravel(), maps[:, ~ignored].ravel())
    assert found == pytest.approx(expected, abs=2e-3)
    assert not list(tmp_path.rglob("*.npy"))


def test_without_masks_there_are_only_scores():
    with Evaluator() as evaluator:
        evaluator.add(0, 3.0, noisy(NOTHING, 0), {"a": FOUND}, None)
        assert (evaluator.scores, list(evaluator.pixel_counts())) == ({0: 3}, [])
        assert evaluator.ranking_metrics() == evaluator.region_metrics("a") == {}


@dataclasses.dataclass(frozen=True)
class Config:
    working_size: int = 64
    patch_size: int = 64
    stride: int = 64


@pytest.fixture
def model(monkeypatch, surface):
    """Scores by brightness, and ignores the lowest rows."""

    def score(config, state, image):
        return Scores.of_patches(image.max()[None, None], image[..., 0])

    method = Method("", dict.fromkeys(BUDGETS, Config()), lambda *_: {"a": np.zeros(1)}, score)
    monkeypatch.setitem(METHODS, "memory", method)
    return inspection.fit([surface(n) for n in range(45)], ignore=box(56, 64, 0, 64, (64, 64)))


def test_evaluate_decodes_each_file_once_beyond_the_check_of_masks(
    model, surface, write_image, monkeypatch
):
    spotted = surface(51, spot=(9, 9))
    write_image(Path("good.png"), surface(50))
    write_image(Path("bad.png"), spotted)
    write_image(Path("bad_mask.png"), 255 * (spotted == 255).astype("B"))
    calls, decode, preprocess = collections.Counter(), images.decode, Preprocessing.__call__

    def counted_decode(data, name, **options):
        calls[name.stem] += 1
        return decode(data, name, **options)

    def counted_preprocess(self, pixels):
        calls["preprocessed"] += 1
        return preprocess(self, pixels)

    monkeypatch.setattr(images, "decode", counted_decode)
    monkeypatch.setattr(masks, "decode", counted_decode)
    monkeypatch.setattr(Preprocessing, "__call__", counted_preprocess)
    assert model.evaluate("good.png", "bad.png")["tp"] == 1
    assert calls == {"good": 1, "bad": 1, "preprocessed": 2}
    calls.clear()
    assert model.evaluate("good.png", "bad.png", "bad_mask.png")["pixel_auroc"] > 0.99
    # A mask is held to its image's size before any work.
    assert calls == {"good": 1, "bad": 2, "bad_mask": 1, "preprocessed": 2}


def test_evaluate_names_empty_masks_and_refuses_them_if_there_is_no_other(
    model, surface, write_image
):
    for name, top, bottom in (("marked", 9, 19), ("blank", 0, 0), ("ignored", 58, 62)):
        write_image(Path(f"bad/{name}.png"), surface(50 + top, spot=(9, 9)))
        write_image(Path(f"masks/{name}.png"), 255 * box(top, bottom, 9, 19, (64, 64)).astype("B"))
    found = model.evaluate(surface(49), "bad", "masks")
    assert [Path(name).stem for name in found["empty_masks"]] == ["blank", "ignored"]
    with pytest.raises(inspection.FlawbenchError, match="every mask is empty outside the ignored"):
        model.evaluate(surface(49), "bad/ignored.png", "masks/ignored.png")
