"""The six tables of the TSDNet paper, and our experiments on its model."""

import dataclasses

from benchmarks.spec import CALIBRATED, Axis, Column, Panel, Row, Table
from classifiers.tsdnet.methods import FUSED
from data_pipelines.datasets.splits import PAPER_SPLIT

_CLASSES = tuple(f"Class{number}" for number in (2, 3, 6, 7, 8, 9, 10))
_THREE = (0, 1, 2)
_RAW = Row("tsdnet_raw")
_WAVELET = Row("tsdnet", seeds={"Class8": _THREE})
_FUSED = Row("tsdnet_fused", seeds={"Class8": _THREE, "kolektor": _THREE})
_ROWS = (_RAW, _WAVELET, _FUSED)

_ORACLE = (
    "Protocol `oracle`, as in the paper: each threshold is chosen on these very test images, for "
    "the best accuracy. For the paper's models it is a whole count of windows; the fused model's "
    "may be any log-odds. The paper's AVEACC for another method covers only the classes that the "
    "method was tested on."
)
RANKING = (Column("image AUROC", "image_auroc"), Column("average precision", "average_precision"))
_AVEACC = Column("AVEACC", "accuracy", total=True)
_RATES = (Column("TPR", "tpr"), Column("TNR", "tnr"), _AVEACC)
_OUTCOMES = (
    *(Column(name.upper(), name) for name in ("tp", "fp", "fn")),
    *(Column(name, name) for name in ("recall", "precision")),
)
_AREAS = (
    "A true area is found when a detected area touches it, and a detected area that touches none "
    "is false. Detected areas are whole windows, so a touch is a coarse hit."
)
_BY_CLASS: tuple[Axis, Axis] = ("category", "model")

TABLE_1 = Table("dagm_table1", "TSDNet Table 1: images in each class", _CLASSES)

TABLE_2 = Table(
    "dagm_table2",
    "TSDNet Table 2: training patches in each class",
    _CLASSES,
    (_WAVELET, _FUSED),
    (
        Panel(
            "The pool of windows",
            "Every window that the model can meet in training, each orientation counted. Mined "
            "windows count as good ones.",
            "",
            (
                Column("Defective patches", "defective_windows", total=True),
                Column("Good patches", "good_windows", total=True),
            ),
            layout=("metric", "category"),
        ),
    ),
)

TABLE_3 = Table(
    "dagm_table3",
    "TSDNet Table 3: accuracy on DAGM 2007",
    _CLASSES,
    _ROWS,
    (
        Panel("At the best threshold", _ORACLE, "oracle", _RATES, layout=_BY_CLASS),
        Panel("At a calibrated threshold", CALIBRATED, "calibrated", _RATES, layout=_BY_CLASS),
        Panel("Without a threshold", "", "", RANKING, layout=_BY_CLASS),
    ),
    quoted=("xie", "racki", "wang", "weimer", "statistical", "sift_ann", "weibull", "zhang"),
    figures=("sub_bands", "windows", "learning"),
)

TABLE_4 = Table(
    "dagm_table4",
    "TSDNet Table 4: pixels in the training set",
    _CLASSES,
    (_WAVELET, _FUSED),
    (
        Panel(
            "Pixels",
            "Training pixels are the pool's windows times their area, as the paper counts them, in "
            "every band that the network sees. Source pixels are those of the images that the "
            "windows come from, all of which mining also looks at. Our ratio is source over "
            "training pixels, since a method like Racki's trains on the whole images. "
            "The paper's ratio for a method is that method's pixels over TSDNet's.",
            "",
            (
                Column("Training pixels", "training_pixels"),
                Column("Source pixels", "source_pixels"),
                Column("Ratio", "pixel_ratio"),
            ),
            layout=_BY_CLASS,
        ),
        Panel("Accuracy", _ORACLE, "oracle", (_AVEACC,), layout=_BY_CLASS),
    ),
    quoted=("racki", "wang", "weimer"),
)

_BY_AREA = tuple(dataclasses.replace(c, computed_as=f"area_{c.metric}") for c in _OUTCOMES)

TABLE_5 = Table(
    "micro_surface_table5",
    "TSDNet Table 5: defect areas in the micro-surface set",
    ("SDI", "SPDI"),
    tuple(
        Row(row.method, change=lambda _: {"rule": "area"}, published_as=row.method) for row in _ROWS
    ),
    (
        Panel(
            "At a fixed threshold",
            "An area is defective when it has more connected defective windows than the threshold. "
            f"{_AREAS}",
            "paper",
            _BY_AREA,
            layout=("category", "metric"),
        ),
        Panel(
            "At a calibrated threshold",
            f"{CALIBRATED} The micro-surface set has no good images, and too few "
            "others to stand in.",
            "calibrated",
            _BY_AREA,
            layout=("category", "metric"),
        ),
    ),
    figures=("windows",),
)

_ANY_WINDOW = (
    "The paper's rule: an image is defective when any window is. The counts are of images."
)
_WITH_TNR = (*_OUTCOMES, Column("TNR", "tnr"))

TABLE_6 = Table(
    "kolektor_table6",
    "TSDNet Table 6: recall and precision",
    ("kolektor",),
    _ROWS,
    (
        Panel(
            "Cross-validated, at a calibrated threshold",
            f"Every image is judged once, by a model that never saw its part. {CALIBRATED}",
            "calibrated",
            _WITH_TNR,
        ),
        Panel(
            "Cross-validated, at a fixed threshold", _ANY_WINDOW, "paper", _WITH_TNR, cites=False
        ),
        Panel("Cross-validated, without a threshold", "The folds' scores are pooled.", "", RANKING),
        Panel(
            "On a split of the paper's size, at a fixed threshold",
            _ANY_WINDOW,
            "paper",
            _OUTCOMES,
            split=PAPER_SPLIT,
        ),
        Panel(
            "The same, counting areas",
            f"The paper counts 20 defects in 16 defective test images. {_AREAS}",
            "paper",
            tuple(Column(column.heading, column.computed_as) for column in _BY_AREA),
            split=PAPER_SPLIT,
        ),
        Panel(
            "On that split, at a calibrated threshold",
            "The counts are of images.",
            "calibrated",
            _OUTCOMES,
            split=PAPER_SPLIT,
        ),
        Panel("On that split, without a threshold", "", "", RANKING, split=PAPER_SPLIT),
    ),
    figures=("sub_bands", "windows", "learning"),
)

TABLES = (TABLE_1, TABLE_2, TABLE_3, TABLE_4, TABLE_5, TABLE_6)


def _set(method: str, label: str, **settings: object) -> Row:
    return Row(method, label, lambda _: settings)


def _with_fused(label: str, setting: str) -> Row:
    return _set("tsdnet", label, **{setting: FUSED[setting]})


_ABLATION_RATES = (Column("TPR", "tpr"), Column("TNR", "tnr"))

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
            _ABLATION_RATES,
        ),
        Panel(
            "At a calibrated threshold",
            f"Against the panel above, each row shows what calibration does alone. {CALIBRATED}",
            "calibrated",
            _ABLATION_RATES,
        ),
    ),
)
