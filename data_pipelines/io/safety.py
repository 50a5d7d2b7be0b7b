"""We replace only files that we wrote, and never write among the inputs."""

import os
from pathlib import Path

from flawbench_core.errors import FlawbenchError

PAGE_SIGNATURE = "<!-- Written by flawbench, and replaced by its next run. -->"
# A figure's signature follows its format's own header.
_HEADER_BYTES = 256


def head_of(path: Path, count: int) -> bytes:
    """A file's first bytes; none for a pipe, a folder or what we may not read."""
    if not (os.path.isfile(path) and os.access(path, os.R_OK)):
        return b""
    with path.open("rb") as file:
        return file.read(count)


def is_signed(path: Path, signature: str) -> bool:
    return signature.encode() in head_of(path, _HEADER_BYTES)


def real_path(path: Path) -> Path:
    """`Path.resolve` would fail on a loop of links."""
    return Path(os.path.realpath(path))


def require_apart(output: Path, data: Path, flag: str = "--output_dir") -> None:
    first, second = real_path(output), real_path(data)
    if first.is_relative_to(second) or second.is_relative_to(first):
        raise FlawbenchError(
            f"the output folder {output} overlaps the data in {data}; choose another {flag}"
        )


def not_ours(path: Path, flag: str = "--output_dir") -> FlawbenchError:
    return FlawbenchError(f"{path} was not written by flawbench; move it, or choose another {flag}")


def require_ours(path: Path, signature: str) -> None:
    if os.path.lexists(path) and not is_signed(path, signature):
        raise not_ours(path)
