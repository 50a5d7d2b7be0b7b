import dataclasses
import re
import time
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import pytest

from flawbench_core.errors import FlawbenchError
from flawbench_core.method import Stage
from inspection.runtime.stopwatch import Stopwatch, covered_seconds
from inspection.training.loop import TrainingLoop


def counting_stage(taken, *, settings=(), stop_at=None, loss=0.0):
    def step(state, step):
        if step == stop_at:
            raise KeyboardInterrupt
        taken.append(step)
        return {"sum": state["sum"] + step}, {"loss": jnp.array(loss)}

    return Stage("count", settings, 25, lambda: {"sum": jnp.zeros(())}, step)


@pytest.fixture
def new_loop(tmp_path):
    return lambda identity="a": TrainingLoop(tmp_path / "checkpoints", identity=identity, label="")


def test_resumes_from_the_last_checkpoint(new_loop, monkeypatch):
    monkeypatch.setattr("inspection.training.loop.CHECKPOINT_SECONDS", 0)
    with pytest.raises(KeyboardInterrupt):
        new_loop()(counting_stage([], stop_at=14))
    taken = []
    loop = new_loop()
    assert loop(counting_stage(taken, loss=2.0))["sum"] == sum(range(25))
    assert taken == list(range(10, 25))
    curve = [(point["step"], point["loss"]) for point in loop.curves["count"]]
    assert curve == [(10, 0), (20, 2), (25, 2)]


def test_restoring_skips_a_slow_start(new_loop):
    stage = counting_stage([])
    new_loop()(stage)
    restored = new_loop()(dataclasses.replace(stage, start=pytest.fail, blank=stage.start))
    assert restored["sum"] == sum(range(25))


def test_a_finished_stage_is_reused_with_its_timing(new_loop):
    first, second, taken = new_loop(), new_loop(), []
    assert first(counting_stage([])) == second(counting_stage(taken))
    assert taken == []
    assert (second.timing, second.curves) == (first.timing, first.curves)


def test_a_stage_is_not_reused_after_anything_before_it_changes(new_loop):
    def steps_in_second_stage(identity, first_settings):
        loop, taken = new_loop(identity), []
        loop(counting_stage([], settings=first_settings))
        loop(counting_stage(taken))
        return len(taken)

    histories = [("a", (1,)), ("a", (2,)), ("b", (1,)), ("a", (1,))]
    assert [steps_in_second_stage(*history) for history in histories] == [25, 25, 25, 0]


@pytest.mark.parametrize("loss", [float("nan"), float("inf"), 1e12])
def test_a_diverged_stage_stops_and_is_not_saved(new_loop, loss):
    with pytest.raises(FlawbenchError, match="diverged"):
        new_loop()(counting_stage([], loss=loss))
    taken = []
    new_loop()(counting_stage(taken))
    assert len(taken) == 25


def test_a_checkpoint_with_one_flipped_bit_is_trained_again(new_loop, tmp_path, capfd):
    new_loop()(counting_stage([]))
    path = max(tmp_path.glob("checkpoints/*/25/**/d/*"), key=lambda x: x.stat().st_size)
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)
    taken = []
    assert new_loop()(counting_stage(taken))["sum"] == sum(range(25))
    assert len(taken) == 25
    assert "is damaged" in (printed := capfd.readouterr().err)
    assert "Traceback" not in printed


def test_shows_progress_with_the_time_left(new_loop, capsys):
    new_loop()(counting_stage([]))
    assert re.search(r"25/25 \[\d+:\d+<00:00", capsys.readouterr().err)


def test_the_stopwatch_counts_compilation_only_when_it_happens():
    function, x = jax.jit(lambda x: x * time.time()), jnp.ones(3)
    readings = []
    for _ in range(2):
        with Stopwatch() as stopwatch:
            function(x)
            readings.append(stopwatch.read().compile_seconds)
    assert readings[0] > readings[1] == 0


def test_a_stopwatch_that_is_alone_ignores_another_threads_compilation():
    with Stopwatch() as shared, Stopwatch(alone=True) as alone, ThreadPoolExecutor(1) as thread:
        thread.submit(jax.jit(lambda x: x * time.time()), 1.0).result()
        assert shared.read().compile_seconds > alone.read().compile_seconds == 0


def test_nested_spans_count_once():
    assert covered_seconds([(1, 2), (0, 5), (4, 6), (8, 9)]) == 7
