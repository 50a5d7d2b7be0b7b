"""The methods that learn from good images, side by side; and their false-alarm rates."""

from benchmarks import published
from benchmarks.spec import Column, Panel, Row, Table
from data_pipelines.datasets.splits import DRAWS, RANDOM_DRAWS, SPLITS, STRAY_DRAWS, Draw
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
            "or for a method with a memory bank up to 99, one for a part, each scored without its "
            "own part's features. Fit time includes calibration and leaves out compilation.",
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

# As a changed row, `--methods` can't replace it with one that would train for every split.
_DEFAULT_ROW = Row(DEFAULT_METHOD, change=lambda config: {})
_SMALL = SPLITS[RANDOM_DRAWS]

FALSE_ALARMS = Table(
    "false_alarms",
    "False alarms over random splits",
    ("grid", "bottle", "Class8"),
    (_DEFAULT_ROW,),
    (
        Panel(
            "Promised and measured",
            f"Each of {DRAWS} splits fits and calibrates a new model on {_SMALL.fitted} random "
            f"good training images, and inspects {_SMALL.tested} others. The promise is about the "
            "mean over such fits, and the interval is over the splits.",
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


def _stray_panel(split: str, draw: Draw) -> Panel:
    caption = (
        f"Protocol `default`: each of {DRAWS} splits fits a new model as `flawbench fit` does, to "
        f"{draw.fitted} random good training images. It inspects {draw.tested} others and "
        f"{draw.defective} defective test images. Figures are means, and intervals are over the "
        "splits."
    )
    if draw.strays:
        caption = (
            f"The same splits, with {draw.strays} of the defective images that a split does not "
            "inspect among its good ones."
        )
    return Panel(
        f"{draw.strays or 'None'} defective among {draw.fitted} good images",
        caption,
        "default",
        (
            Column("stated rate", "promised_fpr"),
            Column("good flagged", "mean_fpr"),
            Column("defects found", "mean_tpr"),
            Column("found in the worst split", "lowest_tpr"),
        ),
        split=split,
        layout=("category", "metric"),
    )


STRAY_DEFECTS = Table(
    "stray_defects",
    "The default threshold, with defective images among the good ones",
    FALSE_ALARMS.categories,
    (_DEFAULT_ROW,),
    tuple(_stray_panel(split, draw) for split, draw in STRAY_DRAWS.items()),
    budget="quick",
)
