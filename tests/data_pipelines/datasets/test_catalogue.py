import shutil

import pytest

from data_pipelines.datasets.catalogue import discover
from flawbench_core.errors import FlawbenchError


@pytest.fixture
def load(tmp_path):
    return lambda data_dir, name: discover(data_dir, tmp_path / "cache")[name].load()


def contents(category):
    test = [(sample.image.digest, sample.kind, sample.position) for sample in category.test]
    return [image.digest for image in category.train.good], test


@pytest.mark.parametrize("data_dir", ["data", "data/mvtec", "data/mvtec/grid"])
def test_finds_a_category_from_any_level(tmp_path, write_category, load, data_dir):
    write_category(tmp_path / "data/mvtec/grid")
    category = load(tmp_path / data_dir, "grid")
    assert (category.stats.train, category.stats.good, category.stats.defective) == (
        5,
        3,
        4,
    )
    assert [sample.mask and sample.mask.path.name for sample in category.test][2:5] == [
        None,
        "000_mask.png",
        "001_mask.png",
    ]


@pytest.mark.parametrize(
    ("archive", "data_dir"),
    [
        ("data/grid.tar.xz", "data"),
        ("data/mvtec/grid.tar.xz", "data"),
        ("data/mvtec_anomaly_detection.tar.xz", "data"),
        ("data/renamed (1).tar.xz", "data/renamed (1).tar.xz"),
        ("data/Grid.zip", "data/Grid.zip"),
    ],
)
def test_an_archive_gives_the_same_as_its_folder(
    tmp_path, write_category, pack, load, archive, data_dir
):
    expected = contents(load(write_category(tmp_path / "grid"), "grid"))
    pack(tmp_path / "grid", tmp_path / archive)
    before = set((tmp_path / "data").rglob("*"))
    assert contents(load(tmp_path / data_dir, "grid")) == expected
    assert set((tmp_path / "data").rglob("*")) == before


def test_nanotwice_from_a_folder_or_its_archive(tmp_path, write_nanotwice, pack, load):
    category = load(write_nanotwice(tmp_path / "Data"), "nanofiber")
    assert [image.path.name for image in category.train.good] == [
        "N0.tif",
        "N1.tif",
        "N2.tif",
        "N3.tif",
    ]
    assert [sample.kind for sample in category.test] == ["good", "defect", "defect"]
    assert category.test[2].mask.path.name == "A1_gt.png"
    pack(tmp_path / "Data", tmp_path / "data/nanotwice/dfg05er_Data.zip")
    assert contents(load(tmp_path / "data", "nanofiber")) == contents(category)


def test_letter_case_and_stray_files_change_nothing(tmp_path, write_category, load):
    root = write_category(tmp_path / "data/mvtec/grid")
    expected = contents(load(tmp_path / "data", "grid"))
    for folder in (root, root / "test", root / "train/good", root / "ground_truth/cut"):
        for name in ("Thumbs.db", ".DS_Store", "._000.png", "notes.txt", "__MACOSX/000.png"):
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_text("junk")
    shutil.copy(root / "ground_truth/cut/000_mask.png", root / "test/good")
    for name in ("a", "b"):
        (tmp_path / "data" / name / "anomalous").mkdir(parents=True)
    shutil.copytree(root / "test/cut", root / "test/.ipynb_checkpoints")
    for path in sorted((tmp_path / "data").rglob("*"), reverse=True):
        path.rename(path.with_name(path.name.upper()))
    assert contents(load(tmp_path / "data", "grid")) == expected


def test_a_copy_of_a_test_image_is_never_trained_on(tmp_path, write_category, load):
    root = write_category(tmp_path / "grid")
    shutil.copy(root / "test/good/001.png", root / "train/good/copy.png")
    category = load(root, "grid")
    assert (len(category.train.good), category.leaked) == (5, 1)


@pytest.mark.parametrize(
    ("original", "copy", "message"),
    [
        ("ground_truth/cut/000_mask.png", "ground_truth/cut/000_gt.png", "has two masks"),
        ("test/cut/000.png", "test/cut/000.bmp", "could be the mask of"),
    ],
)
def test_an_ambiguous_mask_is_an_error(tmp_path, write_category, load, original, copy, message):
    root = write_category(tmp_path / "grid")
    shutil.copy(root / original, root / copy)
    with pytest.raises(FlawbenchError, match=message):
        load(root, "grid")


@pytest.mark.parametrize("name", ["grid.tar.xz", "grid.zip"])
def test_a_truncated_archive_leaves_nothing_unpacked(tmp_path, write_category, pack, load, name):
    archive = pack(write_category(tmp_path / "grid"), tmp_path / name)
    archive.write_bytes(archive.read_bytes()[:-20_000])
    with pytest.raises(FlawbenchError, match="cut short"):
        load(archive, "grid")
    assert not list((tmp_path / "cache").rglob("*.png"))


def test_masks_are_all_there_or_all_absent(tmp_path, write_category, load):
    root = write_category(tmp_path / "grid")
    expected = contents(load(root, "grid"))
    (root / "ground_truth/cut").rename(root / "ground_truth/hole")
    with pytest.raises(FlawbenchError, match=r"cut.000\.png has no mask"):
        load(root, "grid")
    shutil.rmtree(root / "ground_truth/hole")
    category = load(root, "grid")
    assert (contents(category), category.has_masks) == (expected, False)
