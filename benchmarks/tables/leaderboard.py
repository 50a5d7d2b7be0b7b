"""The methods that learn from good images, side by side; and whether their promise holds."""

from benchmarks import published
from benchmarks.declarations import Column, Panel, Row, Table
from data_pipelines.random_draws import DRAWS, FITTED, RANDOM_DRAWS, TESTED
from inspection.registry import DEFAULT_METHOD, METHODS

_EVERYWHERE = ("memory", "patchcore", "repair")
_OTHERS = [name for name, x in METHODS.items() if not x.supervised and name not in _EVERYWHERE]


def _unthresholded(heading: str, metric: str) -> Column:
    return Column(heading, metric, needs_threshold=False)


LEADERBOARD = Table(
    "leaderboard",
    "Leaderboard: methods that learn from good images",
    ("grid",),
    (
        *map(Row, _EVERYWHERE),
        *(Row(name, only=("grid", "demo_mesh"), optional=True) for name in _OTHERS),
    ),
    (
        Panel(
            "Accuracy and cost",
            "No defect is seen in fitting. False alarms and misses are at the `calibrated` "
            "threshold, which good training images set for the promised rate: a held-out fifth, "
            "or for `memory` and `patchcore` up to 99, one for a part, each scored without its own "
            "part's features. Fit time includes calibration and leaves out compilation.",
            "calibrated",
            (
                _unthresholded("image AUROC", "image_auroc"),
                _unthresholded("pixel AUROC", "pixel_auroc"),
                _unthresholded("AUPRO", "aupro"),
                Column("promised", "promised_fpr"),
                Column("false alarms", "fpr"),
                Column("misses", "fnr"),
                _unthresholded("fit, s", "fit_seconds"),
                _unthresholded("ms an image", "infer_ms"),
                _unthresholded("size, MB", "model_megabytes"),
                *(Column("", x) for x in ("good_accuracy", "defect_accuracy", "fp", "fn")),
            ),
            cites=False,
            layout=("model", "metric"),
        ),
        Panel(
            "The choice of the default",
            "Image AUROC on the even-numbered test files. `flawbench fit` defaults to the method "
            "with the best mean over all the sets. Where several are run, the row `total` has "
            "their mean.",
            "",
            (Column("image AUROC", "image_auroc", total=True),),
            subset="even",
            cites=False,
            layout=("category", "model"),
        ),
    ),
    quoted=published.LEADERS,
    quotes_apart=Panel(
        "Published figures",
        "Not ours: from the methods' papers, on the official MVTec AD images. Their protocols "
        "differ in crop and mask size.",
        "",
        (Column("image AUROC", "image_auroc"), Column("AUPRO", "aupro")),
        layout=("model", "metric"),
    ),
    takes_any=True,
    plots_speed=True,
)

FALSE_ALARMS = Table(
    "false_alarms",
    "False alarms over random splits",
    ("grid", "bottle", "Class8"),
    # As a changed row, `--methods` can't replace it with one that would train for every split.
    (Row(DEFAULT_METHOD, change=lambda config: {}),),
    (
        Panel(
            "Promised and measured",
            f"Each of {DRAWS} splits fits and calibrates a new model on {FITTED} random good "
            f"training images, and inspects {TESTED} others. The promise is about the mean over "
            "such fits, and the interval is over the splits.",
            "calibrated",
            (
                Column("promised", "promised_fpr"),
                Column("share flagged", "mean_fpr"),
                Column("in the worst split", "highest_fpr"),
            ),
            split=RANDOM_DRAWS,
            layout=("category", "metric"),
        ),
    ),
    budget="quick",
)
