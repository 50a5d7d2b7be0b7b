"""Table 6 and our experiments on the paper's method, which change one setting at a time.

They shorten the clustering stage, so that a sweep costs little more than one model.
"""

from collections.abc import Callable, Mapping

from anomaly.autoencoder.config import ClusteredConfig
from benchmarks.declarations import Column, Panel, Row, Table
from benchmarks.tables.rows import CATEGORIES

SHORTENED = "The clustering stage has a fifth of the budget's steps"

Change = Callable[[ClusteredConfig], Mapping[str, object]]


def short(method: str, label: str, change: Change) -> Row:
    def shortened(config: ClusteredConfig) -> Mapping[str, object]:
        return {"dec_steps": max(1, config.dec_steps // 5), **change(config)}

    return Row(method, label, shortened)


def _ratios(method: str, title: str) -> tuple[Row, ...]:
    # The usual ratio comes first, so that it wins a tie.
    return (
        short(method, f"{title}, the usual ratio", lambda _: {}),
        short(method, f"{title}, a fifth of it", lambda c: {"ssim_weight": c.ssim_weight / 5}),
        short(method, f"{title}, five times it", lambda c: {"ssim_weight": c.ssim_weight * 5}),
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
            f"On the even test files. {SHORTENED}.",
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
    return short("sae_dec", label, lambda _: settings)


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
        short("sae_dec", "Half the patch size and stride", _half_patches),
        short("sae_dec", "Half the stride", lambda c: {"stride": max(1, c.stride // 2)}),
        _set("Difference image blurred by 2 pixels", smoothing=2.0),
        _set("No rim left out of the histogram", rim=0),
        _set("A rim of 5, as in unpadded SSIM", rim=5),
    ),
    (
        Panel(
            "Without a threshold",
            f"On the even test files. {SHORTENED} in all rows but one. The CSV's `variant` column "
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
