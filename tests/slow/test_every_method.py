"""Each registered method, with real weights and a few steps of training, from fit to export."""

import json
import subprocess
import sys

import cv2
import numpy as np
import pytest

import inspection
from inspection.registry import METHODS

pytestmark = pytest.mark.slow

SHAPE = (200, 230)
FEW_STEPS = {
    "steps": 8,
    "dec_steps": 2,
    "kmeans_vectors": 500,
    "working_size": 160,
    "search_steps": 3,
    "patches": 500,
}
WITH_JAX_ALONE = """
import json, sys, jax, numpy
sys.modules.update(dict.fromkeys(["inspection", "data_pipelines", "flax", "cv2", "orbax"]))
model = jax.export.deserialize(bytearray(open("exported", "rb").read()))
found = [model.call(image[..., None]) for image in numpy.load("images.npy")]
print(json.dumps([(int(x["verdict"]), float(x["score"])) for x in found]))
"""


def few_steps(name):
    return {key: x for key, x in FEW_STEPS.items() if key in vars(METHODS[name].budgets["quick"])}


@pytest.mark.parametrize("name", METHODS)
def test_it_keeps_the_contract(name):
    # A few steps teach a network nothing. The regression holds that it learns.
    trains = "steps" in (settings := few_steps(name))
    assert inspection.check_method(name, settings=settings, finds_defects=not trains) is None


@pytest.mark.parametrize("name", ["sae_dec", "tsdnet_fused", "memory"])
def test_scores_survive_refitting_and_saving_exactly_and_exporting_needs_only_jax(name, surface):
    good = [surface(number, shape=SHAPE) for number in range(10)]
    bad = [surface(20 + n, shape=SHAPE, spot=(30 * n, 50)) for n in range(4)]
    settings = few_steps(name)
    options = {"method": name, "budget": "quick", "settings": settings, "false_alarm_rate": 0.4}
    model, again = (inspection.fit(good, bad, [x == 255 for x in bad], **options) for _ in range(2))
    images = [*(surface(n, shape=SHAPE) for n in range(30, 34)), *bad, np.zeros(SHAPE, "B")]
    results = model.predict(images)
    model.save("m")
    loaded = inspection.load("m")
    assert again.predict(images[:-1]) == loaded.predict(images[:-1]) == results[:-1]
    assert loaded.predict(images[5])[0].score == results[5].score
    assert all(x.mask.any() == (x.verdict == "defective") for x in results[:-1])

    loaded.export(SHAPE, "exported")
    np.save("images.npy", images)
    output = subprocess.run([sys.executable, "-c", WITH_JAX_ALONE], capture_output=True, check=True)
    verdicts, scores = zip(*json.loads(output.stdout), strict=True)
    assert [("good", "defective", "error")[x] for x in verdicts] == [x.verdict for x in results]
    np.testing.assert_allclose(scores, [x.score for x in results], rtol=1e-3, atol=1e-4)


def bracket(number, *, drilled=True):
    """A part with no symmetry, at a random angle."""
    generator, image = np.random.default_rng(number), np.full((448, 448), 60, "B")
    cv2.fillPoly(
        image,
        [np.array([[90, 130], [360, 130], [360, 220], [200, 220], [200, 350], [90, 350]])],
        180,
    )
    for centre in [(145, 180), (145, 300), (310, 175)][: 2 + drilled]:
        cv2.circle(image, centre, 20, 60, -1)
    if not drilled:
        cv2.line(image, (280, 150), (330, 195), 110, 3)
    matrix = cv2.getRotationMatrix2D((224, 224), generator.uniform(0, 360), 1)
    turned = cv2.warpAffine(image, matrix, (448, 448), borderValue=60)
    small = cv2.resize(turned, (224, 224), interpolation=cv2.INTER_AREA)
    return (small + generator.normal(0, 3, small.shape)).astype("B")


def test_the_default_passes_good_parts_at_any_angle_and_finds_a_scratch():
    model = inspection.fit([bracket(number) for number in range(12)], budget="standard")
    assert "turned views" in model.summary
    good, scratched = (
        model.predict([bracket(number, drilled=drilled) for number in range(50, 62)])
        for drilled in (True, False)
    )
    assert sum(result.verdict == "good" for result in good) >= 10
    assert all(result.verdict == "defective" for result in scratched)
