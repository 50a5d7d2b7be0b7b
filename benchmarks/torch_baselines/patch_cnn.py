"""TSDNet, with the Haar wavelet."""

import copy
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from benchmarks.torch_baselines import twin
from benchmarks.torch_baselines.image_functions import haar, patches_of
from benchmarks.torch_baselines.twin import Inspector, Twin, channels_last, on_device, on_host
from classifiers.tsdnet.config import TsdnetConfig
from classifiers.tsdnet.training import draw_pool
from flawbench_core.errors import FlawbenchError
from flawbench_core.method import Loop, Scores, TrainingImages, Windows

# All the windows of an image at once would overflow a CPU's cache.
_CHUNK = 25


class PatchCnn(nn.Module):
    """Maps patches to two logits each: good and defective."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, config: TsdnetConfig, channels: int) -> None:
        super().__init__()
        self.bands, self.features = config.bands, nn.Sequential()
        channels *= 4 if config.bands == "all" else 1
        self.register_buffer("mean", torch.zeros(channels, 1, 1))
        self.register_buffer("deviation", torch.ones(channels, 1, 1))
        for width in (config.width * multiple for multiple in (1, 2, 4, 4)):
            convolution = nn.Conv2d(channels, width, 3, padding=1)
            self.features += nn.Sequential(convolution, nn.MaxPool2d(2), nn.ReLU(inplace=True))
            channels = width
        side = 1 if config.head == "maximum" else config.window // 16
        self.pool = nn.AdaptiveMaxPool2d(1) if config.head == "maximum" else nn.Identity()
        self.dense = nn.Sequential(nn.Linear(channels * side**2, 128), nn.ReLU(), nn.Linear(128, 2))

    def forward(self, patches: Tensor) -> Tensor:
        x = (haar(patches, self.bands) - self.mean) / (self.deviation + 0.002)
        return self.dense(self.pool(self.features(x)).permute(0, 2, 3, 1).flatten(1))


class PatchCnnTwin(Twin):
    """It trains on the same pool of windows as the JAX model, without mining."""

    only: ClassVar = {"wavelet": "haar", "mining_rounds": 0}
    network: PatchCnn

    def __init__(self, config: TsdnetConfig, channels: int, compiled: bool = False) -> None:
        super().__init__(config, compiled)
        if config.rule == "area":
            raise FlawbenchError("the PyTorch baseline has no rule=area")
        self.network = PatchCnn(config, channels)
        self.initialise(gain=2**0.5)

    def copy_from(self, state: Any) -> None:
        params = state.variables["params"]
        for n, layer in enumerate(self.network.features[::3]):
            twin.copy_layer(layer, {key: params[f"{key}{n}"] for key in ("kernel", "bias")})
        twin.copy_by_class(self.network.dense, params, {})
        for name, values in state.variables["input"].items():
            twin.put(getattr(self.network, name), values)

    def forward(self, patches: Tensor) -> Tensor:
        labels = 2 * torch.arange(len(patches), device=patches.device) // len(patches)
        return functional.cross_entropy(self.network(patches), labels)

    def fit(self, images: TrainingImages, generator: np.random.Generator, loop: Loop) -> None:
        config, size, seed = self.config, self.config.patch_size, int(generator.integers(2**31))
        pool = draw_pool(config, images, generator)[0]
        pixels, offsets, sizes = map(np.array, pool.images)
        parts = on_device(pixels / np.float32(65535)).tensor_split(offsets[1:].tolist())
        planes = [part.view(*shape, -1) for part, shape in zip(parts, sizes, strict=True)]
        good, defective = np.array(pool.good), np.array(pool.defective)

        def cut(windows: np.ndarray) -> Tensor:
            patches = []
            for image, top, left, turn in windows.tolist():
                patch = planes[image][top : top + size, left : left + size]
                patch = patch.flip([axis for axis in (0, 1) if turn >> axis & 1])
                patches.append(patch.transpose(0, 1) if turn & 4 else patch)
            return torch.stack(patches).permute(0, 3, 1, 2)

        def batch(step: int) -> Tensor:
            choose, half = np.random.default_rng([seed, step]).choice, config.batch_size // 2
            return cut(np.concatenate([choose(good, half), choose(defective, half)]))

        seen = haar(cut(good[:256]), config.bands)
        deviation, mean = torch.std_mean(seen, dim=(0, 2, 3), keepdim=True)
        self.network.mean, self.network.deviation = mean[0], deviation[0]
        self.stage("windows", batch, config.steps, config.learning_rate, loop)

    def inspector(self) -> Inspector:
        network, size = self.fast(copy.deepcopy(self.network).eval()), self.config.patch_size

        @torch.inference_mode()
        def inspect(image: np.ndarray) -> Scores:
            patches = patches_of(*image.shape[:2], size, self.config.stride)
            chunks = patches.cut(channels_last(image[None])[0]).split(_CHUNK)
            judged = log_odds = torch.cat([network(x) for x in chunks]).diff(dim=1)[:, 0]
            if self.config.rule == "count":
                fires, surest = log_odds > 0, log_odds.max()
                judged = torch.where(fires, fires.sum() - 1 + surest / (1 + surest), log_odds)
            anomaly_map = patches.mean(log_odds.view(-1, 1, 1, 1), judged.new_ones(()))[0]
            coverage = patches.maximum(judged.view(-1, 1, 1, 1))[0]
            matrix, scores = (on_host(x).reshape(patches.grid) for x in (log_odds, judged))
            windows = Windows(matrix, on_host(coverage))
            return Scores(scores.max(), scores, on_host(anomaly_map), windows=windows)

        return inspect
