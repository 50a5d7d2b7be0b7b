"""The real command, in its own process, with a real model on colour images."""

import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

from data_pipelines.datasets.demo.sets import write_demo_set

SEARCHED = [str(Path(__file__).parents[2]), *filter(None, [os.environ.get("PYTHONPATH")])]
ENVIRONMENT = {"PYTHONPATH": os.pathsep.join(SEARCHED)}
SETTINGS = "steps=60 dec_steps=60 crop_size=32 batch_size=4 kmeans_vectors=640 working_size=128"
# The command as users run it, except that it saves a checkpoint every ten steps.
EAGER_TO_SAVE = (
    "import runpy, inspection.training.loop as loop; loop.CHECKPOINT_SECONDS = 0; "
    "runpy.run_module('benchmarks.mvtec_table14', run_name='__main__')"
)


def arguments(name):
    words = f"--data_dir data/demo_weave --methods sae,sae_dec --output_dir {name}".split()
    return [*words, f"--cache_dir={name}/cache", *(f"--set={s}" for s in SETTINGS.split())]


def saved_steps(name):
    paths = Path(name).glob("cache/checkpoints/*/*")
    return sorted(int(path.name) for path in paths if path.name.isdecimal())


@pytest.mark.slow
def test_a_killed_run_resumes_to_the_same_scores(table14, rows, capsys):
    write_demo_set(Path("data"), train=10, good=3, per_defect=1)
    command = [sys.executable, "-c", EAGER_TO_SAVE, *arguments("killed")]
    with subprocess.Popen(command, env=os.environ | ENVIRONMENT) as process:
        # Two stage folders hold checkpoints once the clustering stage is under way.
        while len({p.parent for p in Path("killed").glob("cache/checkpoints/*/[0-9]0")}) < 2:
            assert process.poll() is None
            time.sleep(0.01)
        process.kill()
    done = saved_steps("killed")[-2]
    assert 0 < done < 60
    assert not list(Path("killed").glob("*.csv"))

    assert table14(*arguments("killed")) == 0
    messages, progress = capsys.readouterr()
    assert "1 of 2 runs are cached" in messages
    assert "The rest will take" in messages
    assert f" {done}/60 " in progress
    assert " 0/60 " not in progress
    assert table14(*arguments("unbroken")) == 0
    # SAE's training is the first stage of SAE + DEC.
    assert saved_steps("unbroken") == [60, 60]
    resumed, unbroken = (
        rows(f"{name}/mvtec_table14_scores.csv") for name in ("killed", "unbroken")
    )
    assert resumed == unbroken
    assert len({row["map_mean"] for row in resumed if row["split"] == "test"}) == 2 * 7


def test_the_package_lists_its_tables():
    command = [sys.executable, "-m", "benchmarks", "--list"]
    assert subprocess.check_output(command, env=os.environ | ENVIRONMENT, text=True).split() == [
        *("nanofiber_table1", "carpet_table2", "grid_table3", "sae_table4", "iae_table5"),
        *("weights_table6", "thresholds_table7", "nanofiber_table8", "carpet_table9"),
        *("grid_table10", "nanofiber_table11", "carpet_table12", "grid_table13"),
        *("mvtec_table14", "mvtec_table15", "gap_experiments", "dec_ablation"),
        *("dagm_table1", "dagm_table2", "dagm_table3", "dagm_table4", "micro_surface_table5"),
        *("kolektor_table6", "tsdnet_ablation", "leaderboard", "false_alarms", "stray_defects"),
        *("sae_dec_parity", "tsdnet_parity"),
    ]


def test_help_names_the_flags(table14, capsys):
    assert table14("--help") == 0
    assert "--data_dir" in capsys.readouterr().out
