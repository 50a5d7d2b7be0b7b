"""Whether a model that is trained from scratch does as well in JAX as in PyTorch."""

from benchmarks.spec import CALIBRATED, Column, Row, Table
from benchmarks.tables.rows import with_gains
from benchmarks.tables.tsdnet import RANKING

_DESIGN = (
    "Both have the same settings, training images and held-out images. Each draws its own initial "
    "weights and batches, and computes its own scores."
)


def _rows(method: str, category: str, seeds: int) -> tuple[Row, Row]:
    by_category = {category: tuple(range(seeds))}
    # As changed rows, `--methods` can't replace them.
    ours = Row(method, "JAX", lambda _: {}, by_category)
    theirs = Row(
        method, "PyTorch", lambda _: {}, by_category, optional=True, control="JAX", in_pytorch=True
    )
    return ours, theirs


TABLES = (
    Table(
        "sae_dec_parity",
        "Parity: SAE + DEC, trained from scratch in JAX and in PyTorch",
        ("grid",),
        _rows("sae_dec", "grid", seeds=3),
        (
            *with_gains(
                "Without a threshold",
                _DESIGN,
                "",
                Column("image AUROC", "image_auroc"),
                Column("AUPRO", "aupro"),
                also=(Column("pixel AUROC", "pixel_auroc"),),
            ),
            *with_gains(
                "At a calibrated threshold",
                CALIBRATED,
                "calibrated",
                Column("good", "good_accuracy"),
                Column("defect", "defect_accuracy"),
                Column("IoU", "iou"),
            ),
        ),
    ),
    Table(
        "tsdnet_parity",
        "Parity: TSDNet, trained from scratch in JAX and in PyTorch",
        ("Class8",),
        _rows("tsdnet", "Class8", seeds=3),
        (
            *with_gains("Without a threshold", _DESIGN, "", RANKING[0], also=RANKING[1:]),
            *with_gains(
                "At a calibrated threshold",
                CALIBRATED,
                "calibrated",
                Column("TPR", "defect_accuracy"),
                Column("TNR", "good_accuracy"),
            ),
        ),
    ),
)
