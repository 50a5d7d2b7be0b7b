import dataclasses
import itertools
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pytest

from benchmarks.render import index
from benchmarks.render.figures import drawing
from benchmarks.speed import command, functions, report, timing
from benchmarks.speed.timing import COMPILED, EAGER, JAX, Workload
from benchmarks.torch_baselines import optional
from flawbench_core.config import BUDGETS
from flawbench_core.method import Method, Scores, Stage
from inspection.registry import METHODS


@pytest.fixture
def taking(monkeypatch):
    """Makes sides that take given times on a pretended clock, and lists their calls."""
    now, calls = [0.0], []
    monkeypatch.setattr(timing.time, "perf_counter", lambda: now[0])
    monkeypatch.setattr(timing, "_REST_SECONDS", 0)

    def side(name, first, *later):
        seconds = itertools.chain([first], itertools.cycle(later))

        def call():
            calls.append(name)
            now[0] += next(seconds)

        return call

    side.calls = calls
    return side


def test_sides_take_turns_and_pytorch_counts_at_its_fastest(taking):
    sides = {
        JAX: taking(JAX, 5.2, 0.1875, 0.25, 0.3125),
        EAGER: taking(EAGER, 1, 1),
        COMPILED: taking(COMPILED, 30.5, 0.5),
    }
    step = timing.measure(Workload("a_train_step", "", sides, operations=10**9), rounds=3)
    assert taking.calls[3:12] == [JAX, EAGER, COMPILED, COMPILED, EAGER, JAX, JAX, EAGER, COMPILED]
    product = Workload(functions.MATRIX_PRODUCT, "", {JAX: taking("", 1, 1, 0.25)}, {}, 4 * 10**9)
    row = report.Session([step, timing.measure(product, rounds=2)], "", "standard").rows[0]
    expected = {
        "jax_ms": 250,
        "torch_ms": 500,
        "speedup": 2,
        "torch_form": COMPILED,
        "torch_eager_ms": 1000,
        "jax_low_ms": 218.75,
        "jax_compile_seconds": 4.95,
        "torch_compile_seconds": 30,
        "jax_share_of_peak": 0.25,
    }
    assert {name: row[name] for name in expected} == pytest.approx(expected)


def test_a_batch_counts_by_the_item_and_a_slow_side_gets_few_turns(taking):
    sides = {JAX: taking(JAX, 1, 1), "other": taking("other", 5, 5)}
    found = timing.measure(Workload("f", "", sides, items={JAX: 100}), rounds=6)
    assert (found.reference, found.speedup("other")) == ("other", 500)
    assert [len(times.turns_ms) for times in found.times.values()] == [6, 3]


def test_without_a_compiler_the_eager_form_stands(taking):
    def fail():
        raise RuntimeError("no C++ compiler")

    sides = {JAX: taking(JAX, 1, 1), EAGER: taking(EAGER, 2, 2), COMPILED: fail}
    found = timing.measure(Workload("f", "", sides), rounds=1)
    assert found.torch_form == EAGER
    assert "no C++ compiler" in found.workload.note


def test_peak_memory_sees_an_array():
    kept = []
    assert 150 < timing.peak_megabytes(lambda: kept.append(np.ones(25_000_000))) < 300


@dataclasses.dataclass(frozen=True)
class Config:
    working_size: int = 32
    patch_size: int = 8
    stride: int = 8
    batch_size: int = 4


def fit(config, images, key, loop):
    return loop(Stage("", (), 5, lambda: jnp.ones(1), lambda x, _: (x, {"loss": x[0]})))


def test_a_new_method_is_timed_without_pytorch_or_data(monkeypatch, rows):
    def score(config, state, image):
        return Scores.of_patches(image[..., 0], image[..., 0])

    monkeypatch.setitem(METHODS, "sae", Method("", dict.fromkeys(BUDGETS, Config()), fit, score))
    monkeypatch.setattr(optional, "version", str)
    monkeypatch.setattr(timing, "_TURN_SECONDS", 0)
    monkeypatch.setattr(functions, "_MATRIX_SIDE", 64)
    monkeypatch.setattr(functions, "threshold_multiotsu", lambda *_, **__: None)
    monkeypatch.setattr(command.jax, "clear_caches", lambda: None)
    assert command.main(["--methods", "SAE", "--rounds", "1"]) == 0
    [folder] = Path("results/runs").iterdir()
    found = {row["workload"]: row for row in rows(folder / "speed.csv")}
    assert list(found) == [
        *("matrix_product", "multi_otsu", "ssim", "patch_extraction", "wavelet"),
        *("sae_train_step", "sae_inspect", "sae_inspect_x2", "sae_inspect_x5", "sae_inspect_x10"),
    ]
    assert all(
        float(x["jax_ms"]) > 0 and x["torch_ms"] == x["speedup"] == "" for x in found.values()
    )
    assert found["sae_inspect_x10"]["pixels"] == str(10 * 32**2)
    page = (folder / "speed.md").read_text()
    assert "PyTorch is not installed" in page
    assert "**published**" in page
    assert (folder / index.SPEED_FIGURE).read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("narrower", [{"a": [JAX], "b": [JAX]}, {"a": [JAX, EAGER]}])
def test_fewer_times_replace_more_only_on_purpose(taking, monkeypatch, narrower):
    def run(workloads, *arguments):
        made = [
            Workload(name, "", {side: taking(side, 1, 1) for side in sides}, operations=1)
            for name, sides in ({functions.MATRIX_PRODUCT: [JAX]} | workloads).items()
        ]
        monkeypatch.setattr(command, "_workloads", lambda *_: made)
        assert command.main(list(arguments)) == 0
        return Path("results/speed.csv").read_text()

    monkeypatch.setattr(command.plot, "draw", lambda run: drawing.SIGNATURE)
    fuller = run({"a": [JAX, EAGER], "b": [JAX, EAGER]})
    assert run(narrower) == run(narrower, "--output_dir", "results") == fuller
    assert Path("results/runs/partial/speed.csv").exists()
    assert run(narrower, "--replace") != fuller


def test_a_method_without_stages_has_only_an_inspection(monkeypatch):
    method = Method("", dict.fromkeys(BUDGETS, Config()), lambda *_: {}, None)
    monkeypatch.setitem(METHODS, "sae", method)
    assert [x.name for x in command.Subject("sae", "quick").workloads(())] == ["sae_inspect"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--methods sea", "unknown method 'sea'"),
        ("--rounds 0", "--rounds must be"),
        ("--budget huge", "unknown budget"),
        ("sae", "did not expect 'sae'"),
        ("--output_dir mine", "was not written by flawbench"),
    ],
)
def test_a_bad_request_is_refused_before_any_timing(line, message, capsys, monkeypatch):
    monkeypatch.setattr(command, "measure", pytest.fail)
    Path("mine").mkdir()
    Path("mine/speed.csv").write_text("my own")
    assert command.main(line.split()) == 1
    assert message in capsys.readouterr().err
