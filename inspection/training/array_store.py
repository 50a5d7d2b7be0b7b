"""A tree of arrays as an Orbax checkpoint with a checksum, for training and for saved models."""

import hashlib
import os
import re
from pathlib import Path
from typing import Any

import orbax.checkpoint as ocp

from data_pipelines.io import folders
from inspection.runtime import distributed

_CHECKSUM = "checksum"


def _checksum(folder: Path) -> str:
    digest = hashlib.sha256()
    for path in sorted([*folder.rglob("*.ocdbt"), *folder.rglob("d/*")], key=lambda x: x.parts):
        digest.update(b"" if folders.is_stray(path) else path.read_bytes())
    return digest.hexdigest()


def _checkpointer() -> ocp.Checkpointer:
    alone = distributed.leader_alone()
    handler = ocp.PyTreeCheckpointHandler(multiprocessing_options=alone)
    return ocp.Checkpointer(handler, multiprocessing_options=alone)


def write(arrays: dict[str, Any], folder: Path) -> None:
    """NumPy arrays, which restore on any device, into a new folder with an absolute path."""
    try:
        with _checkpointer() as checkpointer:
            checkpointer.save(folder, arrays)
    except ValueError as error:
        # As TensorStore reports a full disk, among pages of its own detail.
        if not (code := re.search(r"os_error_code='(\d+)", str(error))):
            raise
        raise OSError(int(code[1]), os.strerror(int(code[1])), str(folder.parent)) from error
    # Orbax notes this machine's path there.
    (folder / "commit_success.txt").write_bytes(b"")
    (folder / _CHECKSUM).write_text(_checksum(folder), encoding="ascii")


def read(folder: Path) -> dict[str, Any] | None:
    """None where the folder is absent, incomplete or has changed."""
    try:
        # First, since TensorStore's threads print tracebacks of their own about a damaged file.
        if (folder / _CHECKSUM).read_text(encoding="ascii") != _checksum(folder):
            return None
        with _checkpointer() as checkpointer:
            arrays: dict[str, Any] = checkpointer.restore(folder.resolve())
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (OSError, MemoryError):
        raise  # These say nothing against the files.
    except Exception:  # Orbax raises many kinds for damaged metadata.
        return None
    return arrays
