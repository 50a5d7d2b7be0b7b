"""Each of these files asks for gigabytes, and the process may take only 300 MB more."""

import gzip
import os
import struct
import subprocess
import sys
import tarfile
import zipfile
import zlib
from pathlib import Path

import numpy as np
import pytest

from data_pipelines.io.images import as_pixels, read_pixels
from flawbench_core.errors import FlawbenchError

CAP = "memory=300000000"


def write_huge_png(path, side=20_000):
    """A whole, valid picture of one bit a pixel."""

    def chunk(kind, body):
        return (
            struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))
        )

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", side, side, 1, 0, 0, 0, 0))
    rows = chunk(b"IDAT", zlib.compress(bytes(side * (1 + side // 8)), 1))
    Path(path).write_bytes(b"\x89PNG\r\n\x1a\n" + header + rows + chunk(b"IEND", b""))


def write_huge_tar(path, kind):
    member = tarfile.TarInfo("grid/train/good/000.png")
    member.type, member.size = kind, 2**31
    Path(path).write_bytes(gzip.compress(member.tobuf()) + gzip.compress(bytes(2**24)) * 129)


def write_huge_zip(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("grid/train/good/000.png", "x")
        archive.filelist[0].file_size = 2**40


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "write", "message"),
    [
        ("a.tar.gz", lambda path: write_huge_tar(path, tarfile.REGTYPE), "unpacks to more than"),
        ("a.tar.gz", lambda path: write_huge_tar(path, tarfile.XHDTYPE), "damaged"),
        ("a.zip", write_huge_zip, "unpacks to more than"),
    ],
)
def test_a_huge_archive_is_refused(suffer, name, write, message):
    write(name)
    assert message in suffer(CAP, f"tables mvtec_table14 --data_dir {name} --cache_dir cache", 1)
    assert not any(path.stat().st_size for path in Path("cache").rglob("*") if path.is_file())


@pytest.mark.slow
@pytest.mark.parametrize(
    "line",
    ["tables mvtec_table14 --data_dir data", "flawbench fit --good **/huge.png --model m"],
)
def test_a_huge_image_is_refused(data, suffer, line):
    write_huge_png(data / "train/good/huge.png")
    assert "huge.png is too large" in suffer(CAP, line, 1)


@pytest.mark.slow
@pytest.mark.parametrize(
    "module", ["inspection", "benchmarks.__main__", "benchmarks.regression.command"]
)
def test_the_limit_is_set_before_opencv_loads(module):
    write_huge_png("huge.png")
    code = f"import {module}, cv2; cv2.imread('huge.png', 0)"
    environment = {k: v for k, v in os.environ.items() if not k.startswith("OPENCV")}
    environment["PYTHONPATH"] = str(Path(__file__).parents[2])
    ended = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True)
    assert b"CV_IO_MAX_IMAGE_PIXELS" in ended.stderr


def test_a_huge_array_or_file_is_refused_unread():
    with pytest.raises(FlawbenchError, match="too large"):
        as_pixels(np.broadcast_to(np.uint8(1), (20_000, 20_000)), "array")
    with open("sparse.png", "wb") as file:
        file.truncate(2**31)
    with pytest.raises(FlawbenchError, match="too large"):
        read_pixels(Path("sparse.png"))
