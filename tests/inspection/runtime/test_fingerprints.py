import pytest

from inspection.runtime.fingerprints import source_fingerprint

SOURCES = {
    "method": "from anomaly import layers\nimport numpy\n",
    "layers": "from anomaly.constants import WIDTH\n",
    "constants": "WIDTH = 1\n",
    "unrelated": "HEIGHT = 1\n",
}


@pytest.mark.parametrize(
    ("edit", "matters"),
    [
        ({"constants": "WIDTH = 2\n"}, True),
        ({"method": SOURCES["method"] + "STEPS = 1\n"}, True),
        ({"constants": '"""Explained."""\n\nWIDTH  =  1  # Why.\r\n'}, False),
        ({"unrelated": "HEIGHT = 2\n"}, False),
    ],
)
def test_only_code_that_a_module_comes_to_import_matters(tmp_path, edit, matters):
    def fingerprint(folder, sources):
        (folder / "anomaly").mkdir(parents=True)
        for name, text in sources.items():
            (folder / "anomaly" / f"{name}.py").write_text(text)
        return source_fingerprint("anomaly.method", root=folder)

    before, after = (
        fingerprint(tmp_path / "a", SOURCES),
        fingerprint(tmp_path / "b", SOURCES | edit),
    )
    assert (before != after) == matters
