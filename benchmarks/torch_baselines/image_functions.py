"""SSIM, multi-Otsu, the Haar wavelet, and patches."""

import functools
import itertools

import torch
from torch import Tensor
from torch.nn import functional


def gaussian_window(side: int) -> Tensor:
    """SSIM's window along a mirrored axis, as a matrix: faster than a depthwise convolution."""
    taps = torch.softmax(-(torch.arange(-5.0, 6) ** 2) / (2 * 1.5**2), dim=0)
    mirrored = functional.pad(torch.eye(side)[:, None], (5, 5), mode="reflect")
    return functional.conv1d(mirrored, taps[None, None])[:, 0]


def dissimilarity(a: Tensor, b: Tensor, window: Tensor) -> Tensor:
    """(n, size, size): 1 - SSIM, averaged over the channels."""
    mean_a, mean_b, squares, product = window.T @ (
        torch.stack([a, b, a * a + b * b, a * b]) @ window
    )
    means, squared_means = mean_a * mean_b, mean_a**2 + mean_b**2
    luminance = (2 * means + 0.01**2) / (squared_means + 0.01**2)
    structure = (2 * (product - means) + 0.03**2) / (squares - squared_means + 0.03**2)
    return 1 - (luminance * structure).mean(dim=1)


def multi_otsu(levels: Tensor, count: int) -> Tensor:
    """(n, count) thresholds of (n, pixels) levels from 0 to 255, by dynamic programming."""
    ones = torch.ones_like(levels, dtype=torch.float32)
    histogram = ones.new_zeros(len(levels), 256).scatter_add_(1, levels, ones)
    values = (
        torch.arange(256, device=levels.device) - levels.float().mean(dim=1, keepdim=True).round()
    )
    pixels, moments = (functional.pad(x.cumsum(1), (1, 0)) for x in (histogram, histogram * values))
    size, moment = (x[:, :, None] - x[:, None] for x in (pixels, moments))
    gain = torch.where(size > 0, moment**2 / size, -torch.inf)
    best = [gain[:, :, 0]]
    for _ in range(count - 1):
        best.append((best[-1][:, None] + gain).amax(dim=2))
    ends = [levels.new_full((len(levels),), 256)]
    for earlier in reversed(best):
        last = gain.take_along_dim(ends[-1][:, None, None], dim=1)[:, 0]
        ends.append((earlier + last).argmax(dim=1))
    return torch.stack(ends[:0:-1], dim=1) - 1


def haar(images: Tensor, bands: str) -> Tensor:
    """The "low" band or "all" four as channels, or with "none" the images themselves."""
    if bands != "all":
        return images if bands == "none" else 2 * functional.avg_pool2d(images, 2)
    a, b, c, d = (images[..., i::2, j::2] for i in (0, 1) for j in (0, 1))
    return torch.cat([a + b + c + d, a + b - c - d, a - b + c - d, a - b - c + d], dim=1) / 2


class Patches:
    """An image's patches in reading order. The last row and column lie flush with its edges."""

    def __init__(self, height: int, width: int, size: int, stride: int) -> None:
        self.shape, self.size = (height, width), size
        self.starts = [[*range(0, side - size, stride), side - size] for side in self.shape]
        self.grid = tuple(map(len, self.starts))
        self.places = [
            (..., slice(top, top + size), slice(left, left + size))
            for top, left in itertools.product(*self.starts)
        ]

    def cut(self, planes: Tensor) -> Tensor:
        tops, lefts = map(torch.tensor, self.starts)
        windows = planes.unfold(1, self.size, 1).unfold(2, self.size, 1).permute(1, 2, 3, 4, 0)
        return windows[tops[:, None], lefts].flatten(0, 1).permute(0, 3, 1, 2)

    def mean(self, maps: Tensor, weights: Tensor) -> Tensor:
        """(planes, height, width) from (n, planes, size, size)."""
        sums, total = maps.new_zeros(maps.shape[1], *self.shape), maps.new_zeros(self.shape)
        for place, patch in zip(self.places, maps * weights, strict=True):
            sums[place].add_(patch)
            total[place].add_(weights)
        return sums / total

    def maximum(self, maps: Tensor) -> Tensor:
        highest = maps.new_full((maps.shape[1], *self.shape), -torch.inf)
        for place, patch in zip(self.places, maps, strict=True):
            highest[place].clamp_(min=patch)
        return highest


patches_of = functools.cache(Patches)
