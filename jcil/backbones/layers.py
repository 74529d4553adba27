"""Flax's layers with the papers' (PyTorch's) conventions. Each computes in the dtype of its input."""

import functools
import math
from collections.abc import Callable, Collection
from contextlib import AbstractContextManager
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from jcil.backbones.initializers import ONES, ZEROS, Initializer, he, pytorch_default
from jcil.ops import products
from jcil.ops.convolution import conv_general_dilated

_GELU_REACH = 3.8


class Staged(nn.Module):
    """A network of named stages, any run of which works alone. FACT and LO2LN need that to split it.

    A subclass gives the stages by name, in order. Each is a module that is called as `stage(x, train)`.
    """

    def stages(self) -> dict[str, nn.Module]:
        raise NotImplementedError

    def setup(self) -> None:
        stages = self.stages()
        self.stage_names = tuple(stages)
        for name, stage in stages.items():
            setattr(self, name, stage)

    def __call__(self, x: jax.Array, train: bool = False, only: Collection[str] | None = None) -> jax.Array:
        for name in self.stage_names:
            x = getattr(self, name)(x, train) if only is None or name in only else x
        return x


def tap(module: nn.Module, kind: str, x: jax.Array) -> jax.Array:
    """Returns the [B, ..., C] `x`, and offers its mean over the middle axes to `Backbone.taps`."""
    if module.is_mutable_collection("intermediates"):
        module.sow("intermediates", kind, pooled(x))
    return x


def pooled(x: jax.Array) -> jax.Array:
    return x.astype(jnp.float32).mean(axis=tuple(range(1, x.ndim - 1)))


def conv(
    x: jax.Array, width: int, size: int, stride: int = 1, *, name: str, is_he: bool = True, groups: int = 1
) -> jax.Array:
    """A ResNet's convolution: no bias, and symmetric padding (Flax's `SAME` differs at stride 2)."""
    kernel_init = he(size * size * width) if is_he else pytorch_default(size * size * x.shape[-1] // groups)
    options: dict[str, Any] = {"use_bias": False, "kernel_init": kernel_init, "feature_group_count": groups}
    return _convolved(x, width, size, stride, size // 2, name=name, **options)


def biased_conv(
    x: jax.Array, width: int, size: int, stride: int = 1, padding: int = 0, *, name: str, groups: int = 1
) -> jax.Array:
    init = pytorch_default(size * size * x.shape[-1] // groups)
    return _convolved(
        x, width, size, stride, padding, name=name, kernel_init=init, bias_init=init, feature_group_count=groups
    )


def _convolved(x: jax.Array, width: int, size: int, stride: int, padding: int, **options: Any) -> jax.Array:
    return nn.Conv(
        width, (size, size), stride, padding, dtype=x.dtype, conv_general_dilated=conv_general_dilated, **options
    )(x)


def dense(x: jax.Array, width: int, *, name: str, use_bias: bool = True, mixed: bool = False) -> jax.Array:
    """With `mixed`, the product takes bfloat16 inputs where that is faster.

    Beside its kernel it may find the `steps` of a quantised one, or a low-rank adapter's `down` and `up`.
    """

    def dot(x: jax.Array, kernel: jax.Array, *_: Any, **__: Any) -> jax.Array:
        rows, own = x.reshape(-1, x.shape[-1]), layer.variables["params"]
        if "steps" in own:
            y = products.int8_matmul(rows, own["kernel"], own["steps"])
        else:
            y = products.matmul(rows, own["kernel"]) if mixed and products.is_rounding() else rows @ kernel
        if "down" in own:
            y += rows @ own["down"].astype(x.dtype) @ own["up"].astype(x.dtype)
        return y.reshape(*x.shape[:-1], width)

    init = pytorch_default(x.shape[-1])
    layer = nn.Dense(width, use_bias, x.dtype, kernel_init=init, bias_init=init, dot_general=dot, name=name)
    return layer(x)


def layer_norm(x: jax.Array, epsilon: float, *, name: str) -> jax.Array:
    return nn.LayerNorm(epsilon, x.dtype, bias_init=ZEROS, scale_init=ONES, name=name)(x)


def gelu(x: jax.Array) -> jax.Array:
    """The exact one, by `erf`: JAX's own takes the slower `erfc`."""
    return x * (1 + jax.lax.erf(x * 0.5**0.5)) / 2


def rough_gelu(x: jax.Array) -> jax.Array:
    """Within 5e-4 of `gelu`, which will do for what is then rounded to bfloat16, in a third of the time."""
    inside = jnp.clip(x, -_GELU_REACH, _GELU_REACH)
    odd_part = functools.reduce(lambda total, term: total * inside**2 + term, _gelu_polynomial())
    return x * (0.5 + inside * odd_part)


@functools.cache
def _gelu_polynomial() -> list[Any]:
    """In x², for (Φ(x) − ½) / x. It is exact at the end of its reach, since all that lies beyond takes that value."""
    x = np.linspace(0, _GELU_REACH, 101)[1:]
    values, weights = np.append([*map(math.erf, x[:-1] * 0.5**0.5)], 1) / 2, np.append(x[:-1] ** 2, 1e5)
    return np.polyfit(x**2, values / x, 6, w=weights).tolist()


class LayerScale(nn.Module):
    scale_init: Initializer = ONES

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        return x * self.param("scale", self.scale_init, x.shape[-1:]).astype(x.dtype)


class BatchNorm(nn.Module):
    """As `nn.BatchNorm`, but it keeps the unbiased running variance, and its gradient takes less memory."""

    momentum: float = 0.9
    epsilon: float = 1e-5

    @nn.compact
    def __call__(self, x: jax.Array, use_running_average: bool, *, mask: jax.Array | None = None) -> jax.Array:
        """In training, only the rows in the [B] `mask` count. If it has none, the running statistics stand in."""
        shape = x.shape[-1:]
        scale, bias = self.param("scale", ONES, shape), self.param("bias", ZEROS, shape)
        running_mean = self.variable("batch_stats", "mean", ZEROS, None, shape)
        running_variance = self.variable("batch_stats", "var", ONES, None, shape)
        exact = x.astype(jnp.float32)
        if use_running_average or self.is_initializing():
            mean, variance = running_mean.value, running_variance.value
        else:
            mask = jnp.ones(len(x), bool) if mask is None else mask
            count = mask.sum() * x.shape[1] * x.shape[2]
            weights = (mask / jnp.maximum(count, 1))[:, None]
            mean = (weights * exact.sum(axis=(1, 2))).sum(axis=0)
            variance = jnp.maximum((weights * (exact**2).sum(axis=(1, 2))).sum(axis=0) - mean**2, 0)
            mean = jnp.where(count > 0, mean, running_mean.value)
            variance = jnp.where(count > 0, variance, running_variance.value)
            unbiased = variance * jnp.where(count > 1, count / jnp.maximum(count - 1, 1), 1)
            running_mean.value += (1 - self.momentum) * (mean - running_mean.value)
            running_variance.value += (1 - self.momentum) * (unbiased - running_variance.value)
        # In this form the gradient needs only x, not a centred copy of it too.
        gain = scale * jax.lax.rsqrt(variance + self.epsilon)
        return (exact * gain + (bias - mean * gain)).astype(x.dtype)


def repeat_update(before: Any, after: Any, times: int) -> Any:
    """The running statistics, had the batch that took them from `before` to `after` passed that many times."""
    factor = (1 - BatchNorm.momentum**times) / (1 - BatchNorm.momentum)
    return jax.tree.map(lambda old, new: old + factor * (new - old), before, after)


def ignoring_padding(mask: jax.Array) -> AbstractContextManager:
    """Gives the [B] mask to every batch norm that is called within, so that no module has to pass it on."""

    def with_mask(call: Callable, args: Any, options: Any, context: Any) -> Any:
        if context.method_name != "__call__" or not isinstance(context.module, BatchNorm | nn.BatchNorm):
            return call(*args, **options)
        x = args[0] if args else options["x"]
        if len(x) % len(mask):  # Its first axis is not made of images.
            return call(*args, **options)
        rows = mask.repeat(len(x) // len(mask))
        if isinstance(context.module, nn.BatchNorm):
            # Flax's would divide by zero for a batch that is all padding. `Backbone` then drops its statistics.
            rows = jnp.broadcast_to(jnp.expand_dims(rows | ~rows.any(), range(1, x.ndim)), x.shape)
        own = options.get("mask")
        return call(*args, **{**options, "mask": rows if own is None else rows & own})

    return nn.intercept_methods(with_mask)
