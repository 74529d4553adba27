"""Parameters beside a frozen backbone's, which train alone and grow by concatenation."""

import math
from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict

from jcil.backbones.initializers import pytorch_default

Tree = dict[str, Any]


@dataclass(frozen=True)
class LowRank:
    """LoRA (Hu et al., ICLR 2022) for dense and convolution kernels. Its state has a numbered tree for each growth.

    Attributes:
        layers: the names of the layers to adapt; by default, all.
    """

    rank: int = 4
    layers: tuple[str, ...] = ()

    def grown(self, adapters: Tree, params: Tree, rng: np.random.Generator) -> Tree:
        """With `rank` more directions for each kernel of the backbone's `params`. They change nothing yet."""
        added = {}
        for (*layer, name), kernel in flatten_dict(params).items():
            if name == "kernel" and (not self.layers or layer[-1] in self.layers):
                inputs = math.prod(kernel.shape[:-1])
                down = pytorch_default(inputs).draw(rng, (inputs, self.rank))
                added[*layer, "down"], added[*layer, "up"] = down, np.zeros((self.rank, kernel.shape[-1]), np.float32)
        return {**adapters, str(len(adapters)): unflatten_dict(added)}

    @staticmethod
    def merged(adapters: Tree, params: Tree, beside_dense: bool = False) -> Tree:
        """The backbone's parameters with the adapters added to its kernels, or else put beside the dense ones."""
        flat, growths = flatten_dict(params), [flatten_dict(each) for each in adapters.values()]
        for *layer, _ in (path for path in growths[0] if path[-1] == "down"):
            down = jnp.hstack([each[*layer, "down"] for each in growths])
            up = jnp.vstack([each[*layer, "up"] for each in growths])
            kernel = flat[*layer, "kernel"]
            if beside_dense and kernel.ndim == 2:
                flat[*layer, "down"], flat[*layer, "up"] = down, up
            else:
                flat[*layer, "kernel"] = kernel + (down @ up).reshape(kernel.shape)
        return unflatten_dict(flat)
