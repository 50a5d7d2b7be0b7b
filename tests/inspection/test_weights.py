import hashlib
from pathlib import Path

import huggingface_hub
import numpy as np
import pytest
import safetensors.numpy

from data_pipelines.errors import FlawbenchError
from data_pipelines.method import PublishedWeights
from inspection.weights import load_weights

DATA = safetensors.numpy.save({"a": np.arange(3.0)})
WEIGHTS = PublishedWeights("someone/small", hashlib.sha256(DATA).hexdigest())


@pytest.fixture(autouse=True)
def offline(monkeypatch):
    def refuse(*arguments, **options):
        raise ConnectionError

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", refuse)


def test_without_a_network_the_message_gives_both_ways_out_and_the_first_works(monkeypatch):
    message = "FOLDER/someone/small/model.safetensors and set FLAWBENCH_WEIGHTS=FOLDER.*repair"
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


def test_weights_that_were_downloaded_need_no_network(monkeypatch, tmp_path):
    (tmp_path / "cached").write_bytes(DATA)
    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *_: f"{tmp_path}/cached")
    assert list(load_weights(WEIGHTS)) == ["a"]
