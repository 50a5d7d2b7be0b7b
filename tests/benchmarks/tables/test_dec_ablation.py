import dataclasses
from pathlib import Path

import numpy as np
import pytest

from benchmarks import cli
from benchmarks.tables.experiments import BEST_MULTIPLES, DEC_ABLATION
from inspection.registry import METHODS

CSV = Path("results/dec_ablation.csv")
BY_MAXIMUM = "dec_steps=500 patch_score=maximum"


def test_gains_are_a_rows_figures_less_its_controls(write_image, rows, fits, monkeypatch):
    """Two patches an image. Clustering adds 15 to every score, and so moves no ranking."""
    method, root = METHODS["sae_dec"], Path("data/mvtec/grid")

    def score(config, state, image):
        scores, shift = method.score(config, state, image), 15 * (config.dec_scale > 0)
        return scores._replace(image=scores.image + shift, patches=scores.patches + shift)

    def picture(left, right=0):
        pixels = np.zeros((128, 192), np.uint8)
        pixels[:9, :9], pixels[:9, -9:] = left, right
        return pixels

    monkeypatch.setitem(METHODS, "sae_dec", dataclasses.replace(method, score=score))
    for n in range(2):
        write_image(root / f"train/good/{n}.png", picture(9 + n))
        write_image(root / f"test/good/{n}.png", picture(20 + n))
    for n, levels in enumerate([(70, 0), (71, 0), (90, 0), (99, 75)]):
        write_image(root / f"test/cut/{n}.png", picture(*levels))
        write_image(root / f"ground_truth/cut/{n}_mask.png", picture(255))
    by_label = {row.label: row for row in DEC_ABLATION.rows}
    long = by_label["Long DEC, as in Table 14"]
    chosen = (by_label[long.control], long, by_label["Scored by the maximum"])
    table = dataclasses.replace(DEC_ABLATION, rows=chosen)
    arguments = "--data_dir data --categories grid --seeds 0,1 --output_dir results"
    assert cli.main([table], arguments.split()) == 0

    cells = {c["metric"]: c for c in rows(CSV, variant="", subset="all") if c["value"]}
    found = cells["defect_accuracy_gain"]
    assert (found["seed_values"], found["control"]) == ("0.5 0.5", "sae_dec dec_scale=0.0")
    # Two of four images change: a deviation of 0.25, and Student's t with 3 degrees of freedom.
    assert 0.5 - float(found["low"]) == pytest.approx(3.18 * 0.25, rel=0.1)
    assert found["high"] == "1"
    assert [cells["image_auroc_gain"][key] for key in ("value", "low", "high")] == ["0", "", ""]
    # The clean patch at 75 beats two of the four defective ones. There are eight clean ones.
    assert float(cells["clean_patch_auroc"]["value"]) == pytest.approx(1 - 2 / 32)
    assert not rows(CSV, variant=BY_MAXIMUM, protocol="paper")
    assert rows(CSV, variant=BY_MAXIMUM, metric="image_auroc")
    assert not any(cell["control"] for cell in rows(CSV, variant="dec_scale=0.0"))
    page = CSV.with_suffix(".md").read_text()
    assert "Long DEC, as in Table 14, against Long control" in page
    assert "ours is 5 times the mean KL divergence" in page  # Not the first row's 0.


def test_our_best_ratio_is_that_of_the_committed_table_6(rows):
    path = Path(__file__).parents[3] / "results/weights_table6.csv"
    best = rows(path, method="sae_dec", variant="best")
    multiples = {c["dataset"]: float(c["value"]) / float(c["paper"]) for c in best if c["value"]}
    assert multiples == BEST_MULTIPLES
