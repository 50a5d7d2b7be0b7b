"""Pretrained weights: from a folder that the user names, or downloaded once."""

import functools
import hashlib
import os
import sys
from pathlib import Path

import numpy as np
import safetensors.numpy

from data_pipelines.io.sources import user_path
from flawbench_core.errors import FlawbenchError
from flawbench_core.method import PublishedWeights

_FILE, _VARIABLE = "model.safetensors", "FLAWBENCH_WEIGHTS"


class NoWeightsError(FlawbenchError):
    """The download failed, which takes long and would fail again."""


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _downloaded(weights: PublishedWeights) -> Path:
    # Imported here, since it is slow to load and most commands never need it.
    import huggingface_hub

    # Its notes on each retry would bury our message.
    huggingface_hub.logging.set_verbosity_error()
    repository, sha256, revision = weights
    cached = functools.partial(huggingface_hub.try_to_load_from_cache, repository, _FILE)
    if isinstance(pinned := cached(revision=revision), str):
        return Path(pinned)
    # An earlier download of the main branch may hold the same file under another commit.
    if isinstance(latest := cached(), str) and _sha256(Path(latest)) == sha256:
        return Path(latest)
    print(f"Downloading the weights {repository}, once.", file=sys.stderr, flush=True)
    try:
        path = huggingface_hub.hf_hub_download(repository, _FILE, revision=revision, token=False)
    except Exception as error:  # The hub's client raises many kinds for one failed request.
        raise NoWeightsError(
            f"the weights {repository} could not be downloaded ({type(error).__name__}). On "
            "another machine, fetch "
            f"https://huggingface.co/{repository}/resolve/{revision}/{_FILE}, "
            f"save it here as FOLDER/{repository}/{_FILE} and set {_VARIABLE}=FOLDER. "
            "Or use the method repair, which needs no weights"
        ) from error
    return Path(path)


@functools.lru_cache(maxsize=1)
def _read(path: Path, sha256: str) -> dict[str, np.ndarray]:
    if _sha256(path) != sha256:
        # The hub's cache holds a link, and would only link to the same damaged file again.
        raise FlawbenchError(
            f"{path.resolve()} is damaged or holds other weights; delete it and fetch it again"
        )
    return safetensors.numpy.load_file(path)


def load_weights(weights: PublishedWeights) -> dict[str, np.ndarray]:
    if not (folder := os.environ.get(_VARIABLE)):
        return _read(_downloaded(weights), weights.sha256)
    path = user_path(folder) / weights.repository / _FILE
    if not path.is_file():
        raise FlawbenchError(f"{_VARIABLE} is set, but {path} is missing")
    return _read(path, weights.sha256)
