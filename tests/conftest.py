import importlib
import os
import shutil
import sys
from pathlib import Path

import cv2
import hypothesis
import numpy as np
import pytest
from PIL import Image

# Test processes share a GPU, where there is one.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=40, database=None
)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """No test sees the user's data or cache, or writes into the checkout."""
    monkeypatch.delenv("FLAWBENCH_DATA", raising=False)
    monkeypatch.delenv("FLAWBENCH_WEIGHTS", raising=False)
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


@pytest.fixture(scope="session")
def surface():
    """A grey texture of its own for each number, and with a white spot at (row, column)."""

    def draw(number, *, spot=None, shape=(64, 64)):
        noise = np.random.default_rng(number).normal(size=shape)
        image = np.clip(100 + 60 * cv2.GaussianBlur(noise, (0, 0), 1), 40, 200).astype(np.uint8)
        if spot:
            image[spot[0] : spot[0] + 10, spot[1] : spot[1] + 10] = 255
        return image

    return draw


@pytest.fixture(scope="session")
def small_dinov2():
    """Random tensors with the published names, for a network of one attention head."""
    generator, width = np.random.default_rng(0), 64
    shapes = {
        "embeddings.cls_token": (1, 1, width),
        "embeddings.position_embeddings": (1, 26, width),
    }
    layers = {"embeddings.patch_embeddings.projection": (width, 3, 14, 14), "layernorm": (width,)}
    for block in (f"encoder.layer.{number}" for number in range(12)):
        for name in ("attention.query", "attention.key", "attention.value", "output.dense"):
            layers[f"{block}.attention.{name}"] = (width, width)
        layers |= {f"{block}.mlp.fc1": (4 * width, width), f"{block}.mlp.fc2": (width, 4 * width)}
        layers |= {f"{block}.norm{n}": (width,) for n in (1, 2)}
        shapes |= {f"{block}.layer_scale{n}.lambda1": (width,) for n in (1, 2)}
    for name, shape in layers.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
    tensors = {name: 0.05 * generator.normal(size=shape) for name, shape in shapes.items()}
    tensors["embeddings.patch_embeddings.projection.bias"] *= 60
    return {k: np.float32(x + ("norm" in k and "weight" in k)) for k, x in tensors.items()}


@pytest.fixture
def write_modules(tmp_path, monkeypatch):
    """Puts files on the import path, as a new process would find them. Gives their folder."""
    from inspection import registry
    from inspection.extending import plugins
    from inspection.runtime import imports

    (folder := tmp_path / "modules").mkdir()
    monkeypatch.syspath_prepend(folder)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(imports, "_followed", set(imports.PROJECT))
    monkeypatch.setattr(registry, "_objects", {})
    packages = set()

    def forget():
        for name in [x for x in sys.modules if x.partition(".")[0] in packages]:
            del sys.modules[name]
        importlib.invalidate_caches()
        plugins.installed.cache_clear()

    def write(files):
        for name, text in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text)
            packages.add(name.partition("/")[0].removesuffix(".py"))
        forget()
        return folder

    yield write
    forget()


@pytest.fixture
def install(write_modules):
    """Offers entry points as pip would, under the package name `lab-tools`. None removes them."""

    def install(points):
        folder = write_modules({}) / "lab_tools-1.0.dist-info"
        if points is None:
            shutil.rmtree(folder)
            return
        metadata = "Metadata-Version: 2.1\nName: lab-tools\nVersion: 1.0\n"
        write_modules(
            {f"{folder.name}/METADATA": metadata, f"{folder.name}/entry_points.txt": points}
        )

    return install


@pytest.fixture(scope="session")
def example():
    """The text of a file in examples/."""
    return lambda name: (Path(__file__).parents[1] / "examples" / name).read_text()
