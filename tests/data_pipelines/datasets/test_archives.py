import io
import tarfile
import zipfile
from pathlib import Path

import pytest

from data_pipelines.datasets import downloads
from flawbench_core.errors import FlawbenchError


@pytest.mark.parametrize(("name", "kind"), [("../out", tarfile.REGTYPE), ("link", tarfile.SYMTYPE)])
def test_a_tar_cannot_reach_outside_its_folder(tmp_path, name, kind):
    member = tarfile.TarInfo(name)
    member.type, member.linkname = kind, ".."
    with tarfile.open(tmp_path / "a.tar", "w") as archive:
        archive.addfile(member, io.BytesIO())
    with pytest.raises(FlawbenchError, match=r"leaves its folder|not a plain file"):
        downloads.unpack(tmp_path / "a.tar", tmp_path / "into")
    assert [path.name for path in tmp_path.rglob("*") if path.name != "into"] == ["a.tar"]


def test_a_zip_cannot_reach_outside_its_folder(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("../out", "text")
    with pytest.raises(FlawbenchError, match="leaves its folder"):
        downloads.unpack(tmp_path / "a.zip", tmp_path / "into")
    assert not list(tmp_path.rglob("out"))


def test_a_hard_link_in_a_tar_is_unpacked_as_a_copy(tmp_path):
    (tmp_path / "a").write_text("text")
    (tmp_path / "b").hardlink_to(tmp_path / "a")
    with tarfile.open("both.tar", "w") as archive:
        archive.add("a")
        archive.add("b")
    downloads.unpack(tmp_path / "both.tar", tmp_path / "into")
    assert (tmp_path / "into/b").read_text() == "text"


def test_an_encrypted_zip_is_named(tmp_path):
    with zipfile.ZipFile("a.zip", "w") as archive:
        archive.writestr("a", "text")
        archive.getinfo("a").flag_bits |= 1
    with pytest.raises(FlawbenchError, match=r"a\.zip can't be unpacked: .*encrypted"):
        downloads.unpack(tmp_path / "a.zip", tmp_path / "into")


@pytest.mark.parametrize("kind", [tarfile.REGTYPE, tarfile.LNKTYPE, tarfile.DIRTYPE])
def test_every_kind_of_entry_counts_towards_the_limit(tmp_path, monkeypatch, kind):
    monkeypatch.setattr(downloads, "_ALWAYS_ALLOWED", 10**6)
    with tarfile.open("a.tar.xz", "w:xz") as archive:
        for number in range(30 if kind == tarfile.DIRTYPE else 5):
            member = tarfile.TarInfo(str(number))
            member.type, member.linkname = kind if number else tarfile.REGTYPE, "0"
            member.size = 300_000 * member.isfile()
            archive.addfile(member, io.BytesIO(bytes(member.size)))
    with pytest.raises(FlawbenchError, match="unpacks to more than"):
        downloads.unpack(Path("a.tar.xz"), tmp_path / "into")
    assert sum(path.stat().st_size for path in Path("into").iterdir()) < 10**6


def test_a_zip_whose_growth_cant_be_bounded_is_refused(tmp_path):
    with zipfile.ZipFile("a.zip", "w", zipfile.ZIP_BZIP2) as archive:
        archive.writestr("a", "text")
    with pytest.raises(FlawbenchError, match="rare compression"):
        downloads.unpack(Path("a.zip"), tmp_path / "into")
