"""`memory`'s inspection, for an image of one tile: DINOv2, and the search of the bank."""

import operator
from typing import Any

import jax
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from anomaly.memory.config import MemoryConfig
from benchmarks.torch_baselines.twin import (
    Inspector,
    Twin,
    channels_last,
    copy_layer,
    device,
    on_device,
    on_host,
)
from flawbench_core.method import Scores

_BANK_CHUNK = 1024


class Block(nn.Module):
    """One of DINOv2's transformer blocks."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm1, self.norm2 = nn.LayerNorm(width, 1e-6), nn.LayerNorm(width, 1e-6)
        self.heads, self.merge = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.expand, self.contract = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)

    def forward(self, tokens: Tensor) -> Tensor:
        heads = self.heads(self.norm1(tokens)).view(1, len(tokens), 3, -1, 64)
        mixed = functional.scaled_dot_product_attention(*heads.permute(2, 0, 3, 1, 4))
        tokens = tokens + self.merge(mixed.transpose(1, 2).reshape(tokens.shape))
        return tokens + self.contract(functional.gelu(self.expand(self.norm2(tokens))))


class MemoryTwin(Twin):
    """It takes its sizes from the JAX model, so `copy_from` comes first."""

    def __init__(self, config: MemoryConfig, channels: int, compiled: bool = False) -> None:
        super().__init__(config, compiled)

    def copy_from(self, state: Any) -> None:
        backbone, bank = jax.tree.map(np.array, (state["backbone"], state["bank"]))
        width = backbone["summary"].shape[-1]
        self.embed, self.norm = nn.Linear(14 * 14 * 3, width), nn.LayerNorm(width, 1e-6)
        self.blocks = nn.ModuleList(Block(width) for _ in range(12))
        copy_layer(self.embed, backbone["embed"])
        copy_layer(self.norm, backbone["norm"])
        for number, block in enumerate(self.blocks):
            own = jax.tree.map(operator.itemgetter(number), backbone["blocks"])
            for name, layer in block.named_children():
                copy_layer(layer, own[name])
        self.to(device())
        self.summary = on_device(backbone["summary"])
        self.positions = channels_last(backbone["positions"][None])
        self.vectors = on_device(bank["vectors"][: bank["filled"]])

    def inspector(self) -> Inspector:
        mean, deviation = self.summary.new_tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])
        # The two blocks' unit vectors, without the weights that they were stored with.
        halves = [functional.normalize(half) for half in self.vectors.chunk(2, dim=1)]
        chunks = list(zip(*(half.split(_BANK_CHUNK) for half in halves), strict=True))

        @self.fast
        def features(image: Tensor) -> list[Tensor]:
            squares = ((image - mean) / deviation).unfold(0, 14, 14).unfold(1, 14, 14)
            positions = functional.interpolate(self.positions, squares.shape[:2], mode="bicubic")
            tokens = self.embed(squares.permute(0, 1, 3, 4, 2).flatten(2).flatten(0, 1))
            outputs = [torch.cat([self.summary, tokens + positions[0].flatten(1).T])]
            for block in self.blocks:
                outputs.append(block(outputs[-1]))
            return [functional.normalize(self.norm(outputs[n][1:])) for n in (8, 12)]

        @self.fast
        def search(early: Tensor, late: Tensor, chunk: tuple[Tensor, ...]) -> Tensor:
            early, late = early @ chunk[0].T, late @ chunk[1].T
            return torch.stack([x.amax(dim=1) for x in (early, late, early.lerp(late, 0.75))])

        @torch.inference_mode()
        def inspect(image: np.ndarray) -> Scores:
            queries = features(on_device(image))
            cosines = torch.stack([search(*queries, chunk) for chunk in chunks]).amax(dim=0)
            early, late, tokens = (1 - cosines).view(3, 1, 1, len(image) // 14, -1)
            around = functional.avg_pool2d(functional.pad(tokens, (1,) * 4, "replicate"), 3, 1)
            planes = torch.cat([0.6 * early + 0.4 * late, around])
            maps = functional.interpolate(planes, image.shape[:2], mode="bilinear")
            score = tokens.flatten().topk(max(3, round(tokens.numel() / 100))).values.mean()
            peaks = functional.max_pool2d(maps[0], self.config.patch_size)[0]
            anomaly_map, support = on_host(maps[:, 0])
            return Scores(on_host(score), on_host(peaks), anomaly_map, support=support)

        return inspect
