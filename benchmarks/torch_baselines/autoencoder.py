"""SAE and IAE: their networks, their SSIM and clustering losses, two stages, and inspection."""

import copy
import math
from typing import Any, ClassVar

import numpy as np
import torch
from sklearn.cluster import KMeans
from torch import Tensor, nn
from torch.nn import functional

from anomaly.autoencoder.config import AutoencoderConfig, ClusteredConfig
from benchmarks.torch_baselines import twin
from benchmarks.torch_baselines.image_functions import (
    dissimilarity,
    gaussian_window,
    multi_otsu,
    patches_of,
)
from benchmarks.torch_baselines.twin import (
    Inspector,
    Twin,
    channels_last,
    device,
    on_device,
    on_host,
)
from flawbench_core.method import Loop, Scores, Segments, TrainingImages

_LEVELS = ((32, 0), (64, 0), (128, 1))


class Block(nn.Module):
    """A convolution, BatchNorm and ReLU, which inspection caps at 6."""

    def __init__(self, convolution: nn.Conv2d | nn.ConvTranspose2d) -> None:
        super().__init__()
        self.convolution = convolution
        self.norm: nn.Module = nn.BatchNorm2d(convolution.out_channels)

    def convolve(self, x: Tensor) -> Tensor:
        return self.convolution(x)

    def forward(self, x: Tensor) -> Tensor:
        x = self.norm(self.convolve(x))
        return x.relu_() if self.training else functional.relu6(x, inplace=True)


class PointBlock(Block):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(nn.Conv2d(inputs, outputs, 1, bias=False))


class ConvBlock(Block):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(nn.Conv2d(inputs, outputs, 3, padding=1, bias=False))


class DownBlock(Block):
    def __init__(self, inputs: int, outputs: int, offset: int) -> None:
        super().__init__(nn.Conv2d(inputs, outputs, 3, 2, 1 - offset, bias=False))
        self.offset = offset

    def convolve(self, x: Tensor) -> Tensor:
        return self.convolution(functional.pad(x, (0, 1, 0, 1)) if self.offset else x)


class UpBlock(Block):
    def __init__(self, inputs: int, outputs: int, offset: int) -> None:
        padding = 1 - offset
        super().__init__(nn.ConvTranspose2d(inputs, outputs, 3, 2, padding, padding, bias=False))
        self.offset = offset

    def convolve(self, x: Tensor) -> Tensor:
        return self.convolution(x)[..., :-1, :-1] if self.offset else self.convolution(x)


class InceptionFeatures(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        n = outputs // 4
        self.branches = nn.Sequential(
            nn.Sequential(nn.AvgPool2d(3, 1, 1), PointBlock(inputs, n)),
            PointBlock(inputs, n),
            nn.Sequential(PointBlock(inputs, n), ConvBlock(n, n)),
            nn.Sequential(PointBlock(inputs, n), ConvBlock(n, n), ConvBlock(n, n)),
        )

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([branch(x) for branch in self.branches], dim=1)


class InceptionDown(nn.Module):
    def __init__(self, inputs: int, outputs: int, offset: int) -> None:
        super().__init__()
        n = outputs // 4
        self.deep = nn.Sequential(
            PointBlock(inputs, n), DownBlock(n, n, offset), ConvBlock(n, outputs)
        )
        self.pooled = nn.Sequential(nn.MaxPool2d(2), PointBlock(inputs, outputs))
        self.main = DownBlock(inputs, outputs, offset)

    def forward(self, x: Tensor) -> Tensor:
        return torch.add(self.main(x), self.pooled(x) + self.deep(x), alpha=0.1)


class InceptionUp(nn.Module):
    def __init__(self, inputs: int, outputs: int, offset: int) -> None:
        super().__init__()
        n = outputs // 2
        self.repeated = nn.Sequential(PointBlock(inputs, outputs), nn.Upsample(scale_factor=2))
        self.deep = nn.Sequential(
            ConvBlock(inputs, n), UpBlock(n, n, offset), PointBlock(n, outputs)
        )
        self.main = UpBlock(inputs, outputs, offset)

    def forward(self, x: Tensor) -> Tensor:
        return torch.add(self.main(x), self.repeated(x) + self.deep(x), alpha=0.1)


_LAYERS = {
    "simple": (ConvBlock, DownBlock, UpBlock),
    "inception": (InceptionFeatures, InceptionDown, InceptionUp),
}


class Autoencoder(nn.Module):
    """Maps images to their reconstructions and latent maps."""

    def __init__(self, architecture: str, channels: int, latent_channels: int) -> None:
        super().__init__()
        features, down, up = _LAYERS[architecture]
        self.encoder = nn.Sequential(PointBlock(channels, 16))
        for width, offset in _LEVELS:
            self.encoder += nn.Sequential(down(width // 2, width, offset), features(width, width))
        self.encoder.append(nn.Conv2d(128, latent_channels, 1))
        self.decoder = nn.Sequential(PointBlock(latent_channels, 128))
        for width, offset in reversed(_LEVELS):
            self.decoder += nn.Sequential(features(width, width), up(width, width // 2, offset))
        self.decoder += nn.Sequential(nn.Conv2d(16, channels, 1), nn.Sigmoid())

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        latents = self.encoder(images)
        return self.decoder(latents), latents

    def fold_norms(self) -> "Autoencoder":
        """For inspection: folds each BatchNorm into the convolution before it."""
        for block in self.eval().modules():
            if isinstance(block, Block) and isinstance(block.norm, nn.BatchNorm2d):
                block.convolution = nn.utils.fuse_conv_bn_eval(
                    block.convolution, block.norm, transpose=isinstance(block, UpBlock)
                )
                block.norm = nn.Identity()
        return self


def _vectors(latents: Tensor) -> Tensor:
    return latents.permute(0, 2, 3, 1).flatten(0, 2)


def clustering_loss(latents: Tensor, centres: Tensor, alpha: float) -> Tensor:
    """DEC's KL divergence, as the mean over the latent vectors."""
    vectors = _vectors(latents)
    squares = (vectors**2).sum(1, keepdim=True) + (centres**2).sum(1) - 2 * vectors @ centres.T
    log_soft_assignments = (-(alpha + 1) / 2 * torch.log1p(squares / alpha)).log_softmax(1)
    targets = (2 * log_soft_assignments - log_soft_assignments.logsumexp(0)).log_softmax(1).detach()
    return functional.kl_div(log_soft_assignments, targets, reduction="batchmean", log_target=True)


class AutoencoderTwin(Twin):
    """SAE or IAE, with DEC where the config has its settings."""

    only: ClassVar = {"loss": "ssim", "smoothing": 0, "patch_score": "otsu", "augmentation": "none"}
    network: Autoencoder

    def __init__(self, config: AutoencoderConfig, channels: int, compiled: bool = False) -> None:
        super().__init__(config, compiled)
        self.network = Autoencoder(config.architecture, channels, config.latent_channels)
        self.is_clustering = isinstance(config, ClusteredConfig)
        if isinstance(config, ClusteredConfig):
            self.centres = nn.Parameter(torch.zeros(config.clusters, config.latent_channels))
        self.window = gaussian_window(config.crop_size).to(device())
        self.initialise(gain=1)

    def copy_from(self, state: Any) -> None:
        for name, half in self.network.named_children():
            params, statistics = (state.variables[kind][name] for kind in ("params", "batch_stats"))
            twin.copy_by_class(half, params, statistics)
        if self.is_clustering:
            twin.put(self.centres, state.centres)

    def forward(self, crops: Tensor) -> Tensor:
        reconstructions, latents = self.network(crops)
        loss = dissimilarity(reconstructions, crops, self.window).mean()
        if not self.is_clustering:
            return loss
        weight = self.config.dec_scale / self.config.ssim_weight
        return loss + weight * clustering_loss(latents, self.centres, self.config.alpha)

    def fit(self, images: TrainingImages, generator: np.random.Generator, loop: Loop) -> None:
        config, size, seed = self.config, self.config.crop_size, int(generator.integers(2**31))
        pool = [on_device(image) for image in images.good]

        def batch(step: int) -> Tensor:
            draw, crops = np.random.default_rng([seed, step]).integers, []
            for index in draw(len(pool), size=config.batch_size):
                top, left = (draw(side - size + 1) for side in pool[index].shape[:2])
                crops.append(pool[index][top : top + size, left : left + size])
            return torch.stack(crops).permute(0, 3, 1, 2)

        @torch.no_grad()
        def find_centres() -> None:
            count = math.ceil(config.kmeans_vectors / (config.batch_size * (size // 8) ** 2))
            encoder = self.network.encoder.eval()
            sample = torch.cat([_vectors(encoder(batch(n))) for n in range(count)])
            kmeans = KMeans(config.clusters, random_state=seed).fit(on_host(sample))
            twin.put(self.centres, kmeans.cluster_centers_)
            encoder.train()

        self.is_clustering = False
        self.stage("reconstruction", batch, config.steps, config.learning_rate, loop)
        if isinstance(config, ClusteredConfig):
            self.is_clustering, first = True, config.steps
            steps, rate = config.dec_steps, config.dec_learning_rate
            self.stage("clustering", lambda n: batch(first + n), steps, rate, loop, find_centres)

    def inspector(self) -> Inspector:
        network = copy.deepcopy(self.network).fold_norms()
        size, rim, stride = self.config.patch_size, self.config.rim, self.config.stride
        window, inner = gaussian_window(size).to(device()), slice(rim, size - rim)
        inside = functional.pad(window.new_ones(size - 2 * rim, size - 2 * rim), (rim,) * 4) > 0

        @self.fast
        def compare(patches: Tensor) -> tuple[Tensor, Tensor, Tensor]:
            maps = 255 * dissimilarity(patches, network(patches)[0], window).clamp(0, 1)
            levels = maps.round()
            thresholds = multi_otsu(levels[:, inner, inner].flatten(1).long(), 4).float()
            above = (levels[:, None] > thresholds[:, [3, 2], None, None]) & inside
            segments = torch.where(above, thresholds[:, 3:, None, None], -torch.inf)
            return thresholds, maps[:, None], segments

        @torch.inference_mode()
        def inspect(image: np.ndarray) -> Scores:
            patches = patches_of(*image.shape[:2], size, stride)
            thresholds, maps, segments = compare(patches.cut(channels_last(image[None])[0]))
            stitched = on_host(patches.mean(maps, torch.where(inside, 1, 1e-4))[0])
            in_grid = on_host(thresholds).reshape(*patches.grid, -1)
            core, extent = on_host(patches.maximum(segments))
            found = Segments(core, extent, in_grid)
            return Scores(in_grid.max(), in_grid[..., -1], stitched, segments=found)

        return inspect
