"""The paper's 11 layers: the input, four convolutions with their pooling, and two dense layers."""

import functools
from typing import Literal, get_args

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from data_pipelines.transforms.checks import (
    checked_batch,
    concrete,
    require_choice,
)
from data_pipelines.transforms.wavelets import dwt2
from flawbench_core.nn import convolutions, cpu_convolutions
from flawbench_core.nn.compiling import network_jit
from flawbench_core.nn.pooling import max_pool
from flawbench_core.optimiser import Variables

# XLA's convolution is slow on an input with no more channels than this.
_FEW_CHANNELS = 4


def _in_turn(x: jax.Array, kernel: jax.Array) -> jax.Array:
    return max_pool(convolutions.same(x, kernel))


@functools.partial(jax.custom_vjp, nondiff_argnums=(2,))
def convolve_and_pool(x: jax.Array, kernel: jax.Array, layer: int) -> jax.Array:
    """Of an NHWC input with even sides. Layers count from 0, and differ only in speed."""
    if x.shape[-1] <= _FEW_CHANNELS:
        padded = jnp.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0)))
        return functools.reduce(jnp.maximum, cpu_convolutions.direct(padded, kernel, 2, phases=2))
    if layer == 1:
        # XLA would compute the first layer again for each row that Winograd's form reads.
        return max_pool(convolutions.plain_same(x, kernel))
    return _in_turn(x, kernel)


# Doing both at once stores nothing at the full size, but its gradient is the slower.
convolve_and_pool.defvjp(
    lambda x, kernel, layer: jax.vjp(_in_turn, x, kernel),
    lambda layer, pull_back, outputs: pull_back(outputs),
)


Bands = Literal["none", "low", "all"]
# What the dense layers get of each channel of the last map: all of it, or its maximum.
Head = Literal["map", "maximum"]

_WIDTHS = (1, 2, 4, 4)
REDUCTION = 2 ** len(_WIDTHS)
_HIDDEN = 128
_HE_NORMAL = nn.initializers.variance_scaling(2, "fan_in", "normal")
# Half of an 8-bit step, so that an empty band is not magnified into noise.
_LEAST_DEVIATION = 0.002


def sub_bands(patch: jax.Array, bands: Bands, wavelet: str) -> jax.Array:
    """An HWC patch's chosen bands as channels, at half its size; or the patch itself."""
    if bands == "none":
        return patch
    planes = dwt2(patch, wavelet)
    # A longer filter adds coefficients for the mirrored margins.
    margin = (planes.shape[1] - len(patch) // 2) // 2
    rows, columns = (slice(margin, margin + side // 2) for side in patch.shape[:2])
    return jnp.concatenate(planes[: 1 if bands == "low" else None, rows, columns], axis=-1)


class PatchCnn(nn.Module):
    """TSDNet's classifier of patches, which sees their wavelet bands.

    It maps (n, height, width, channels) patches in [0, 1] to (n, 2) logits: good and defective.
    The sides are multiples of 32, or of 16 without a wavelet.

    Give `init` real patches, not zeros: it keeps each band's mean and deviation in the collection
    "input", and standardises all later patches by them.

    Attributes:
        bands: The "low" band, "all" four, or with "none" the patch itself.
        wavelet: As for `dwt2`.
        width: The channels of the first convolution.
        head: The dense layers get the whole last "map", which fixes the patch size, or each
            channel's "maximum".
    """

    bands: Bands = "low"
    wavelet: str = "haar"
    width: int = 16
    head: Head = "map"

    @nn.compact
    def __call__(self, patches: ArrayLike) -> jax.Array:
        require_choice("bands", self.bands, get_args(Bands))
        require_choice("head", self.head, get_args(Head))
        known = concrete(patches) if self.is_initializing() else None
        multiple = REDUCTION if self.bands == "none" else 2 * REDUCTION
        patches = checked_batch("patches", patches, multiple=multiple)
        if known is not None and known.min() == known.max():
            raise ValueError("init must get real patches to standardise by, not constant ones")
        x = jax.vmap(lambda patch: sub_bands(patch, self.bands, self.wavelet))(patches)
        mean = self.variable("input", "mean", lambda: x.mean(axis=(0, 1, 2)))
        deviation = self.variable("input", "deviation", lambda: x.std(axis=(0, 1, 2)))
        x = (x - mean.value) / (deviation.value + _LEAST_DEVIATION)
        for layer, multiple in enumerate(_WIDTHS):
            features = multiple * self.width
            kernel = self.param(f"kernel{layer}", _HE_NORMAL, (3, 3, x.shape[-1], features))
            bias = self.param(f"bias{layer}", nn.initializers.zeros, (features,))
            # Pooling first gives the same values, and leaves a quarter of them to activate.
            x = nn.relu(convolve_and_pool(x, kernel, layer) + bias)
        x = x.max(axis=(1, 2)) if self.head == "maximum" else x
        x = nn.relu(nn.Dense(_HIDDEN, kernel_init=_HE_NORMAL)(x.reshape(len(x), -1)))
        return nn.Dense(2, kernel_init=_HE_NORMAL)(x)


@network_jit(static_argnames="network")
def log_odds(network: PatchCnn, variables: Variables, patches: jax.Array) -> jax.Array:
    """(n,): of a defect in each patch, or NaN where the patch or a weight is not finite."""
    logits = network.bind(variables)(patches)
    # XLA's max-pooling drops NaN, which would leave a fault looking like a score.
    is_finite = jnp.isfinite(
        patches.sum(axis=(1, 2, 3)) + sum(map(jnp.sum, jax.tree.leaves(variables)))
    )
    return jnp.where(is_finite, logits[:, 1] - logits[:, 0], jnp.nan)
