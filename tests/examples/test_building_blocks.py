import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parents[2]


def run(*arguments):
    """The worst and the median score, and the defect's first and last rows and columns."""
    script = shutil.copy(ROOT / "examples" / "building_blocks.py", Path.cwd())
    printed = subprocess.check_output(
        [sys.executable, script, *arguments], env=os.environ | {"PYTHONPATH": str(ROOT)}, text=True
    )
    worst, median, *box = map(float, re.findall(r"\d+(?:\.\d+)?", printed))
    return worst, median, box


def test_it_finds_the_stain_that_it_made():
    worst, median, box = run()
    assert worst > median + 0.5
    np.testing.assert_allclose(box, [40, 51, 100, 115], atol=3)


def test_it_finds_a_defect_in_a_colour_file_without_a_good_image(write_image):
    wave = 120 + 70 * np.sin(0.7 * np.indices((150, 110))[0])
    image = np.uint8(wave[..., None] * [1, 0.8, 0.6])
    image[90:102, 30:42] = np.random.default_rng(0).integers(0, 256, (12, 12, 1))
    worst, median, box = run(write_image(Path("part.png"), image))
    assert worst > median + 0.5
    np.testing.assert_allclose(box, [90, 101, 30, 41], atol=4)
