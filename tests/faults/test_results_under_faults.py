import signal
from pathlib import Path

import pytest

PREDICT = "flawbench predict --model m --output_dir out data/grid/test"


@pytest.mark.slow
@pytest.mark.parametrize("moment", [r".*/earlier/predictions\.csv", "out/masks"])
def test_a_kill_in_mid_swap_loses_no_results(data, run, suffer, moment):
    run("flawbench fit --good data/grid/train --method repair --false_alarm_rate 0.4 --model m")
    run(f"{PREDICT}/good")
    suffer(f"kill={moment}", f"{PREDICT}/cut", -signal.SIGKILL)
    assert "the new ones are in out/unpublished-1" in run(f"{PREDICT}/good/000.png")
    for folder, count in (("out", 1), ("out/unpublished-1", 4)):
        assert len(Path(folder, "predictions.csv").read_text().splitlines()) == 1 + count
        assert len(list(Path(folder, "masks").iterdir())) == count
