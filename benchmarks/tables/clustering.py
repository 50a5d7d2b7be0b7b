"""Whether deep embedded clustering helps, or only the training that comes with it."""

import dataclasses

from benchmarks.declarations import CALIBRATED, Column, Row, Table
from benchmarks.tables.experiments import short
from benchmarks.tables.gains import with_gains

_CATEGORIES = ("grid", "nanofiber")
# Table 6's best ratios, as multiples of the paper's. A test holds them to that table.
BEST_MULTIPLES = {"grid": 5, "nanofiber": 0.2}
_SAE, _CONTROL, _DEC, _LONG_CONTROL = "SAE", "Control", "DEC", "Long control"


def _short(label: str, control: str, **settings: object) -> Row:
    return dataclasses.replace(short("sae_dec", label, lambda _: settings), control=control)


def _long(label: str, control: str, **settings: object) -> Row:
    return Row("sae_dec", label, lambda _: settings, control=control, only=("grid",))


def _best_ratio(category: str) -> Row:
    label, multiple = "DEC, our best ratio", BEST_MULTIPLES[category]
    row = short("sae_dec", label, lambda c: {"ssim_weight": c.ssim_weight * multiple})
    return dataclasses.replace(row, control=_CONTROL, only=(category,))


_ROWS = (
    Row("sae", _SAE),
    _short(_CONTROL, _SAE, dec_scale=0.0),
    _short(_DEC, _CONTROL),
    _short("DEC x 1, the mean", _CONTROL, dec_scale=1.0),
    _short("DEC x 256, the literal sum", _CONTROL, dec_scale=256.0),
    *map(_best_ratio, _CATEGORIES),
    _short("10 clusters", _DEC, clusters=10),
    _short("80 clusters", _DEC, clusters=80),
    _short("Scored by the maximum", _DEC, patch_score="maximum"),
    _short("Scored by the 99th percentile", _DEC, patch_score="percentile"),
    _long(_LONG_CONTROL, _SAE, dec_scale=0.0),
    _long("Long DEC, as in Table 14", _LONG_CONTROL),
)
_DESIGN = (
    "Every row starts from its seed's SAE. A control trains it on without the clustering loss, on "
    "the same crops for as many steps. The long rows have the budget's whole second stage, and the "
    "others a fifth of it. DEC has 40 clusters and the paper's ratio, and a patch "
    "scores its fourth Otsu threshold, unless a row says otherwise. Our best ratio is Table 6's, "
    "chosen on the even files. On nanofiber it is a fifth of the paper's. On grid it is five "
    "times that of the paper, and gives the same model as the mean. Patch AUROC counts the clean "
    "patches of defective images as good too, since nanofiber has one good test image."
)
_DECIDED = (
    Column("good", "good_accuracy"),
    Column("defect", "defect_accuracy"),
    Column("IoU", "iou"),
)

DEC_ABLATION = Table(
    "dec_ablation",
    "Ablation: does the clustering help, or only the extra training?",
    _CATEGORIES,
    tuple(dataclasses.replace(row, seeds=dict.fromkeys(_CATEGORIES, (0, 1, 2))) for row in _ROWS),
    (
        *with_gains(
            "Without a threshold",
            _DESIGN,
            "",
            Column("image AUROC", "image_auroc"),
            Column("patch AUROC", "clean_patch_auroc"),
            Column("AUPRO", "aupro"),
            also=(Column("reconstruction error", "reconstruction_error"),),
        ),
        *with_gains(
            "At the paper's threshold",
            "Its constants are for the fourth Otsu threshold, so the other scores have no row.",
            "paper",
            *_DECIDED,
        ),
        *with_gains("At a calibrated threshold", CALIBRATED, "calibrated", *_DECIDED),
    ),
)
