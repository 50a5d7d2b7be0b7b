"""Files and folders that appear whole or not at all."""

import contextlib
import glob
import itertools
import os
import secrets
import shutil
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import filelock

from flawbench_core.errors import FlawbenchError

_ABANDONED_SECONDS = 600
# Characters of a file's name that its draft's repeats. More might not fit in 255 bytes.
_NAME_REPEATED = 56


def require_writable(folder: Path, purpose: str) -> None:
    """Fails unless files could be made in a folder, which need not exist yet."""
    try:
        existing = next((x for x in (folder, *folder.parents) if os.path.lexists(x)), folder)
        # On Windows, `tempfile` would try name after name in a folder that it may not write.
        (probe := existing / f"._{secrets.token_hex(4)}").touch(exist_ok=False)
        probe.unlink()
    except OSError as error:
        raise FlawbenchError(
            f"the {purpose} folder {folder} can't be written: {error.strerror}"
        ) from error


class _Swap(NamedTuple):
    """A file or folder, where its replacement waits, if it has one, and where it is set aside."""

    target: Path
    new: Path
    earlier: Path


@contextlib.contextmanager
def _naming(path: Path) -> Iterator[None]:
    """A full disk's own error names no file, and a rename's names our drafts."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(path)) from error


def write_draft(path: Path, content: str | bytes) -> None:
    """For a file that nobody reads yet. Text is UTF-8, with its line ends as they are."""
    encoded = content.encode(errors="backslashreplace") if isinstance(content, str) else content
    with _naming(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(encoded)


def _swap(swaps: Sequence[_Swap], set_aside: Callable[[Path, Path], object]) -> None:
    """The first target is the last to go and the first to come."""
    for target, _, earlier in reversed(swaps):
        if os.path.lexists(target):
            with _naming(target):
                set_aside(target, earlier)
    for target, new, _ in swaps:
        if os.path.lexists(new):
            with _naming(target):
                new.replace(target)


def _restore(earlier: Path, target: Path) -> None:
    try:
        earlier.replace(target)
    except OSError:
        # On Windows, a file that a virus scanner has opened can only be copied.
        try:
            shutil.copy2(earlier, target)
        except BaseException:
            _discard([target])
            raise


def _undo(swaps: Sequence[_Swap], arriving: Iterable[_Swap]) -> None:
    """Takes a swap back from any point, which it reads off the disk, and so may be repeated."""
    for target, new, _ in arriving:
        if os.path.lexists(target) and not os.path.lexists(new):
            target.replace(new)
    for target, _, earlier in swaps:
        if os.path.lexists(earlier) and not os.path.lexists(target):
            _restore(earlier, target)


def _draft_of(path: Path) -> Path:
    return path.with_name(f".{path.name[:_NAME_REPEATED]}.{secrets.token_hex(4)}.partial")


def _clear_abandoned(path: Path) -> None:
    """Removes a killed process's draft. Only its age tells: another host may share the folder."""
    for draft in path.parent.glob(f".{glob.escape(path.name[:_NAME_REPEATED])}.*.partial"):
        with contextlib.suppress(OSError):
            if time.time() - draft.stat().st_mtime > _ABANDONED_SECONDS:
                draft.unlink()


def _discard(paths: Iterable[Path]) -> None:
    for path in paths:
        with contextlib.suppress(OSError):
            path.unlink()


def _replace_files(swaps: Sequence[_Swap]) -> None:
    try:
        # Copies are set aside, so that a reader or a kill finds no file missing.
        _swap(swaps, shutil.copy)
    except BaseException as error:
        try:
            _undo(swaps, swaps)
        except OSError as second:
            kept = ", ".join(str(x.earlier) for x in swaps if os.path.lexists(x.earlier))
            raise FlawbenchError(f"{second}; the earlier files are kept as {kept}") from error
        _discard(swap.earlier for swap in swaps)
        raise
    _discard(swap.earlier for swap in swaps)


def write_files(contents: Mapping[Path, str | bytes]) -> None:
    """Replaces all of the files, or after a failure or an interruption none."""
    swaps = [_Swap(path, _draft_of(path), _draft_of(path)) for path in contents]
    try:
        for (path, draft, _), content in zip(swaps, contents.values(), strict=True):
            with _naming(path):
                write_draft(draft, content)
        if len(swaps) == 1:
            # One rename is all or nothing by itself.
            _swap(swaps, lambda target, earlier: None)
        else:
            _replace_files(swaps)
    finally:
        _discard(swap.new for swap in swaps)
    for path in contents:
        _clear_abandoned(path)


@contextlib.contextmanager
def _locked(parent: Path, name: str) -> Iterator[Path]:
    """A hidden folder's path, for one process at a time."""
    parent.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(parent / f".{name}.lock"):
        yield parent / f".{name}.partial"


@contextlib.contextmanager
def workspace(parent: Path, name: str) -> Iterator[Path]:
    """An empty hidden folder for one process at a time, which is removed afterwards.

    Its name is fixed, so what a killed process left there is cleared by the next.
    """
    with _locked(parent, name) as folder:
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)


class Staging:
    """New results for a folder, which are too costly to lose.

    Attributes:
        new: The folder to write them in.
    """

    def __init__(
        self, folder: Path, hidden: Path, names: Sequence[str], tell: Callable[[str], None]
    ) -> None:
        self._folder, self._hidden, self._tell = folder, hidden, tell
        self.new, self._earlier = hidden / "new", hidden / "earlier"
        # It has an empty file for each new entry, so that another process can undo the swap.
        self._arriving = hidden / "arriving"
        self._swaps = [_Swap(folder / x, self.new / x, self._earlier / x) for x in names]

    @property
    def _is_unfinished(self) -> bool:
        return self._arriving.exists() and self.new.exists()

    def _retreat(self) -> str:
        """Puts the earlier results back and the new ones in view, and says where both are."""
        arriving = [x for x in reversed(self._swaps) if (self._arriving / x.new.name).exists()]
        try:
            _undo(self._swaps, arriving)
        except OSError:
            return f"Part of the results is in {self._hidden}, and the next run will sort them out"
        places = (self._folder / f"unpublished-{number}" for number in itertools.count(1))
        try:
            kept = self.new.rename(next(x for x in places if not os.path.lexists(x)))
        except OSError:
            self._arriving.mkdir(exist_ok=True)
            kept = self.new
        return f"Any earlier results are unchanged, and the new ones are in {kept}"

    def clear(self) -> None:
        if not self._is_unfinished:
            shutil.rmtree(self._hidden, ignore_errors=True)

    def begin(self) -> None:
        if self._is_unfinished:
            message = f"The last run was stopped as it published its results. {self._retreat()}"
            if self._is_unfinished:
                raise FlawbenchError(f"{message}; close what is open there")
            self._tell(message)
        self.clear()
        self._earlier.mkdir(parents=True)
        self.new.mkdir()

    @contextlib.contextmanager
    def publishing(self) -> Iterator[None]:
        """Swaps all the results after the block. From its start, no failure loses the new ones."""
        try:
            self._arriving.mkdir()
            yield
            for path in self.new.iterdir():
                (self._arriving / path.name).touch()
            _swap(self._swaps, Path.replace)
            self.new.rmdir()
        except BaseException as error:
            if not self.new.exists():
                raise
            where = self._retreat()
            if isinstance(error, Exception):
                raise FlawbenchError(f"{str(error) or type(error).__name__}. {where}") from error
            self._tell(where)
            raise


@contextlib.contextmanager
def staging(folder: Path, names: Sequence[str], tell: Callable[[str], None]) -> Iterator[Staging]:
    """For replacing or removing those entries of a folder together, one process at a time.

    No other entry ever lies beside another run's first one. `tell` hears where results were kept,
    when there is no error to say it.
    """
    with _locked(folder, "flawbench") as hidden:
        staged = Staging(folder, hidden, names, tell)
        staged.begin()
        try:
            yield staged
        finally:
            staged.clear()


def build_folder(folder: Path, build: Callable[[Path], None]) -> Path:
    """Has `build` fill a folder, unless that was done before."""
    with workspace(folder.parent, folder.name) as draft:
        if not folder.exists():
            build(draft)
            draft.rename(folder)
    return folder
