import pytest

from data_pipelines import atomic


def test_a_failed_write_replaces_no_file(tmp_path):
    (tmp_path / "a").write_text("old")
    with pytest.raises(OSError, match="exists"):
        atomic.write_files({tmp_path / "a": "new", tmp_path / "a" / "b": "new"})
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("a", "old")]


def test_a_folder_is_built_once(tmp_path):
    for name in ("first", "second"):
        atomic.build_folder(tmp_path / "built", lambda draft, name=name: (draft / name).touch())
    assert [path.name for path in (tmp_path / "built").iterdir()] == ["first"]
