"""Whole commands on simulated devices and in two processes, against one device."""

import csv
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import inspection

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
# A network of its own that has only loopback, since Gloo chooses for itself where to listen.
ISOLATED = ["unshare", "--map-root-user", "--net", sys.executable, "-c"]
LAUNCHER = """
import fcntl, json, os, socket, struct, subprocess, sys
SET_FLAGS, UP = 0x8914, 0x1
fcntl.ioctl(socket.socket(), SET_FLAGS, struct.pack("16sH22x", b"lo", UP))
plain = {k: v for k, v in os.environ.items() if not k.lower().endswith("_proxy")}
jobs = [
    subprocess.Popen(words, env=plain | more, stdout=-1, stderr=subprocess.STDOUT, text=True)
    for words, more in json.loads(sys.argv[1])
]
try:
    print(json.dumps([(job.communicate(timeout=500)[0], job.returncode) for job in jobs]))
finally:
    for job in jobs:
        job.kill()
"""
COORDINATOR = "--coordinator 127.0.0.1:29500"
FIT = "inspection fit --good good --budget quick --false_alarm_rate 0.4 --set steps=6"
SETTINGS = {
    "sae_dec": "--set dec_steps=4 --set kmeans_vectors=500 --set clusters=4 --set crop_size=16 "
    "--set patch_size=32 --set stride=32 --set learning_rate=1e-5 --set dec_learning_rate=1e-5",
    "tsdnet_fused": "--defective bad --masks masks --set window=16 --set window_stride=8 "
    "--set mining_rounds=1 --set learning_rate=1e-5",
}


def command(line, devices=1, **environment):
    more = {"JAX_NUM_CPU_DEVICES": str(devices), "JAX_PLATFORMS": "cpu", "PYTHONPATH": str(ROOT)}
    return [sys.executable, "-m", *line.split()], more | environment


def alone(line, devices=1):
    words, more = command(line, devices)
    done = subprocess.run(words, env=os.environ | more, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def together(*commands):
    """Each one's output and exit status."""
    if not shutil.which("unshare") or subprocess.run([*ISOLATED, ""]).returncode:
        pytest.skip("needs a network namespace of its own")
    done = subprocess.run([*ISOLATED, LAUNCHER, json.dumps(commands)], capture_output=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def by_flags(line, devices=1):
    flags = (f"{line} {COORDINATOR} --processes 2 --process_id {number}" for number in (0, 1))
    return [command(words, devices) for words in flags]


def scores(path):
    with open(path, newline="", encoding="utf-8") as file:
        return [float(row["score"]) for row in csv.DictReader(file)]


@pytest.fixture
def photographs(write_image, surface):
    for number in range(15):
        write_image(Path(f"good/{number}.png"), surface(number))
    for number in range(3):
        write_image(Path(f"bad/{number}.png"), image := surface(20 + number, spot=(20, 30)))
        write_image(Path(f"masks/{number}.png"), np.uint8(255) * (image == 255))


@pytest.mark.parametrize("method", SETTINGS)
@pytest.mark.usefixtures("photographs")
def test_four_devices_in_two_processes_fit_what_one_does(method):
    line = f"{FIT} --method {method} {SETTINGS[method]}"
    alone(f"{line} --model one")
    (first, status), follower = together(*by_flags(f"{line} --model two", devices=2))
    assert (status, follower[1]) == (0, 0), (first, follower)
    assert "on 4 x CPU" in first
    assert "Fitting" not in follower[0]
    one, two = (inspection.load(name) for name in ("one", "two"))
    for ours, theirs in zip(one.predict("bad"), two.predict("bad"), strict=True):
        np.testing.assert_allclose(ours.anomaly_map, theirs.anomaly_map, rtol=2e-3, atol=1e-2)
    held_out = [model.detector.held_out for model in (one, two)]
    assert list(held_out[0]) == list(held_out[1])
    levels = [[good.usual_level for good in found.values()] for found in held_out]
    np.testing.assert_allclose(*levels, rtol=1e-3, atol=1e-3)

    alone("inspection predict --model one --output_dir out good bad", devices=3)
    expected = [result.score for result in one.predict(["good", "bad"])]
    np.testing.assert_allclose(scores("out/predictions.csv"), expected, rtol=1e-5)


def test_two_slurm_tasks_make_the_table_that_one_does(write_dagm):
    specks = [(0, False)] * 6 + [(200, True), (120, True)]
    write_dagm(Path("data/dagm/Class8"), train=specks, test=specks[1:])
    line = (
        "benchmarks dagm_table3 --data_dir data --categories Class8 --methods tsdnet --seeds 0 "
        "--set steps=6 --set window=16 --set window_stride=16 --set learning_rate=1e-5"
    )
    alone(f"{line} --output_dir one --cache_dir cache")
    slurm = {"SLURM_JOB_ID": "1", "SLURM_STEP_NODELIST": "localhost", "SLURM_NTASKS": "2"}
    tasks = [
        command(
            f"{line} {COORDINATOR} --output_dir task{n} --cache_dir cache{n}",
            SLURM_PROCID=n,
            SLURM_LOCALID=n,
            **slurm,
        )
        for n in "01"
    ]
    for cached in (0, 1):
        (first, status), follower = together(*tasks)
        assert (status, follower[1]) == (0, 0), (first, follower)
        assert f"{cached} of 1 runs are cached" in first
    tables = (scores(f"{folder}/dagm_table3_scores.csv") for folder in ("one", "task0"))
    np.testing.assert_allclose(*tables, rtol=1e-3, atol=1e-4)
    assert not any(map(os.path.exists, ("task1", "cache1/runs", "cache1/checkpoints")))


@pytest.mark.usefixtures("photographs")
def test_processes_with_different_flags_all_stop_and_say_so():
    leader, follower = by_flags(f"{FIT} --method repair --model m --set patch_size=64")
    follower[0].append("--seed=1")
    for output, status in together(leader, follower):
        assert status == 1
        assert "error: the processes differ" in output
        assert "Traceback" not in output
