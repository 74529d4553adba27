"""Vision transformers: ViT, DINOv2, and the image towers of CLIP and SigLIP.

Tokens are [B, tokens, width]: the class token, then the registers, then the patches.
"""

from collections.abc import Callable
from functools import partial
from typing import Literal

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from jcil.backbones.hooks import Hooks
from jcil.backbones.initializers import SMALL
from jcil.backbones.layers import LayerScale, Staged, dense, gelu, layer_norm, pooled, rough_gelu, tap
from jcil.errors import UserError
from jcil.ops import products

_STAGES = 4
ACTIVATIONS: dict[str, Callable[[jax.Array], jax.Array]] = {
    "gelu": gelu,
    "gelu_tanh": nn.gelu,
    "quick_gelu": lambda x: x * nn.sigmoid(1.702 * x),
    "relu": nn.relu,
    "swiglu": lambda x: nn.silu(x[..., : x.shape[-1] // 2]) * x[..., x.shape[-1] // 2 :],
}


class VisionTransformer(Staged):
    """Gives [B, width]. Its blocks are dealt into four stages.

    Attributes:
        mlp_width: the outputs of a block's first dense layer.
        pooling: the class token, the patches' mean (taken before or after the last norm), or attention over them.
        pre_norm: whether a layer norm precedes the blocks, as in CLIP.
        mixed: whether its dense layers multiply in bfloat16, where that is faster.
        taps_last_patches: whether the last stage offers its patches too, which takes most of its last block's time.
    """

    width: int
    depth: int
    heads: int
    mlp_width: int
    patch: int
    epsilon: float = 1e-6
    activation: str = "gelu"
    layer_scale: bool = False
    class_token: bool = True
    registers: int = 0
    pooling: Literal["token", "mean", "mean_then_norm", "attention"] = "token"
    pre_norm: bool = False
    patch_bias: bool = True
    qkv_bias: bool = True
    mixed: bool = False
    taps_last_patches: bool = True
    hooks: Hooks = Hooks()

    @property
    def stage_depths(self) -> list[int]:
        return [len(blocks) for blocks in np.array_split(range(self.depth), min(_STAGES, self.depth))]

    def stages(self) -> dict[str, nn.Module]:
        network, count = self.clone(parent=None), len(self.stage_depths)
        return {"stem": Stem(network), **{f"stage{i + 1}": Stage(network, i) for i in range(count)}}


class Stem(nn.Module):
    network: VisionTransformer

    @nn.compact
    def __call__(self, x: jax.Array, train: bool) -> jax.Array:
        network, (count, side, _, channels) = self.network, x.shape
        width, patch, grid = network.width, network.patch, side // network.patch
        if side % patch:
            raise UserError(f"data.image_size is {side}. Make it a multiple of the backbone's patch, {patch}.")
        patches = x.reshape(count, grid, patch, grid, patch * channels).swapaxes(2, 3).reshape(count, grid * grid, -1)
        tokens = dense(patches, width, name="projection", use_bias=network.patch_bias, mixed=network.mixed)
        positions = self.param("positions", SMALL, (network.class_token + grid * grid, width))
        prefix = [self.param("class_token", SMALL, (1, width)) + positions[:1]] if network.class_token else []
        prefix += [self.param("registers", SMALL, (network.registers, width))] if network.registers else []
        parts = [*(jnp.broadcast_to(part, (count, *part.shape)) for part in prefix), tokens + positions[-grid * grid :]]
        x = jnp.concatenate(parts, axis=1).astype(x.dtype)
        x = network.hooks.tokens(x).astype(x.dtype) if network.hooks.tokens else x
        return layer_norm(x, network.epsilon, name="norm") if network.pre_norm else x


class Stage(nn.Module):
    network: VisionTransformer
    index: int

    @nn.compact
    def __call__(self, x: jax.Array, train: bool) -> jax.Array:
        network = self.network
        is_last, pools_first = self.index == len(network.stage_depths) - 1, network.pooling == "mean_then_norm"
        is_tapped = network.taps_last_patches and self.is_mutable_collection("intermediates")
        reads_token = network.class_token and network.pooling == "token" and not network.hooks.summary
        drops_patches, first = is_last and reads_token and not is_tapped, sum(network.stage_depths[: self.index])
        for number in range(depth := network.stage_depths[self.index]):
            block = Block(network, first + number, name=f"block{number}")
            x = block(x, 1 if drops_patches and number == depth - 1 else None)
        if is_last and network.hooks.summary:
            return tap(self, "outputs", network.hooks.summary(layer_norm(x, network.epsilon, name="norm")))
        if is_last and not pools_first:
            x = layer_norm(x, network.epsilon, name="norm")
        patches = x[:, network.class_token + network.registers :]
        summary = x[:, 0] if network.class_token else None
        if is_last and pools_first:
            summary = layer_norm(pooled(patches), network.epsilon, name="norm")
        elif is_last and network.pooling == "attention":
            summary = AttentionPool(network, name="pool")(patches)
        for output in (summary, None if drops_patches else patches):
            if output is not None:
                tap(self, "outputs", output)
        return x if not is_last else patches if network.pooling == "mean" or summary is None else summary


class Block(nn.Module):
    network: VisionTransformer
    number: int

    @nn.compact
    def __call__(self, x: jax.Array, kept: int | None = None) -> jax.Array:
        """Gives the first `kept` tokens, or all."""
        network, y = self.network, layer_norm(x, self.network.epsilon, name="norm1")
        x = x[:, :kept] + self._scaled(_attention(network, y[:, :kept], y, self.number), "layer_scale1")
        y = x + self._scaled(_mlp(network, layer_norm(x, network.epsilon, name="norm2")), "layer_scale2")
        return y + network.hooks.beside_mlp(self.number, x).astype(y.dtype) if network.hooks.beside_mlp else y

    def _scaled(self, x: jax.Array, name: str) -> jax.Array:
        return LayerScale(name=name)(x) if self.network.layer_scale else x


class AttentionPool(nn.Module):
    network: VisionTransformer

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        probe = self.param("probe", SMALL, (1, self.network.width)).astype(x.dtype)
        x = _attention(self.network, jnp.broadcast_to(probe, (x.shape[0], *probe.shape)), x)[:, 0]
        return x + _mlp(self.network, layer_norm(x, self.network.epsilon, name="norm"))


def _attention(network: VisionTransformer, queries: jax.Array, x: jax.Array, block: int | None = None) -> jax.Array:
    """Dividing after the product, on a quarter of the numbers, is faster than `jax.nn.dot_product_attention`."""

    def heads(y: jax.Array) -> jax.Array:
        return y.astype(x.dtype).reshape(*y.shape[:2], network.heads, -1).swapaxes(1, 2).reshape(-1, y.shape[1], depth)

    depth, is_rounding = network.width // network.heads, network.mixed and products.is_rounding()
    projected = partial(dense, width=network.width, use_bias=network.qkv_bias, mixed=network.mixed)
    query, key, value = projected(queries, name="query"), projected(x, name="key"), projected(x, name="value")
    if block is not None and network.hooks.keys_and_values:
        key, value = network.hooks.keys_and_values(block, key, value)
    query, key, value = heads(query) * depth**-0.5, heads(key), heads(value)
    if is_rounding:
        logits = products.matmul_transposed(query, key)
    else:
        logits = jnp.matmul(query, key.mT, preferred_element_type=jnp.float32)
    odds = jnp.exp(logits - jax.lax.stop_gradient(logits.max(axis=-1, keepdims=True)))
    y = products.matmul(odds, value) if is_rounding else odds.astype(value.dtype) @ value
    y = (y / odds.sum(axis=-1, keepdims=True)).astype(value.dtype).reshape(-1, network.heads, *y.shape[1:])
    return dense(y.swapaxes(1, 2).reshape(queries.shape), network.width, name="out", mixed=network.mixed)


def _mlp(network: VisionTransformer, x: jax.Array) -> jax.Array:
    is_rough = network.activation == "gelu" and network.mixed and products.is_rounding()
    activation = rough_gelu if is_rough else ACTIVATIONS[network.activation]
    hidden = activation(dense(x, network.mlp_width, name="fc1", mixed=network.mixed))
    return dense(hidden, network.width, name="fc2", mixed=network.mixed)
