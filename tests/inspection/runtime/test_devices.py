import json
import os
import subprocess
import sys
import threading
from pathlib import Path

import jax
import numpy as np
import pytest

from flawbench_core.errors import FlawbenchError
from inspection.runtime import devices, distributed

# Fits a line to batches whose mean it subtracts, as BatchNorm would. It may be stopped midway.
TRAINING = """
import json, pathlib, sys, jax, jax.numpy as jnp
from flawbench_core.method import Stage
from inspection.runtime import devices
from inspection.training import loop as training_loop

training_loop.CHECKPOINT_SECONDS, stop, shares = 0, int(sys.argv[2]), set()

def step(state, number, batch):
    if number == stop:
        sys.exit()
    shares.add(batch.addressable_shards[0].data.shape[0])
    loss = lambda w: jnp.mean(((batch - batch.mean(axis=0)) @ w - batch[:, 0]) ** 2)
    value, gradient = jax.jit(jax.value_and_grad(loss))(state["w"])
    return {"w": state["w"] - 0.05 * gradient}, {"loss": value}

batch = lambda state, number: jax.random.normal(jax.random.key(number), (12, 3))
stage = Stage("line", (), 22, lambda: {"w": jnp.ones(3)}, step, batch=batch)
state = training_loop.TrainingLoop(pathlib.Path(sys.argv[1]), identity="", label="")(stage)
scale = lambda state, x: (state["w"] * x)[0]
found = list(devices.on_each_device(scale, state, range(6)))
places = [x.device.id for x in found]
print(json.dumps([state["w"].tolist(), list(shares), list(map(float, found)), places]))
"""


def train(folder, *, count, stop=-1):
    root = str(Path(__file__).parents[3])
    more = {"JAX_NUM_CPU_DEVICES": str(count), "JAX_PLATFORMS": "cpu", "PYTHONPATH": root}
    words = [sys.executable, "-c", TRAINING, folder, str(stop)]
    done = subprocess.run(words, env=os.environ | more, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout or "null")


def test_training_that_resumes_on_another_number_of_devices_equals_plain_descent():
    expected = np.ones(3)
    for number in range(22):
        batch = np.asarray(jax.random.normal(jax.random.key(number), (12, 3)), float)
        centred = batch - batch.mean(axis=0)
        expected -= 0.05 * 2 * centred.T @ (centred @ expected - batch[:, 0]) / 12
    assert train("checkpoints", count=2, stop=14) is None
    weights, shares, scaled, places = train("checkpoints", count=5)
    np.testing.assert_allclose(weights, expected, atol=1e-5)
    # Four of the five devices share a batch of twelve evenly.
    assert shares == [3]
    np.testing.assert_allclose(scaled, expected[0] * np.arange(6), atol=1e-4)
    assert places == [0, 1, 2, 3, 4, 0]


def test_the_next_item_is_made_while_the_device_works_and_no_further():
    made, second_made = [], threading.Event()

    def items():
        for number in range(50):
            made.append(number)
            if number == jax.local_device_count():
                second_made.set()
            yield number

    outcomes = devices.on_each_device(lambda _, n: second_made.wait(60) and n, {}, items(), ahead=1)
    assert next(outcomes) == 0
    assert second_made.is_set()
    assert len(made) == jax.local_device_count() + 1
    assert list(outcomes) == list(range(1, 50))


def test_processes_that_cannot_share_a_batch_say_so():
    with pytest.raises(FlawbenchError, match="set batch_size to a multiple of 3"):
        devices.mesh_for(16, [0, 0, 0])


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ((None, 2, 0), "need --coordinator"),
        (("localhost", 2, 0), "HOST:PORT"),
        (("localhost:70000", 2, 0), "HOST:PORT"),
        (("localhost:1234", 2, 2), "--process_id must be"),
        (("localhost:1234", 2, None), "needs both"),
        (("localhost:1234", None, None), "or else srun"),
    ],
)
def test_a_bad_launch_is_refused_before_anything_listens(flags, message, monkeypatch):
    monkeypatch.delenv("SLURM_JOB_ID", raising=False)
    monkeypatch.setattr(jax.distributed, "initialize", lambda *_, **__: pytest.fail("launched"))
    with pytest.raises(FlawbenchError, match=message):
        distributed.join(*flags)


def test_the_coordinator_listens_only_where_it_was_told_to(monkeypatch):
    given = {}
    monkeypatch.setattr(jax.distributed, "initialize", lambda *_, **named: given.update(named))
    distributed.join("127.0.0.1:1234", 2, 0)
    assert given["coordinator_bind_address"] == "127.0.0.1:1234"
    assert given["cluster_detection_method"] == "deactivate"


def test_the_work_sees_the_callers_device_and_precision():
    def settings(state, item):
        return jax.default_device.value, jax.default_matmul_precision.value

    device = jax.devices("cpu")[-1]
    with jax.default_device(device), jax.default_matmul_precision("highest"):
        assert list(devices.on_each_device(settings, {}, range(2))) == [(device, "highest")] * 2
