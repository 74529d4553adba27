"""The architectures, each a sequence of named stages.

A stage is called with `(x, mask)`: see `BatchNorm` for the mask.
"""

from collections.abc import Callable
from functools import partial

import flax.linen as nn
import jax

from jcil.errors import UserError
from jcil.models.layers import BatchNorm, BiasedConv, Conv, Dense, max_pool

Stages = dict[str, nn.Module]


class Stem(nn.Module):
    width: int
    downsample: bool

    @nn.compact
    def __call__(self, x: jax.Array, mask: jax.Array | None) -> jax.Array:
        size, stride = (7, 2) if self.downsample else (3, 1)
        x = nn.relu(BatchNorm(name="norm")(Conv(self.width, size, stride, name="conv")(x), mask))
        return max_pool(x, 3, padding=1) if self.downsample else x


class ResidualBlock(nn.Module):
    """Two 3×3 convolutions and a shortcut, up to but without the closing ReLU."""

    width: int
    stride: int

    @nn.compact
    def __call__(self, x: jax.Array, mask: jax.Array | None) -> jax.Array:
        y = nn.relu(BatchNorm(name="norm1")(Conv(self.width, 3, self.stride, name="conv1")(x), mask))
        y = BatchNorm(name="norm2")(Conv(self.width, 3, name="conv2")(y), mask)
        if self.stride > 1 or x.shape[-1] != self.width:
            x = BatchNorm(name="shortcut_norm")(Conv(self.width, 1, self.stride, name="shortcut")(x), mask)
        return x + y


class ResidualStage(nn.Module):
    width: int
    blocks: int
    stride: int
    signed: bool = False

    @nn.compact
    def __call__(self, x: jax.Array, mask: jax.Array | None) -> jax.Array:
        for index in range(self.blocks):
            x = ResidualBlock(self.width, 1 if index else self.stride, name=f"block{index}")(x, mask)
            if not (self.signed and index == self.blocks - 1):
                x = nn.relu(x)
        return x


class PooledConvStage(nn.Module):
    width: int

    @nn.compact
    def __call__(self, x: jax.Array, mask: jax.Array | None) -> jax.Array:
        if x.shape[1] < 6:
            raise UserError("data.image_size is too small for mnist_convnet. Raise it to 16 or more.")
        return nn.relu(max_pool(BiasedConv(self.width, 5, name="conv")(x), 2))


class DenseStage(nn.Module):
    width: int
    signed: bool

    @nn.compact
    def __call__(self, x: jax.Array, mask: jax.Array | None) -> jax.Array:
        x = Dense(self.width, name="dense")(x.reshape(len(x), 1, 1, -1))
        return x if self.signed else nn.relu(x)


def resnet(signed: bool, *, widths: tuple[int, ...], blocks: int, downsample: bool = False) -> Stages:
    stages: Stages = {"stem": Stem(widths[0], downsample)}
    for number, width in enumerate(widths, start=1):
        stride = 1 if number == 1 else 2
        stages[f"stage{number}"] = ResidualStage(width, blocks, stride, signed and number == len(widths))
    return stages


def mnist_convnet(signed: bool) -> Stages:
    return {"stage1": PooledConvStage(20), "stage2": PooledConvStage(50), "stage3": DenseStage(500, signed)}


# Each takes `signed`: whether to leave out the very last ReLU.
ARCHITECTURES: dict[str, Callable[[bool], Stages]] = {
    "resnet8": partial(resnet, widths=(16, 32, 64), blocks=1),
    "resnet20": partial(resnet, widths=(16, 32, 64), blocks=3),
    "resnet18": partial(resnet, widths=(64, 128, 256, 512), blocks=2, downsample=True),
    "resnet18_cifar": partial(resnet, widths=(64, 128, 256, 512), blocks=2),
    "mnist_convnet": mnist_convnet,
}
