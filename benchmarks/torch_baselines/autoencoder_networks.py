"""The Simple and Inception autoencoders. Classes have their Flax names, for copying weights."""

import torch
from torch import Tensor, nn
from torch.nn import functional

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
