"""Table 6 and our experiments on the autoencoder paper's method, one change at a time.

They shorten the clustering stage, so that a sweep costs little more than one model.
"""

import dataclasses
from collections.abc import Callable, Mapping

from anomaly.autoencoder.config import ClusteredConfig
from benchmarks.spec import CALIBRATED, Column, Panel, Row, Table
from benchmarks.tables.rows import CATEGORIES, with_gains

_SHORTENED = "The clustering stage has a fifth of the budget's steps"

Change = Callable[[ClusteredConfig], Mapping[str, object]]


def _shortened(method: str, label: str, change: Change) -> Row:
    def changes(config: ClusteredConfig) -> Mapping[str, object]:
        return {"dec_steps": max(1, config.dec_steps // 5), **change(config)}

    return Row(method, label, changes)


def _ratios(method: str, title: str) -> tuple[Row, ...]:
    # The usual ratio comes first, so that it wins a tie.
    return (
        _shortened(method, f"{title}, the usual ratio", lambda _: {}),
        _shortened(method, f"{title}, a fifth of it", lambda c: {"ssim_weight": c.ssim_weight / 5}),
        _shortened(method, f"{title}, five times it", lambda c: {"ssim_weight": c.ssim_weight * 5}),
    )


TABLE_6 = Table(
    "weights_table6",
    "Table 6: the ratio of the SSIM loss to the clustering loss",
    CATEGORIES,
    (*_ratios("sae_dec", "SAE + DEC"), *_ratios("iae_dec", "IAE + DEC")),
    (
        Panel(
            "Our best ratio",
            "The ratio below with the highest patch AUROC on the even test files. Where the "
            "intervals below overlap, the choice is weak. The usual ratio, which the other tables "
            "use, is the paper's where it gives one.",
            "",
            (Column("ratio", "ssim_weight"),),
            best_only="patch_auroc",
        ),
        Panel(
            "The sweep",
            f"On the even test files. {_SHORTENED}.",
            "",
            (
                Column("ratio", "ssim_weight"),
                Column("patch AUROC", "patch_auroc"),
                Column("AUPRO", "aupro"),
                Column("reconstruction error", "reconstruction_error"),
            ),
            subset="even",
        ),
    ),
)


def _set(label: str, **settings: object) -> Row:
    return _shortened("sae_dec", label, lambda _: settings)


def _half_patches(config: ClusteredConfig) -> Mapping[str, object]:
    size = max(16, config.patch_size // 16 * 8)
    crop_size = min(size, config.crop_size)
    return {"patch_size": size, "stride": size // 2, "crop_size": crop_size}


GAP_EXPERIMENTS = Table(
    "gap_experiments",
    "Experiments: one change at a time to SAE + DEC",
    ("grid",),
    (
        _set("Baseline"),
        _set("No clustering loss", dec_scale=0.0),
        _set("Clustering loss x 1, the mean", dec_scale=1.0),
        _set("Clustering loss x 25", dec_scale=25.0),
        _set("Clustering loss x 256, a patch's sum", dec_scale=256.0),
        _set("Target renewed every 100 steps", target_interval=100),
        _set("10 clusters", clusters=10),
        _set("80 clusters", clusters=80),
        _set("5 latent channels", latent_channels=5),
        Row("sae_dec", "All of the clustering steps", lambda _: {}),
        _set("Flipped crops", augmentation="flips"),
        _shortened("sae_dec", "Half the patch size and stride", _half_patches),
        _shortened("sae_dec", "Half the stride", lambda c: {"stride": max(1, c.stride // 2)}),
        _set("Difference image blurred by 2 pixels", smoothing=2.0),
        _set("No rim left out of the histogram", rim=0),
        _set("A rim of 5, as in unpadded SSIM", rim=5),
    ),
    (
        Panel(
            "Without a threshold",
            f"On the even test files. {_SHORTENED} in all rows but one. The CSV's `variant` column "
            "gives each row's settings.",
            "",
            (
                Column("image AUROC", "image_auroc"),
                Column("patch AUROC", "patch_auroc"),
                Column("AUPRO", "aupro"),
                Column("reconstruction error", "reconstruction_error"),
            ),
            subset="even",
        ),
        Panel(
            "At the paper's threshold",
            "On the even test files.",
            "paper",
            (
                Column("good", "good_accuracy"),
                Column("defect", "defect_accuracy"),
                Column("IoU", "iou"),
                Column("overlap", "overlap"),
            ),
            subset="even",
        ),
    ),
    figures=("clusters",),
)


_CATEGORIES = ("grid", "nanofiber")
# Table 6's best ratios, as multiples of the paper's. A test holds them to that table.
BEST_MULTIPLES = {"grid": 5, "nanofiber": 0.2}
_SAE, _CONTROL, _DEC, _LONG_CONTROL = "SAE", "Control", "DEC", "Long control"


def _ablated(label: str, control: str, **settings: object) -> Row:
    return dataclasses.replace(_shortened("sae_dec", label, lambda _: settings), control=control)


def _long(label: str, control: str, **settings: object) -> Row:
    return Row("sae_dec", label, lambda _: settings, control=control, only=("grid",))


def _best_ratio(category: str) -> Row:
    label, multiple = "DEC, our best ratio", BEST_MULTIPLES[category]
    row = _shortened("sae_dec", label, lambda c: {"ssim_weight": c.ssim_weight * multiple})
    return dataclasses.replace(row, control=_CONTROL, only=(category,))


_ROWS = (
    Row("sae", _SAE),
    _ablated(_CONTROL, _SAE, dec_scale=0.0),
    _ablated(_DEC, _CONTROL),
    _ablated("DEC x 1, the mean", _CONTROL, dec_scale=1.0),
    _ablated("DEC x 256, the literal sum", _CONTROL, dec_scale=256.0),
    *map(_best_ratio, _CATEGORIES),
    _ablated("10 clusters", _DEC, clusters=10),
    _ablated("80 clusters", _DEC, clusters=80),
    _ablated("Scored by the maximum", _DEC, patch_score="maximum"),
    _ablated("Scored by the 99th percentile", _DEC, patch_score="percentile"),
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
