"""Files and folders that appear whole or not at all."""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

import filelock

from data_pipelines.errors import FlawbenchError


def require_writable(folder: Path, purpose: str) -> None:
    """Fails unless files could be made in a folder, which need not exist yet."""
    try:
        existing = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
        tempfile.TemporaryFile(dir=existing).close()
    except OSError as error:
        raise FlawbenchError(
            f"the {purpose} folder {folder} can't be written: {error.strerror}"
        ) from error


def write_files(contents: Mapping[Path, str | bytes]) -> None:
    """Replaces no file until all are written, so a full disk leaves the old ones together."""
    drafts = {path: path.with_name(f".{path.name}.{os.getpid()}.partial") for path in contents}
    try:
        for path, content in contents.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            drafts[path].write_bytes(
                content.encode(errors="backslashreplace") if isinstance(content, str) else content
            )
        for path, draft in drafts.items():
            draft.replace(path)
    finally:
        for draft in drafts.values():
            with contextlib.suppress(OSError):
                draft.unlink()


@contextlib.contextmanager
def workspace(parent: Path, name: str) -> Iterator[Path]:
    """An empty hidden folder for one process at a time, which is removed afterwards.

    Its name is fixed, so what a killed process left there is cleared by the next.
    """
    folder = parent / f".{name}.partial"
    parent.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(parent / f".{name}.lock"):
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)


def build_folder(folder: Path, build: Callable[[Path], None]) -> Path:
    """Has `build` fill a folder, unless that was done before."""
    with workspace(folder.parent, folder.name) as draft:
        if not folder.exists():
            build(draft)
            draft.rename(folder)
    return folder
