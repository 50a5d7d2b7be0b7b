import gzip
import os
import re
import signal
from pathlib import Path

import pytest

from benchmarks.recheck import command as recheck

pytestmark = pytest.mark.usefixtures("data")


def table(output="out", cache="cache", more=""):
    words = f"--data_dir data --methods repair --seeds 0 --output_dir {output} --cache_dir {cache}"
    return f"tables mvtec_table14 --categories grid {words} {more}"


def scores(output="out"):
    return Path(output, "mvtec_table14_scores.csv").read_text()


def files(output="out"):
    return {path.name: path.read_bytes() for path in Path(output).iterdir()}


@pytest.fixture
def unbroken(run):
    run(table("unbroken", "other-cache"))
    return scores("unbroken")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("moment", "resumed_from"),
    [
        pytest.param("25", 20, id="training"),
        pytest.param(r".*\.saving\.partial/30", 20, id="inside a checkpoint"),
        pytest.param(r".*checkpoints/\w+/30", 20, id="before a checkpoint is in place"),
        pytest.param(r".*runs/.*", None, id="a run"),
        pytest.param(r"out/mvtec_table14\.csv", None, id="between a table's files"),
    ],
)
def test_a_killed_run_resumes_and_leaves_whole_files(run, suffer, unbroken, moment, resumed_from):
    run(table(more="--set steps=10"))
    before = files()
    suffer(f"kill={moment}", table(), -signal.SIGKILL)
    left = files()
    assert all(left[name] in (old, unbroken.encode()) for name, old in before.items())
    for draft in Path().rglob(".*.partial"):
        os.utime(draft, (0, 0))

    steps = re.findall(r" (\d+)/40 ", run(table()))
    assert steps[:1] == ([str(resumed_from)] if resumed_from else [])
    assert scores() == unbroken
    assert files().keys() == before.keys()
    assert not list(Path("cache").rglob("*.partial"))


@pytest.mark.slow
@pytest.mark.parametrize("is_cached", [False, True], ids=["a checkpoint", "a table"])
def test_a_full_disk_gets_one_line_and_costs_nothing(run, suffer, unbroken, is_cached):
    run(table(more="--set steps=10"))
    before = files()
    printed = suffer("disk=2000", table(cache="other-cache" if is_cached else "cache"), 1)
    assert re.match("error: .*(out/|cache/)", printed.splitlines()[-1])
    assert files() == before
    run(table())
    assert scores() == unbroken


@pytest.mark.slow
def test_two_runs_share_a_cache(start, unbroken):
    processes = [start("none", table(output)) for output in ("first", "second")]
    printed = "".join(process.communicate()[0] for process in processes)
    assert [process.returncode for process in processes] == [0, 0], printed
    assert scores("first") == scores("second") == unbroken
    assert printed.count(" 0/40 ") == 1


def flip_a_bit(saved):
    """Of the content, under the old checksum: a flip in the stream can decode as before."""
    content = bytearray(gzip.decompress(saved))
    content[len(content) // 2] ^= 1
    return gzip.compress(content)[:-8] + saved[-8:]


@pytest.mark.parametrize(
    "damage",
    [lambda x: b"", lambda x: x[:-9], flip_a_bit],
    ids=["empty", "cut short", "one bit"],
)
def test_a_corrupt_run_is_made_again(run, unbroken, damage):
    (path,) = Path("other-cache/runs").iterdir()
    path.write_bytes(damage(path.read_bytes()))
    assert "0 of 1 runs are cached" in run(table(cache="other-cache"))
    assert scores() == unbroken


@pytest.mark.parametrize("rate", [3, 1e30], ids=["exploding", "overflowing"])
def test_a_diverging_loss_never_reaches_a_table(run, rate):
    run(table())
    before = files()
    for output in ("out", "new"):
        assert "diverged by step" in run(
            table(output, more=f"--set learning_rate={rate}"), status=1
        )
    assert files() == before
    assert not Path("new").exists()
    assert recheck.main(["--output_dir", "out"]) == 0
