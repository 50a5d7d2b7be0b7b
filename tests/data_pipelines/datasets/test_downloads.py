import dataclasses
import hashlib
import http.server
import re
import shutil
import threading
from pathlib import Path

import pytest

from data_pipelines.datasets.catalogue import discover
from data_pipelines.datasets.data_set import Archive
from data_pipelines.datasets.downloads import download
from data_pipelines.datasets.loaders.dagm import DAGM
from data_pipelines.datasets.loaders.kolektor import KOLEKTOR
from data_pipelines.datasets.loaders.mvtec import MVTEC
from data_pipelines.datasets.loaders.nanotwice import NANOTWICE
from flawbench_core.errors import FlawbenchError


@pytest.fixture
def server(monkeypatch):
    """Serves `server.files` on loopback, less the last `server.withheld` bytes."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            local.requests.append(self.path)
            if (body := local.files.get(self.path)) is None:
                self.send_error(404)
                return
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body[: len(body) - local.withheld])

        def log_message(self, *arguments):
            pass

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as local:
        local.files, local.requests, local.withheld = {}, [], 0
        local.url = f"http://127.0.0.1:{local.server_port}"
        threading.Thread(target=local.serve_forever, args=(0.01,), daemon=True).start()
        yield local
        local.shutdown()


@pytest.fixture
def mvtec(server, tmp_path, write_category, pack):
    """MVTec AD as the local server has it: grid without a checksum, and bottle with one."""
    for name in ("grid", "bottle"):
        archive = pack(write_category(tmp_path / name), tmp_path / f"{name}.tar.xz")
        server.files[f"/{archive.name}"] = archive.read_bytes()
    checksum = hashlib.sha256(server.files["/bottle.tar.xz"]).hexdigest()
    archives = (
        Archive(f"{server.url}/grid.tar.xz", ("grid",)),
        Archive(f"{server.url}/bottle.tar.xz", ("bottle",), f"sha256:{checksum}"),
    )
    return dataclasses.replace(MVTEC, archives=archives)


def left_in(folder):
    return sorted(path.name for path in folder.iterdir() if path.suffix != ".lock")


def test_states_the_licence_first_then_shows_progress_and_unpacks(mvtec, server, tmp_path, capsys):
    download(mvtec, ["grid"], tmp_path / "data")
    output = capsys.readouterr()
    assert "non-commercial" in output.out.splitlines()[0]
    assert "100%" in output.err
    assert server.requests == ["/grid.tar.xz"]
    assert left_in(tmp_path / "data") == ["mvtec"]
    assert len(discover(tmp_path / "data", tmp_path)["grid"].load().train.good) == 5


def test_every_mvtec_category_has_its_own_archive_and_checksum():
    assert [x.categories for x in MVTEC.archives] == [(name,) for name in MVTEC.categories]
    assert [x.file_name for x in MVTEC.archives] == [f"{x}.tar.xz" for x in MVTEC.categories]
    checksums = {x.checksum for x in MVTEC.archives if re.fullmatch(r"sha256:\w{64}", x.checksum)}
    assert len(checksums) == 15


def test_only_the_categories_asked_for_are_fetched(server, tmp_path, write_category, pack):
    paths = {
        "carpet": "/163643/70e8bebbe9f2d2c55043311a4e67eb1d/download/420937484-1629959013/",
        "grid": "/163644/8c7fc7cba43ef5275c87ca750a6d0004/download/420937487-1629959044/",
    }
    for name, path in paths.items():
        archive = pack(write_category(tmp_path / name), tmp_path / f"{name}.tar.xz")
        server.files[path + archive.name] = archive.read_bytes()
    local = (
        Archive(server.url + x.url.partition("/shares")[2], x.categories) for x in MVTEC.archives
    )
    download(dataclasses.replace(MVTEC, archives=tuple(local)), paths, tmp_path / "data")
    assert server.requests == list(server.files)
    assert left_in(tmp_path / "data/mvtec") == ["carpet", "grid"]


@pytest.mark.parametrize("parent", ["data/mvtec", "data"])
def test_adds_to_the_users_categories_and_replaces_none(mvtec, tmp_path, write_category, parent):
    write_category(tmp_path / parent / "grid", train=2)
    download(mvtec, ["bottle"], tmp_path / "data")
    sources = discover(tmp_path / "data", tmp_path)
    assert {name: len(s.load().train.good) for name, s in sources.items()} == {
        "bottle": 5,
        "grid": 2,
    }


def test_nanotwice(server, tmp_path, write_nanotwice, pack):
    server.files["/n.zip"] = pack(
        write_nanotwice(tmp_path / "Data"), tmp_path / "n.zip"
    ).read_bytes()
    local = dataclasses.replace(
        NANOTWICE, archives=(Archive(f"{server.url}/n.zip", ("nanofiber",)),)
    )
    download(local, ["nanofiber"], tmp_path / "data")
    assert len(discover(tmp_path / "data", tmp_path)["nanofiber"].load().test) == 3


@pytest.mark.parametrize(
    ("category", "fault", "message"),
    [
        ("bottle", lambda s: s.files.update({"/bottle.tar.xz": b"another"}), "checksum"),
        ("grid", lambda s: s.files.clear(), "404"),
        ("grid", lambda s: setattr(s, "withheld", 5000), "grid.tar.xz failed"),
        ("grid", lambda s: s.files.update({"/grid.tar.xz": b"<html>Sign in</html>"}), "not a tar"),
        (
            "grid",
            lambda s: s.files.update({"/grid.tar.xz": s.files["/grid.tar.xz"][:-9000]}),
            "cut",
        ),
    ],
)
def test_a_failed_download_leaves_nothing(mvtec, server, tmp_path, category, fault, message):
    fault(server)
    with pytest.raises(FlawbenchError, match=message):
        download(mvtec, [category], tmp_path / "data")
    assert left_in(tmp_path / "data/mvtec") == []


def test_what_a_killed_download_left_is_ignored_and_then_cleared(mvtec, tmp_path, write_category):
    write_category(tmp_path / "data/mvtec/.download.partial/grid", train=1)
    assert discover(tmp_path / "data", tmp_path) == {}
    download(mvtec, ["grid"], tmp_path / "data")
    assert left_in(tmp_path / "data/mvtec") == ["grid"]


def test_a_folder_in_the_way_is_named_before_anything_is_fetched(mvtec, server, tmp_path):
    (tmp_path / "data/mvtec/grid").mkdir(parents=True)
    with pytest.raises(FlawbenchError, match="grid is in the download's way"):
        download(mvtec, ["grid"], tmp_path / "data")
    assert server.requests == []


def test_the_labelled_sets_download_from_addresses_of_their_form(
    server, tmp_path, write_dagm, write_kolektor, pack
):
    specks = [(9, False), (200, True)]
    dagm = write_dagm(tmp_path / "Class8", train=specks, test=specks, size=16)
    server.files["/Class8.zip?download=1"] = pack(dagm, tmp_path / "a.zip").read_bytes()
    # KolektorSDD's archive has no top folder.
    parts = write_kolektor(tmp_path / "parts", range(3), width=32, heights=(40,))
    server.files["/KolektorSDD.zip"] = Path(shutil.make_archive("b", "zip", parts)).read_bytes()
    for data_set, name, path in zip(
        (DAGM, KOLEKTOR), ("Class8", "kolektor"), server.files, strict=True
    ):
        archive = Archive(
            server.url + path, (name,), f"md5:{hashlib.md5(server.files[path]).hexdigest()}"
        )
        download(dataclasses.replace(data_set, archives=(archive,)), [name], tmp_path / "data")
    found = discover(tmp_path / "data", tmp_path / "cache")
    assert {name: len(x.load().images) for name, x in found.items()} == {"Class8": 4, "kolektor": 9}


def test_an_archive_with_two_copies_of_a_category_is_refused(server, tmp_path, write_category):
    for copy in ("a", "b"):
        write_category(tmp_path / "copies" / copy / "grid")
    shutil.make_archive("copies", "zip", tmp_path / "copies")
    server.files["/copies.zip"] = Path("copies.zip").read_bytes()
    data_set = dataclasses.replace(
        MVTEC, archives=(Archive(f"{server.url}/copies.zip", ("grid",)),)
    )
    with pytest.raises(FlawbenchError, match="hold grid; keep one"):
        download(data_set, ["grid"], tmp_path / "data")
    assert not (tmp_path / "data/mvtec/grid").exists()
