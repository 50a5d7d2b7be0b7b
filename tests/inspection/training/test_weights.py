import hashlib
import re
from pathlib import Path

import huggingface_hub.constants
import numpy as np
import pytest
import safetensors.numpy

from flawbench_core.errors import FlawbenchError
from flawbench_core.method import PublishedWeights
from inspection.registry import METHODS
from inspection.training.weights import load_weights

DATA = safetensors.numpy.save({"a": np.arange(3.0)})
OTHER = safetensors.numpy.save({"b": np.arange(3.0)})
PINNED, ANOTHER = "1" * 40, "2" * 40
WEIGHTS = PublishedWeights("someone/small", hashlib.sha256(DATA).hexdigest(), PINNED)


@pytest.fixture(autouse=True)
def offline(monkeypatch):
    def refuse(*arguments, **options):
        raise ConnectionError

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", refuse)


@pytest.fixture(autouse=True)
def cache(monkeypatch, tmp_path):
    """Puts a file in an empty cache of the hub's layout."""
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    folder = tmp_path / "hub/models--someone--small"

    def put(commit, content, *, is_main=False):
        path = folder / "snapshots" / commit / "model.safetensors"
        path.parent.mkdir(parents=True)
        path.write_bytes(content)
        if is_main:
            (folder / "refs").mkdir()
            (folder / "refs/main").write_text(commit)
        return path

    return put


def test_without_a_network_the_message_gives_both_ways_out_and_the_first_works(monkeypatch):
    message = (
        f"someone/small/resolve/{PINNED}/model.safetensors.*"
        "FOLDER/someone/small/model.safetensors and set FLAWBENCH_WEIGHTS=FOLDER.*repair"
    )
    with pytest.raises(FlawbenchError, match=message):
        load_weights(WEIGHTS)
    monkeypatch.setenv("FLAWBENCH_WEIGHTS", "w")
    with pytest.raises(FlawbenchError, match="is missing"):
        load_weights(WEIGHTS)
    Path("w/someone/small").mkdir(parents=True)
    Path("w/someone/small/model.safetensors").write_bytes(DATA[:-1])
    with pytest.raises(FlawbenchError, match="damaged"):
        load_weights(WEIGHTS)
    Path("w/someone/small/model.safetensors").write_bytes(DATA)
    assert load_weights(WEIGHTS)["a"].tolist() == [0, 1, 2]


@pytest.mark.parametrize(("commit", "is_main"), [(PINNED, False), (PINNED, True), (ANOTHER, True)])
def test_weights_that_were_downloaded_need_no_network(cache, commit, is_main):
    cache(commit, DATA, is_main=is_main)
    assert list(load_weights(WEIGHTS)) == ["a"]


def test_the_pinned_revision_is_fetched_after_the_main_branch_has_changed(cache, monkeypatch):
    def download(repository, file, *, revision, token):
        return cache(revision, DATA if revision == PINNED else OTHER)

    cache(ANOTHER, OTHER, is_main=True)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    assert list(load_weights(WEIGHTS)) == ["a"]


def test_a_damaged_download_is_named_by_the_file_and_not_by_its_link(cache, tmp_path):
    link = cache(PINNED, DATA[:-1])
    link.symlink_to(link.rename(tmp_path / "blob"))
    with pytest.raises(FlawbenchError, match="blob is damaged"):
        load_weights(WEIGHTS)


def test_every_method_pins_its_weights_to_a_commit():
    revisions = [method.weights.revision for method in METHODS.values() if method.weights]
    assert revisions
    assert all(re.fullmatch("[0-9a-f]{40}", revision) for revision in revisions)
