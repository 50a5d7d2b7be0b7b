"""Our experiments on TSDNet: each of the fused model's changes alone, and the amount of data."""

from benchmarks.declarations import CALIBRATED, Column, Panel, Row, Table
from benchmarks.tables.tsdnet import RANKING
from classifiers.tsdnet.methods import FUSED


def _set(method: str, label: str, **settings: object) -> Row:
    return Row(method, label, lambda _: settings)


def _with_fused(label: str, setting: str) -> Row:
    return _set("tsdnet", label, **{setting: FUSED[setting]})


_RATES = (Column("TPR", "tpr"), Column("TNR", "tnr"))

TSDNET_ABLATION = Table(
    "tsdnet_ablation",
    "Experiments: one change at a time to TSDNet",
    ("Class8", "kolektor"),
    (
        _set("tsdnet", "TSDNet"),
        _with_fused("with all four sub-bands", "bands"),
        _with_fused("with hard-negative mining", "mining_rounds"),
        _with_fused("with a larger pool", "defect_windows"),
        _with_fused("with the last map's maximum", "head"),
        _with_fused("judged by its surest window", "rule"),
        _set("tsdnet", "with the paper's learning rate, 1e-6", learning_rate=1e-6),
        _set("tsdnet", "with the db2 wavelet", wavelet="db2"),
        _set("tsdnet_fused", "TSDNet fused (ours), from all its defective images"),
        *(
            _set("tsdnet_fused", f"from {n} defective images", defective_images=n)
            for n in (20, 10, 5)
        ),
    ),
    (
        Panel(
            "Without a threshold",
            "Each row changes one setting of the model named above it. The CSV's `variant` column "
            "gives the setting.",
            "",
            RANKING,
        ),
        Panel(
            "When any window fires",
            "The threshold is a guess: 0, the paper's for KolektorSDD.",
            "paper",
            _RATES,
        ),
        Panel(
            "At a calibrated threshold",
            f"Against the panel above, each row shows what calibration does alone. {CALIBRATED}",
            "calibrated",
            _RATES,
        ),
    ),
)
