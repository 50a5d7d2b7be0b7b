"""A data set in a layout of its own: a folder for each product, whose images a CSV file lists.

DATA/tiles/labels.csv    with the columns image, split (train or test), kind and mask

python -m benchmarks leaderboard --data_sets my_data_set:DATA_SET --data_dir DATA
"""

import collections
import csv
from pathlib import Path

from data_pipelines import Category, DataSet, read_category


def find(folder: Path) -> list[tuple[str, Path]]:
    return [(x.resolve().parent.name, x.parent) for x in sorted(folder.rglob("labels.csv"))]


def load(name: str, root: Path) -> Category:
    train, test, masks = [], collections.defaultdict(list), {}
    with (root / "labels.csv").open(newline="", encoding="utf-8-sig") as file:
        for row in csv.DictReader(file):
            image = root / row["image"]
            if row["split"] == "test":
                test[row["kind"]].append(image)
            elif row["split"] == "train" and (row["kind"] == "good" or row["mask"]):
                train.append(image)
            else:
                raise ValueError(f"{image} must be for test, or for train and good or with a mask")
            if row["mask"]:
                masks[image] = root / row["mask"]
    return read_category(name, root, train=train, test=test, masks=masks)


DATA_SET = DataSet(
    title="Images listed in a CSV file",
    find=find,
    load=load,
    layout="{name}/, beside a labels.csv that lists them",
)
