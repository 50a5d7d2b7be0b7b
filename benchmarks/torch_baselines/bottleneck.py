"""The bottleneck autoencoder, with SSIM or L2."""

import copy
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from anomaly.baselines.bottleneck.model import BottleneckConfig
from benchmarks.torch_baselines import twin
from benchmarks.torch_baselines.image_functions import dissimilarity, gaussian_window, patches_of
from benchmarks.torch_baselines.twin import (
    Inspector,
    Twin,
    channels_last,
    device,
    on_device,
    on_host,
)
from flawbench_core.method import Loop, Scores, TrainingImages

# Each layer's output channels and stride.
_LAYERS = ((32, 2), (32, 2), (32, 1), (64, 2), (64, 1), (128, 2), (64, 1), (32, 1))


class Bottleneck(nn.Module):
    """Reconstructs patches of one size through a single latent vector."""

    mean: Tensor
    scale: Tensor

    def __init__(self, channels: int, size: int, latent_size: int) -> None:
        super().__init__()
        self.encoder, self.decoder = nn.Sequential(), nn.Sequential()
        for features, stride in _LAYERS:
            self.encoder.append(nn.Conv2d(channels, features, 2 + stride, stride, 1))
            self.encoder.append(nn.LeakyReLU(0.2, inplace=True))
            mirror = nn.Conv2d if stride == 1 else nn.ConvTranspose2d
            self.decoder.insert(0, mirror(features, channels, 2 + stride, stride, 1))
            self.decoder.insert(0, nn.LeakyReLU(0.2, inplace=True))
            channels = features
        values = channels * (size // 16) ** 2
        self.dense = nn.Sequential(nn.Linear(values, latent_size), nn.Linear(latent_size, values))
        self.register_buffer("mean", torch.zeros(()))
        self.register_buffer("scale", torch.ones(()))

    def forward(self, patches: Tensor) -> Tensor:
        x = self.encoder((patches - self.mean) / self.scale).permute(0, 2, 3, 1)
        x = self.dense(x.flatten(1)).view(x.shape).permute(0, 3, 1, 2)
        return self.mean + self.scale * self.decoder(x)


class BottleneckTwin(Twin):
    """With SSIM, it takes grey images. Its learning rate always follows one cycle."""

    network: Bottleneck

    def __init__(self, config: BottleneckConfig, channels: int, compiled: bool = False) -> None:
        super().__init__(config, compiled)
        self.network = Bottleneck(channels, config.patch_size, config.latent_size)
        self.window = gaussian_window(config.patch_size).to(device())
        self.initialise(gain=2**0.5)

    def copy_from(self, state: Any) -> None:
        network = self.network
        convolutions = [*network.encoder[::2], *network.decoder[1::2]]
        for kind, layers in (("Convolution", convolutions), ("Dense", network.dense)):
            for number, layer in enumerate(layers):
                twin.copy_layer(layer, state["params"][f"{kind}_{number}"])
        for name, value in state["exposure"].items():
            twin.put(getattr(network, name), value)

    def errors(self, patches: Tensor) -> Tensor:
        if self.config.distance == "l2":
            return (patches - self.network(patches)).square().mean(dim=1)
        return dissimilarity(patches, self.network(patches), self.window)

    def forward(self, patches: Tensor) -> Tensor:
        return self.errors(patches).mean()

    def fit(self, images: TrainingImages, generator: np.random.Generator, loop: Loop) -> None:
        config, size, seed = self.config, self.config.patch_size, int(generator.integers(2**31))
        pool, count = channels_last(np.stack(list(images.good))), config.batch_size
        extent = size / np.array(pool.shape[:1:-1])[:, None]

        def batch(step: int) -> Tensor:
            draw = np.random.default_rng([seed, step])
            angles = np.radians(draw.uniform(-config.rotation, config.rotation, count))
            cosines, sines = np.cos(angles), np.sin(angles)
            turns = extent * np.array([[cosines, -sines], [sines, cosines]]).transpose(2, 0, 1)
            room = (1 - abs(turns).sum(axis=2, keepdims=True)).clip(0)
            matrices = on_device(np.dstack([turns, draw.uniform(-room, room)])).float()
            grid = functional.affine_grid(matrices, [count, 1, size, size], align_corners=False)
            chosen = pool[draw.integers(len(pool), size=count)]
            return functional.grid_sample(chosen, grid, "bicubic", "reflection", False).clamp(0, 1)

        self.network.scale, self.network.mean = torch.std_mean(batch(0))
        self.stage("reconstruction", batch, config.steps, config.learning_rate, loop)

    def inspector(self) -> Inspector:
        errors, size = self.fast(copy.deepcopy(self).eval().errors), self.config.patch_size

        @torch.inference_mode()
        def inspect(image: np.ndarray) -> Scores:
            patches = patches_of(*image.shape[:2], size, self.config.stride)
            maps = errors(patches.cut(channels_last(image[None])[0]))
            stitched = patches.mean(maps[:, None], maps.new_ones(()))
            peaks = on_host(patches.cut(stitched).amax(dim=(1, 2, 3))).reshape(patches.grid)
            return Scores(peaks.max(), peaks, on_host(stitched[0]))

        return inspect
