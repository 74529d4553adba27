"""A Flax module as pure functions over its parameters and statistics, which is how a method uses it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import flax.errors
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax.traverse_util import flatten_dict

from jcil.backbones import initializers
from jcil.backbones.adapters import LowRank
from jcil.backbones.architectures import ARCHITECTURES, FAMILIES, from_description
from jcil.backbones.hooks import Hooks
from jcil.backbones.layers import Staged, ignoring_padding, pooled
from jcil.backbones.pretrained import Checkpoint
from jcil.backbones.transformer import VisionTransformer
from jcil.errors import UserError
from jcil.ops import processor, products
from jcil.options import found
from jcil.store.plugins import Plugins

Tree = dict[str, Any]
# A stage's output (of a transformer: the class token, then the patches), or each of its blocks' ReLUs.
Tap = Literal["outputs", "activations"]

OWN_BACKBONES = Plugins(nn.Module, "backbone", "model.backbone", [*ARCHITECTURES, *FAMILIES])


@dataclass(frozen=True)
class ModelOptions:
    """The `model.*` keys of a config.

    Attributes:
        backbone: a shipped network, or your own as `FILE.py:CLASS`. By default it is the checkpoint's, or else
            `resnet20`.
        weights: a pretrained checkpoint, as a name on Hugging Face or a folder or file of safetensors.
        initializer: how a ResNet's kernels start: with He's normal draw, or the uniform one of PyTorch's layers.
        precision: the precision of the backbone. "auto" is bfloat16 on an accelerator and float32 on a CPU. "mixed" is
            float32,
            except that a transformer's products take bfloat16 inputs on a processor that is faster with them. "int8"
            goes further when predicting, on a CPU with VNNI, and may change a few labels.
        views: how many views of a test image are averaged. 2 adds its mirror, and 8 adds small shifts of both.
        architecture: the network's shape, which jcil fills in from the checkpoint.
        revision: the checkpoint's commit. Set it to load an earlier one.
        licence: the checkpoint's, which jcil fills in.
    """

    backbone: str | None = found(None)
    weights: str | None = None
    initializer: Literal["he", "pytorch"] = "he"
    precision: Literal["auto", "float32", "bfloat16", "mixed", "int8"] = "auto"
    views: Literal[1, 2, 8] = 1
    architecture: str | None = found(None)
    revision: str | None = found(None)
    licence: str | None = found(None)

    def __post_init__(self) -> None:
        if self.backbone:
            self.module()

    def module(self) -> nn.Module:
        name = str(self.backbone)
        if name in FAMILIES:
            return from_description(name, self.architecture)
        try:
            return ARCHITECTURES.get(name) or OWN_BACKBONES.find(name)()
        except TypeError as error:
            raise UserError(f"The backbone {name} must need no arguments: {error}") from error


@dataclass(frozen=True)
class Backbone:
    """Its features are float32 [B, width]: the module's output, averaged over any axes between.

    A module of stages runs those that `params` holds, so that the halves given by `split` run on their own.
    """

    options: ModelOptions
    image_shape: tuple[int, int, int]
    signed: bool = False
    taps_last_patches: bool = True
    hooks: Hooks = Hooks()

    @cached_property
    def module(self) -> nn.Module:
        module = self.options.module()
        options = self.options
        wanted: dict[str, Any] = {
            "signed": self.signed,
            "taps_last_patches": self.taps_last_patches,
            "hooks": self.hooks,
            "initializer": options.initializer,
            "mixed": options.precision in ("mixed", "int8"),
        }
        return module.clone(**{name: x for name, x in wanted.items() if self._is_shipped and hasattr(module, name)})

    @cached_property
    def stages(self) -> list[str]:
        """Their names, or none for a module that is not `Staged`."""
        return list(self.module.bind({}).stage_names) if isinstance(self.module, Staged) else []

    @cached_property
    def shapes(self) -> tuple[Any, Tree]:
        """Of the module's output for two images, and of its variables."""
        try:
            output, variables, _ = initializers.declare(self.module, self.image_shape)
        except (TypeError, flax.errors.FlaxError) as error:
            raise UserError(f"Cannot call the backbone {self._name} as module(images, train=False): {error}") from error
        if not (isinstance(output, jax.ShapeDtypeStruct) and output.ndim >= 2 and output.shape[0] == 2):
            raise UserError(f"The backbone {self._name} must give one array, of shape [B, D] or [B, H, W, D].")
        if others := variables.keys() - {"params", "batch_stats"}:
            raise UserError(f"The backbone {self._name} may keep only params and batch_stats, not {min(others)}.")
        return output, {"params": {}, "batch_stats": {}, **variables}

    @property
    def width(self) -> int:
        return self.shapes[0].shape[-1]

    @property
    def dtype(self) -> jnp.dtype:
        """Of the input. A user's module chooses its own precision."""
        if self.options.precision != "auto":
            return jnp.dtype("bfloat16" if self.options.precision == "bfloat16" else "float32")
        return jnp.dtype("bfloat16" if self._is_shipped and jax.default_backend() != "cpu" else "float32")

    @property
    def is_mixed(self) -> bool:
        """Whether its time goes into bfloat16 products, which need other compiler options than convolutions do."""
        return self._is_shipped and getattr(self.module, "mixed", False)

    def init(self, rng: np.random.Generator) -> tuple[Tree, Tree]:
        """Parameters and batch-norm statistics: pretrained if `model.weights` says so, else the module's own."""
        _, shapes = self.shapes
        if self.options.weights is None:
            variables = initializers.initial_variables(self.module, self.image_shape, rng)
        else:
            variables = Checkpoint(self.options.weights, self.options.revision).variables(self.module, shapes)
        return variables.get("params", {}), variables.get("batch_stats", {})

    def for_inference(self, params: Tree) -> Tree:
        """With the dense kernels rounded once, where each product would otherwise round them again."""
        if not self.is_mixed:
            return params
        rounded = {name: self.for_inference(each) if isinstance(each, dict) else each for name, each in params.items()}
        if "kernel" not in params or params["kernel"].dtype != np.float32:
            return rounded
        if self.options.precision == "int8" and processor.has_fast_int8():
            return rounded | products.quantised(np.asarray(params["kernel"]))
        return rounded | {"kernel": params["kernel"].astype(jnp.bfloat16)} if processor.has_fast_bfloat16() else rounded

    def adapted(self, params: Tree, adapters: Tree) -> Tree:
        """With low-rank adapters. Beside a kernel, they spare training that kernel's gradient."""
        return LowRank.merged(adapters, params, beside_dense=self._is_shipped)

    def hooked(self, hooks: Hooks) -> "Backbone":
        """The same transformer, with these functions at work inside it."""
        self.transformer("A method with hooks")
        return replace(self, hooks=hooks)

    def train(
        self, params: Tree, stats: Tree, x: jax.Array, mask: jax.Array, key: jax.Array | None = None
    ) -> tuple[jax.Array, Tree]:
        """The output under the statistics of the rows in `mask`, and the updated running statistics."""
        return self._train(params, stats, x, mask, key, mutable="batch_stats")[:2]

    def feature_maps(
        self, params: Tree, stats: Tree, x: jax.Array, mask: jax.Array | None = None, key: jax.Array | None = None
    ) -> tuple[jax.Array, list[jax.Array], Tree]:
        """The output, each stage's map after the stem, and the statistics. Without a mask it does not train."""
        options: Tree = {
            "mutable": ["batch_stats", "intermediates"],
            "capture_intermediates": lambda module, method: module.name in self.stages and method == "__call__",
        }
        if mask is None:
            x, updated = self._apply(params, stats, x, train=False, **options)
        else:
            x, stats, updated = self._train(params, stats, x, mask, key, **options)
        return x, [updated["intermediates"][name]["__call__"][0] for name in self.stages[1:]], stats

    def infer(self, params: Tree, stats: Tree, x: jax.Array) -> jax.Array:
        """The output under the running statistics."""
        return self._apply(params, stats, x, train=False, mutable=[])[0]

    def taps(self, params: Tree, stats: Tree, x: jax.Array, kind: Tap, stages: int) -> list[jax.Array]:
        """[B, C] spatial means from within the last `stages` stages. A module that offers none gives its output."""
        output, updated = self._apply(params, stats, x, train=False, mutable="intermediates")
        sown = flatten_dict(updated.get("intermediates", {}))
        paths = [path for path in sown if path[-1] == kind and path[0] in self.stages[-stages:]]
        paths.sort(key=lambda path: (self.stages.index(path[0]), -len(path), path))
        return [mean for path in paths for mean in sown[path]] or [output]

    def split(self, tree: Tree) -> tuple[Tree, Tree]:
        """Parameters or statistics up to stage 2, where FACT mixes and LO2LN branches, and after it."""
        lower = self.stages[
            : min(self.stages.index("stage2") + 1 if "stage2" in self.stages else 1, len(self.stages) - 1)
        ]
        return {name: tree[name] for name in tree if name in lower}, {
            name: tree[name] for name in tree if name not in lower
        }

    def require_stages(self, needed_by: str) -> None:
        if len(self.stages) < 2:
            raise UserError(
                f"{needed_by} needs a backbone with named stages, which {self._name} lacks.\n"
                "Use another method or a shipped backbone, or make yours a jcil.backbones.layers.Staged."
            )

    def transformer(self, needed_by: str) -> VisionTransformer:
        if not (self._is_shipped and isinstance(self.module, VisionTransformer)):
            raise UserError(f"{needed_by} needs a vision transformer, which {self._name} is not. Change model.weights.")
        return self.module

    @property
    def _name(self) -> str:
        return str(self.options.backbone)

    @property
    def _is_shipped(self) -> bool:
        return self.options.backbone in ARCHITECTURES or self.options.backbone in FAMILIES

    def _train(
        self, params: Tree, stats: Tree, x: jax.Array, mask: jax.Array, key: jax.Array | None, **options: Any
    ) -> tuple[jax.Array, Tree, Tree]:
        # Flax draws from "params" for any stream that it was not given.
        rngs = {"params": jax.random.key(0) if key is None else key}
        with ignoring_padding(mask):
            x, updated = self._apply(params, stats, x, train=True, rngs=rngs, **options)
        after = {**stats, **updated.get("batch_stats", {})}
        after = after if self._is_shipped else jax.tree.map(lambda *pair: jnp.where(mask.any(), *pair), after, stats)
        return x, after, updated

    def _apply(self, params: Tree, stats: Tree, x: jax.Array, **options: Any) -> tuple[jax.Array, Tree]:
        # A stage without parameters runs with the one before it.
        known = self.stages if self._is_shipped or not self.stages else self.shapes[1]["params"]
        only, runs = [], next((name in params for name in self.stages if name in known), True)
        for name in self.stages:
            runs = name in params if name in known else runs
            only += [name] * runs
        options |= {"only": only} if self.stages else {}
        # An accelerator would round float32 to fewer bits.
        precision = "highest" if self.dtype == jnp.float32 else "default"
        try:
            with jax.default_matmul_precision(precision), initializers.shapes_only():
                x, updated = self.module.apply(
                    {"params": params, "batch_stats": stats}, x.astype(self.dtype), **options
                )
        except flax.errors.FlaxError as error:
            raise UserError(
                f"The backbone {self._name} does not fit these weights. Has it changed?\n{error}"
            ) from error
        return pooled(x) if only[-1:] == self.stages[-1:] else x, dict(updated)
