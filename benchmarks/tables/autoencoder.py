"""The autoencoder paper's tables: its data, its losses, its thresholds and its accuracy."""

from benchmarks.aggregate.local_metrics import LEAST_DEFECT_SHARE
from benchmarks.spec import CALIBRATED, Column, FigureKind, Panel, Row, Table
from benchmarks.tables.rows import ALL_ROWS, CATEGORIES, COMPARED_ROWS, IAE, PAPER_ROWS, SAE

COUNT_TABLES = tuple(
    Table(f"{category}_table{number}", f"Table {number}: images in the data set", (category,))
    for number, category in enumerate(CATEGORIES, start=1)
)


_ERRORS = Panel(
    "Error on the good test images",
    "The SSIM error is the mean of 1 - SSIM. MSE is on a scale of 0 to 255.",
    "",
    (Column("SSIM error", "reconstruction_error"), Column("MSE", "squared_error")),
)
_DETECTION = Panel(
    "What each loss does to detection",
    "The paper judges this from pictures. Both models are inspected with SSIM.",
    "",
    (Column("patch AUROC", "patch_auroc"), Column("AUPRO", "aupro")),
)


def _trained_with(loss: str, row: Row, *, published_as: str) -> Row:
    label = f"Trained with {loss.upper()}"
    return Row(row.method, label, lambda _: {"loss": loss}, row.seeds, published_as)


RECONSTRUCTION_TABLES = tuple(
    Table(
        f"{row.method}_table{number}",
        f"Table {number}: reconstruction error of the {name} autoencoder",
        CATEGORIES,
        rows=(
            _trained_with("ssim", row, published_as=row.method),
            _trained_with("mse", Row(row.method), published_as=f"{row.method}_mse"),
        ),
        panels=(_ERRORS, _DETECTION),
    )
    for number, name, row in ((4, "Simple", SAE), (5, "Inception", IAE))
)


def _at_both_thresholds(columns: tuple[Column, ...], method: str = "") -> tuple[Panel, Panel]:
    fixed = (
        "Protocol `paper`: the paper's models use the constant in its Table 7. It does not say how "
        "it chose that. Protocol `fixed`: `repair` draws its line at even odds, a score of 0."
    )
    return (
        Panel("At each method's own threshold", f"{method} {fixed}".strip(), "paper", columns),
        Panel("At a calibrated threshold", CALIBRATED, "calibrated", columns),
    )


TABLE_7 = Table(
    "thresholds_table7",
    "Table 7: decision thresholds",
    CATEGORIES,
    PAPER_ROWS,
    (
        Panel(
            "Calibrated beside published",
            f"A patch is defective when its fourth Otsu threshold is above this. {CALIBRATED}",
            "calibrated",
            (Column("threshold", "threshold"),),
        ),
    ),
)

_PATCH_PANELS = (
    *_at_both_thresholds(
        (
            Column("good", "patch_good_accuracy"),
            Column("defect", "patch_defect_accuracy", by_kind=True),
        ),
        "Good patches are those of the good images. A patch is defective when the true mask covers "
        f"at least {LEAST_DEFECT_SHARE:.1%} of it. The paper does not give its rule. "
        "`repair` works at its own size and stride, so its row counts other patches.",
    ),
    Panel("Without a threshold", "", "", (Column("patch AUROC", "patch_auroc"),)),
)
_IMAGE_PANELS = (
    *_at_both_thresholds(
        (Column("good", "good_accuracy"), Column("defect", "defect_accuracy", by_kind=True)),
        "An image is defective when any of its patches is.",
    ),
    Panel("Without a threshold", "", "", (Column("image AUROC", "image_auroc"),)),
)


def _for_each_category(
    first: int, title: str, panels: tuple[Panel, ...], *figures: FigureKind
) -> tuple[Table, ...]:
    return tuple(
        Table(
            f"{category}_table{number}",
            f"Table {number}: {title}",
            (category,),
            ALL_ROWS,
            panels,
            figures=figures,
        )
        for number, category in enumerate(CATEGORIES, start=first)
    )


PATCH_TABLES = _for_each_category(8, "accuracy on patches", _PATCH_PANELS, "patch_roc")
IMAGE_TABLES = _for_each_category(
    11, "accuracy on whole images", _IMAGE_PANELS, "image_roc", "training"
)

TABLE_14 = Table(
    "mvtec_table14",
    "Table 14: accuracy on good and defective images",
    ("carpet", "grid"),
    COMPARED_ROWS,
    (
        *_at_both_thresholds(
            (Column("good", "good_accuracy"), Column("defect", "defect_accuracy"))
        ),
        Panel(
            "Without a threshold",
            "Reconstruction error is the mean of 1 - SSIM over the good test images.",
            "",
            (
                Column("image AUROC", "image_auroc"),
                Column("reconstruction error", "reconstruction_error"),
            ),
        ),
    ),
)

TABLE_15 = Table(
    "mvtec_table15",
    "Table 15: accuracy of the detected regions",
    ("carpet", "grid", "nanofiber"),
    COMPARED_ROWS,
    (
        *_at_both_thresholds(
            (Column("IoU", "iou"), Column("overlap", "overlap")),
            "IoU is the mean over the defective images, in which a missed image counts as 0. "
            "Overlap is the mean share of a true region that was found, and ignores false area. "
            "The paper defines IoU, but the baselines that it quotes are overlaps.",
        ),
        Panel(
            "Without a threshold",
            "Over all pixels of all test images, at the masks' size. AUPRO is the mean overlap at "
            "false-positive rates from 0 to 0.3.",
            "",
            (Column("pixel AUROC", "pixel_auroc"), Column("AUPRO", "aupro")),
        ),
    ),
    figures=("examples",),
)
