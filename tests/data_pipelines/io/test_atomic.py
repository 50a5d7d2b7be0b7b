import contextlib
import itertools
import os
from pathlib import Path
from unittest import mock

import pytest

from data_pipelines.io import atomic
from flawbench_core.errors import FlawbenchError


def test_a_failed_write_replaces_no_file(tmp_path):
    (tmp_path / "a").write_text("old")
    with pytest.raises(OSError, match="exists"):
        atomic.write_files({tmp_path / "a": "new", tmp_path / "a" / "b": "new"})
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("a", "old")]


def test_a_folder_is_built_once(tmp_path):
    for name in ("first", "second"):
        atomic.build_folder(tmp_path / "built", lambda draft, name=name: (draft / name).touch())
    assert [path.name for path in (tmp_path / "built").iterdir()] == ["first"]


def test_the_longest_name_can_be_written(tmp_path):
    atomic.write_files({(path := tmp_path / ("x" * 255)): "a\r\né\n"})
    assert path.read_bytes() == "a\r\né\n".encode()


def test_a_folder_is_tried_once_for_writing(tmp_path, monkeypatch):
    refuse = mock.Mock(side_effect=PermissionError(13, "Permission denied"))
    with monkeypatch.context() as patch:
        patch.setattr(os, "open", refuse)
        with pytest.raises(FlawbenchError, match="can't be written: Permission denied"):
            atomic.require_writable(tmp_path / "new", "output")
    assert refuse.call_count == 1


EARLIER = {"a": "1", "gone": "2", "folder/x": "3", "same": "4"}
NEW = {"a": "5", "added": "6", "folder/y": "7", "same": "8"}
NAMES = ["a", "added", "gone", "same", "folder"]
FAULTS = [(PermissionError, False), (KeyboardInterrupt, False), (KeyboardInterrupt, True)]


def write(folder, texts):
    atomic.write_files({folder / name: text for name, text in texts.items()})


def read(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.suffix != ".lock")
    return {path.relative_to(folder).as_posix(): path.read_text() for path in files}


def kept(texts):
    return {f"unpublished-1/{name}": text for name, text in texts.items()}


@contextlib.contextmanager
def failing(step, error, *, after=False, for_good=False):
    """At the rename of that number, before or after it has taken effect."""
    replace, steps = Path.replace, itertools.count()

    def fail(source, target):
        is_due = (number := next(steps)) == step or (for_good and number > step)
        if after or not is_due:
            replace(source, target)
        if is_due:
            raise error

    with mock.patch.object(Path, "replace", fail):
        yield


def publish(folder, told, fault):
    with atomic.staging(folder, NAMES, told.append) as staged:
        write(staged.new, NEW)
        with fault, staged.publishing():
            pass


@pytest.mark.parametrize(("error", "after"), FAULTS)
@pytest.mark.parametrize("step", range(len(NEW)))
def test_files_are_replaced_all_or_none(tmp_path, step, error, after):
    write(tmp_path, EARLIER)
    with failing(step, error, after=after), pytest.raises((OSError, error)):
        write(tmp_path, NEW)
    assert read(tmp_path) == EARLIER


@pytest.mark.parametrize(("error", "after"), FAULTS)
@pytest.mark.parametrize("step", range(len(EARLIER) + len(NEW)))
def test_a_failed_swap_keeps_both_sets_and_says_where(tmp_path, step, error, after):
    write(tmp_path, EARLIER)
    with pytest.raises((FlawbenchError, KeyboardInterrupt)) as caught:
        publish(tmp_path, told := [], failing(step, error, after=after))
    assert read(tmp_path) == EARLIER | kept(NEW)
    assert str(tmp_path / "unpublished-1") in f"{caught.value}{told}"


@pytest.mark.parametrize("step", range(len(EARLIER) + len(NEW)))
def test_the_next_run_sorts_out_a_swap_that_was_never_undone(tmp_path, step):
    write(tmp_path, EARLIER)
    with pytest.raises(SystemExit), mock.patch.object(atomic, "_undo", side_effect=SystemExit):
        publish(tmp_path, [], failing(step, SystemExit, after=True))
    with atomic.staging(tmp_path, NAMES, (told := []).append):
        assert read(tmp_path) == EARLIER | kept(NEW)
    assert "unpublished-1" in told[0]
    publish(tmp_path, told, contextlib.nullcontext())
    assert read(tmp_path) == NEW | kept(NEW)


@pytest.mark.parametrize("step", range(len(EARLIER) + len(NEW)))
def test_nothing_is_deleted_when_the_undoing_fails_too(tmp_path, step):
    write(tmp_path, EARLIER)
    with pytest.raises(FlawbenchError, match=r"unpublished-1|\.flawbench\.partial"):
        publish(tmp_path, [], failing(step, PermissionError, for_good=True))
    with atomic.staging(tmp_path, NAMES, print):
        assert read(tmp_path) == EARLIER | kept(NEW)
