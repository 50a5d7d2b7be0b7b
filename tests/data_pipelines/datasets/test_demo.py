import jax
import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from anomaly.autoencoder.scoring import compare
from data_pipelines.datasets.demo import textures
from data_pipelines.datasets.demo.defects import DEFECTS
from data_pipelines.datasets.demo.sets import CATEGORIES, write_demo_set
from data_pipelines.datasets.loaders import mvtec
from data_pipelines.io.images import read_pixels
from data_pipelines.transforms.patches import inspect_in_patches


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    write_demo_set(folder, train=1, good=12, per_defect=3)
    return {name: mvtec.load(name, folder / name) for name in CATEGORIES}


def test_has_a_colour_and_a_grey_category_with_small_masked_defects(demo):
    assert {name: category.train.good[0].channels for name, category in demo.items()} == {
        "demo_weave": 3,
        "demo_mesh": 1,
    }
    for category in demo.values():
        assert {sample.kind for sample in category.test} == {"good", *DEFECTS}
        assert all(0 < s.mask.marks().mean() < 0.02 for s in category.test if s.mask)


def test_the_seed_decides_the_images(tmp_path):
    def files(name, seed):
        write_demo_set(tmp_path / name, seed=seed, train=1, good=1, per_defect=1)
        return [path.read_bytes() for path in sorted((tmp_path / name).rglob("*.png"))]

    assert files("a", 0) == files("b", 0) != files("c", 1)


@pytest.mark.parametrize("defect", DEFECTS.values())
def test_a_mask_marks_what_its_defect_changed(defect):
    generator = np.random.default_rng(0)
    surface = textures.mesh(generator)
    image, mask = defect(generator, surface)
    change = abs(image - surface(textures.positions()))[..., 0]
    assert change[mask].sum() > 0.85 * change.sum() > 0


BROKEN_MODELS = {
    "flat": lambda patches: 0 * patches + 0.5,
    "copy": lambda patches: patches,
    "shifted": lambda patches: jax.numpy.roll(patches, 3, axis=1),
}


@pytest.mark.parametrize("model", BROKEN_MODELS.values(), ids=BROKEN_MODELS)
def test_a_broken_model_scores_badly(demo, model):
    compare_all = jax.vmap(lambda patch, rebuilt: compare(patch, rebuilt, rim=3, smoothing=0))
    inspect = jax.jit(lambda patches: compare_all(patches, model(patches)))
    for category in demo.values():
        images = [read_pixels(sample.image.path) / np.float32(255) for sample in category.test]
        found = [inspect_in_patches(inspect, x, size=128, stride=64, rim=3) for x in images]
        scores = [findings.values.max() for findings in found]
        assert roc_auc_score([sample.kind != "good" for sample in category.test], scores) < 0.75
