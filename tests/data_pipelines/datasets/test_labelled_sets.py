"""DAGM, KolektorSDD and the micro-surface set, on generated trees in their official forms."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from data_pipelines.datasets.catalogue import discover
from data_pipelines.datasets.category import DatasetStats
from data_pipelines.preprocessing import Preprocessing
from flawbench_core.errors import FlawbenchError

SPECKS = [(10, False), (200, True), (11, False), (201, True)]
LIST = Path("data/dagm/Class1/Train/Label/Labels.txt")


def load(name, folder="data"):
    return discover(Path(folder), Path("cache"))[name].load()


def counts(category):
    stats = category.stats
    return stats.train, stats.train_defective, stats.good, stats.defective


@pytest.fixture
def dagm(write_dagm):
    return write_dagm(Path("data/dagm/Class1"), train=[*SPECKS, (12, False)], test=SPECKS, size=16)


def test_dagm_takes_its_labels_from_the_list(dagm, write_image):
    (dagm / "Train/Thumbs.db").write_text("stray")
    write_image(dagm / "Test/Label/0002_label.PNG", np.zeros((16, 16), np.uint8))
    category = load("Class1")
    assert counts(category) == (3, 2, 2, 2)
    assert [mask.path.name for _, mask in category.train.defective] == [
        "0002_label.PNG",
        "0004_label.PNG",
    ]
    assert [(s.image.path.stem, s.kind, s.half) for s in category.test] == [
        ("0001", "good", "even"),
        ("0003", "good", "odd"),
        ("0002", "defect", "even"),
        ("0004", "defect", "odd"),
    ]


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text.replace(b"\r\n", b"\n"),
        lambda text: b"\xef\xbb\xbf" + text.lower() + b"\r\n\r\n",
        lambda text: b"\n".join(text.splitlines()[:0:-1]),
    ],
)
def test_dagms_list_as_people_save_it(dagm, change):
    clean = load("Class1")
    LIST.write_bytes(change(LIST.read_bytes()))
    assert load("Class1") == clean


def test_all_ten_classes_are_found_below_a_top_folder_or_in_an_archive(dagm, pack):
    for number in range(2, 10):
        shutil.copytree(dagm, f"kaggle/dagm/Upload/class{number}")
    pack(dagm.rename("Class10"), Path("kaggle/dagm/Class10.zip"))
    assert set(discover(Path("kaggle"), Path("cache"))) == {f"Class{n}" for n in range(2, 11)}
    category = load("Class10", "kaggle")
    assert counts(category) == (3, 2, 2, 2)
    assert DatasetStats(1000, 1000, 150, category.official.sizes, 150).matches(category.official)
    assert not category.stats.matches(category.official)


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (
            lambda root: (root / "Train/Label/0002_label.PNG").unlink(),
            "0002.PNG is defective, but has no mask",
        ),
        (lambda root: (root / "Train/0003.PNG").unlink(), "lists 0003.PNG, but"),
        (
            lambda root: shutil.copy(root / "Test/0001.PNG", root / "Train/9.png"),
            "9.png is not listed",
        ),
        (lambda root: shutil.rmtree(root / "Test"), "Test is missing"),
        (
            lambda root: shutil.copy(root / "Train/0001.PNG", root / "Train/0002.PNG"),
            "same picture",
        ),
        (lambda _: LIST.unlink(), "Labels.txt is missing"),
        (lambda _: LIST.write_text("1\n0001;0;0001.PNG;0;0"), "line 2 of"),
    ],
)
def test_a_damaged_dagm_class_is_named(dagm, damage, words):
    damage(dagm)
    with pytest.raises(FlawbenchError, match=words):
        load("Class1")


def test_a_defective_training_copy_of_a_test_image_is_left_out(dagm):
    shutil.copy(dagm / "Test/0002.PNG", dagm / "Train/0002.PNG")
    assert (counts(load("Class1")), load("Class1").leaked) == ((3, 1, 2, 2), 1)


def test_no_kolektor_part_or_pair_straddles_any_split(write_kolektor):
    parts = [part for part in range(1, 51) if part != 7]
    root = write_kolektor(Path("data/kolektor"), parts, width=32, heights=(40, 41, 43))
    shutil.copytree(root / "kos05", root / "kos07")
    for name in ("Part{}.jpg", "Part{}_label.bmp"):
        shutil.copy(root / "kos21" / name.format(2), root / "kos21" / name.format(3))
    category = load("kolektor")
    assert counts(category) == (0, 0, 100, 50)
    assert category.test[0].mask.marks().sum() == 16 * 16
    same = {"kos26": "kos01", "kos34": "kos27", "kos39": "kos38", "kos07": "kos05"}

    def groups_of(images):
        return {same.get(name := image.path.parent.name, name) for image in images}

    folds, (single,) = category.folds(), category.folds("paper_split")
    for fold in (*folds, single):
        assert len(fold.images) == 150
        assert not groups_of(fold.train.images) & groups_of(sample.image for sample in fold.test)
        assert len(set(fold.train.groups.values())) == len(groups_of(fold.train.images))
    tested = sorted(sample.image.path for fold in folds for sample in fold.test)
    assert tested == sorted(image.path for image in category.images)
    assert 13 <= single.stats.defective <= 15
    even, odd = ([s.image for s in category.test if s.half == half] for half in ("even", "odd"))
    assert not groups_of(even) & groups_of(odd)


def test_a_kolektor_image_without_its_mask_is_named(write_kolektor):
    (
        write_kolektor(Path("data"), range(3), width=32, heights=(40,)) / "kos01/Part1_label.bmp"
    ).unlink()
    with pytest.raises(FlawbenchError, match=r"kos01.Part1\.jpg has no mask"):
        load("kolektor")


@pytest.mark.parametrize("height", [900, 1235, 1285])
def test_stretching_to_the_papers_size_loses_no_pixel_of_a_mask(height):
    stretch = Preprocessing(256 / 500, 1, 65535, height=1024)
    assert stretch(np.zeros((height, 500, 1), np.uint8)).shape == (1024, 256, 1)
    mask = np.zeros((height, 500), np.float32)
    mask[7 * np.arange(100), 3 * np.arange(100)] = 1
    assert stretch.resize(mask).mean() == pytest.approx(mask.mean(), rel=0.02)


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("SPdI/{}.bmp", "SPdI/{}.png"),
        ("spdi/{}.png", "spdi/{}_mask.png"),
        ("mixed/SPDI_{}.jpg", "mixed/SPDI_{}.png"),
    ],
)
def test_the_micro_surface_set_in_each_form(write_image, image, mask):
    root = Path("data/micro_surface")
    write_image(root / "mixed/another_set.jpg", np.eye(8, dtype="B"))
    for number in range(4):
        write_image(root / image.format(number), np.full((8, 8), 50 * number, np.uint8))
        write_image(root / mask.format(number), np.eye(8, dtype="B"))
    assert list(discover(Path("data"), Path("cache"))) == ["SPDI"]
    assert [counts(fold) for fold in load("SPDI").folds()] == [(0, 2, 0, 2), *[(0, 3, 0, 1)] * 2]
    write_image(root / mask.format(1), np.zeros((8, 8), np.uint8))
    with pytest.raises(FlawbenchError, match=r"1(_mask)?\.png is empty"):
        load("SPDI")
    (root / mask.format(1)).unlink()
    with pytest.raises(FlawbenchError, match=r"1\.\w+ has no mask"):
        load("SPDI")
