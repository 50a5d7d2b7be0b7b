import jax
import numpy as np
import pytest

from flawbench_core.nn import compiling

((OPTION, VALUE),) = compiling._OPTIONS.items()


@pytest.fixture(autouse=True)
def asked_afresh():
    compiling._takes_options.cache_clear()
    yield
    compiling._takes_options.cache_clear()


@pytest.mark.parametrize("options", [{f"{OPTION}_renamed": VALUE}, {OPTION: f"{VALUE}_RENAMED"}])
def test_a_network_runs_after_xla_renames_the_option_or_a_value(options, monkeypatch):
    monkeypatch.setattr(compiling, "_OPTIONS", options)
    assert compiling.network_jit()(lambda x: 2 * x)(np.float32(3)) == 6


def test_this_xla_takes_the_option_and_a_network_gets_it(monkeypatch):
    """Should an upgrade of JAX fail this, find the new name: training would be far slower."""
    assert compiling._takes_options()
    monkeypatch.setattr(jax, "jit", lambda function, **settings: lambda: settings)
    assert compiling.network_jit()(lambda: None)() == {"compiler_options": {OPTION: VALUE}}
