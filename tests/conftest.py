import shutil

import cv2
import hypothesis
import numpy as np
import pytest
from PIL import Image

hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=40, database=None
)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """No test sees the user's data or cache, or writes into the checkout."""
    monkeypatch.delenv("FLAWBENCH_DATA", raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "user-cache"))
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def write_image():
    """Writes grey or RGB pixels in the format of the path's suffix."""

    def write(path, pixels):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(cv2.imencode(path.suffix, np.atleast_3d(pixels)[..., ::-1])[1].tobytes())
        return path

    return write


@pytest.fixture(scope="session")
def write_category(write_image):
    """Writes dark noise in MVTec's layout. A defect is a white square."""

    def write(root, *, train=5, good=3, defective=4, size=128):
        generator = np.random.default_rng(0)

        def noise():
            return generator.integers(0, 60, (size, size), np.uint8)

        mask = np.zeros((size, size), np.uint8)
        mask[4:12, 4:12] = 255
        for split, count in (("train", train), ("test", good)):
            for index in range(count):
                write_image(root / split / "good" / f"{index:03}.png", noise())
        for index in range(defective):
            write_image(root / "test" / "cut" / f"{index:03}.png", noise() | mask)
            write_image(root / "ground_truth" / "cut" / f"{index:03}_mask.png", mask)
        return root

    return write


@pytest.fixture(scope="session")
def write_nanotwice(write_image):
    def write(root):
        generator = np.random.default_rng(0)
        for index in range(5):
            write_image(
                root / "Normal" / f"N{index}.tif", generator.integers(0, 60, (130, 140), "B")
            )
        for index in range(2):
            image = generator.integers(0, 255, (128, 140), "B")
            write_image(root / "Anomalous" / "images" / f"A{index}.tif", image)
            write_image(root / "Anomalous" / "gt" / f"A{index}_gt.png", image // 200)
        return root

    return write


@pytest.fixture(scope="session")
def write_dagm(write_image):
    """Each half is a list of (brightness of a speck, whether it is a defect), on dark noise."""

    def write(root, *, train, test, size=128):
        generator = np.random.default_rng(0)
        mask = np.zeros((size, size), np.uint8)
        mask[4:12, 4:12] = 255
        for half, specks in (("Train", train), ("Test", test)):
            lines = ["1"]
            (root / half / "Label").mkdir(parents=True)
            for number, (level, defective) in enumerate(specks, start=1):
                image = np.where(mask, level, generator.integers(0, 9, mask.shape)).astype("B")
                write_image(root / half / f"{number:04}.PNG", image)
                label = f"{number:04}_label.PNG" if defective else "0\t"
                if defective:
                    write_image(root / half / "Label" / label, mask)
                lines.append(f"{number:04}\t{int(defective)}\t{number:04}.PNG\t0\t{label}")
            (root / half / "Label/Labels.txt").write_bytes("\r\n".join([*lines, ""]).encode())
        return root

    return write


@pytest.fixture(scope="session")
def write_kolektor(write_image):
    """Part0 of each part is defective, with a white speck. Masks are palette BMPs of 0 and 1."""

    def write(root, parts, *, images=3, width=128, heights=(130, 133)):
        generator = np.random.default_rng(0)
        for part in parts:
            for index in range(images):
                shape = (heights[(part + index) % len(heights)], width)
                marks = np.zeros(shape, np.uint8)
                marks[8:24, 8:24] = index == 0
                image = generator.integers(0, 30, shape, np.uint8) | 255 * marks
                path = write_image(root / f"kos{part:02}" / f"Part{index}.jpg", image)
                mask = Image.fromarray(marks)
                mask.putpalette([0, 0, 0, 128, 0, 0])
                mask.save(path.with_name(f"Part{index}_label.bmp"))
        return root

    return write


@pytest.fixture(scope="session")
def pack():
    """Moves a folder into a .tar.xz or .zip archive, under its own name."""

    def make(folder, archive):
        archive.parent.mkdir(parents=True, exist_ok=True)
        kind = "zip" if archive.suffix == ".zip" else "xztar"
        shutil.move(
            shutil.make_archive(f"{folder}-packed", kind, folder.parent, folder.name), archive
        )
        shutil.rmtree(folder)
        return archive

    return make
