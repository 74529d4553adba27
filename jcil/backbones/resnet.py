"""ResNets (He et al., 2016), from the papers' small ones to those of timm and Transformers."""

from typing import Literal

import flax.linen as nn
import jax
import jax.numpy as jnp

from jcil.backbones.layers import BatchNorm, Staged, conv, tap
from jcil.ops.pooling import max_pool


class ResNet(Staged):
    """Gives [B, H, W, widths[-1]].

    Attributes:
        stem_widths: one convolution, or three for a deep stem.
        stem_type: "imagenet" reduces the image fourfold, and "cifar" keeps its size.
        inner_widths: of each stage's bottleneck; without them, blocks are two 3×3 convolutions.
        groups: of a bottleneck's 3×3 convolution, as in ResNeXt.
        stride_first: whether a bottleneck strides in its first convolution, not its second.
        pooled_shortcut: whether a shortcut averages in place of striding.
        padded_shortcut: whether a shortcut gains channels as zeros, without parameters: the paper's option A.
        signed: whether to leave out the very last ReLU.
    """

    widths: tuple[int, ...]
    depths: tuple[int, ...]
    stem_widths: tuple[int, ...] = (64,)
    stem_type: Literal["imagenet", "cifar"] = "imagenet"
    inner_widths: tuple[int, ...] = ()
    groups: int = 1
    first_stride: int = 1
    stride_first: bool = False
    pooled_shortcut: bool = False
    padded_shortcut: bool = False
    initializer: Literal["he", "pytorch"] = "he"
    signed: bool = False

    def stages(self) -> dict[str, nn.Module]:
        network = self.clone(parent=None)
        return {"stem": Stem(network), **{f"stage{i + 1}": Stage(network, i) for i in range(len(self.widths))}}


class _Part(nn.Module):
    network: ResNet

    def normed(
        self, x: jax.Array, train: bool, width: int, size: int, stride: int, names: tuple[str, str], groups: int = 1
    ) -> jax.Array:
        x = conv(x, width, size, stride, name=names[0], is_he=self.network.initializer == "he", groups=groups)
        return BatchNorm(name=names[1])(x, not train)


class Stem(_Part):
    @nn.compact
    def __call__(self, x: jax.Array, train: bool) -> jax.Array:
        widths, reduces = self.network.stem_widths, self.network.stem_type == "imagenet"
        for index, width in enumerate(widths):
            size, stride = 7 if reduces and len(widths) == 1 else 3, 2 if reduces and not index else 1
            number = index + 1 if len(widths) > 1 else ""
            x = nn.relu(self.normed(x, train, width, size, stride, (f"conv{number}", f"norm{number}")))
        return max_pool(x, 3, padding=1) if reduces else x


class Stage(_Part):
    index: int

    @nn.compact
    def __call__(self, x: jax.Array, train: bool) -> jax.Array:
        network, depth = self.network, self.network.depths[self.index]
        ends_signed = network.signed and self.index == len(network.depths) - 1
        for number in range(depth):
            stride = 1 if number else 2 if self.index else network.first_stride
            x = Block(network, self.index, stride, name=f"block{number}")(x, train)
            if not (ends_signed and number == depth - 1):
                x = tap(self, "activations", nn.relu(x))
        return tap(self, "outputs", x)


class Block(_Part):
    """Up to but without the closing ReLU."""

    stage: int
    stride: int

    @nn.compact
    def __call__(self, x: jax.Array, train: bool) -> jax.Array:
        network, width, stride = self.network, self.network.widths[self.stage], self.stride
        layers = [(width, 3, stride, 1), (width, 3, 1, 1)]
        if network.inner_widths:
            inner, (first, second) = (
                network.inner_widths[self.stage],
                (stride, 1) if network.stride_first else (1, stride),
            )
            layers = [(inner, 1, first, 1), (inner, 3, second, network.groups), (width, 1, 1, 1)]
        y = x
        for number, (outputs, size, step, groups) in enumerate(layers, start=1):
            y = self.normed(y, train, outputs, size, step, (f"conv{number}", f"norm{number}"), groups)
            if number < len(layers):
                y = nn.relu(y) if network.inner_widths else tap(self, "activations", nn.relu(y))
        if stride == 1 and x.shape[-1] == width:
            return x + y
        if network.padded_shortcut:
            x = jax.lax.slice(x, (0, 0, 0, 0), x.shape, (1, stride, stride, 1))
            return jnp.pad(x, [(0, 0)] * 3 + [(0, width - x.shape[-1])]) + y
        if network.pooled_shortcut and stride > 1:
            x, stride = nn.avg_pool(x, (2, 2), (2, 2), "SAME", count_include_pad=False).astype(x.dtype), 1
        return self.normed(x, train, width, 1, stride, ("shortcut", "shortcut_norm")) + y
