"""Pretrained ResNet weights, from safetensors files with torchvision's and timm's names."""

import re
from pathlib import Path
from typing import Any

import jax
import numpy as np
import safetensors.numpy

from jcil.errors import UserError

_FILE_NAME = "model.safetensors"

# Applied in order to a path such as stage2/block0/norm1/scale, giving layer2.0.bn1.weight.
_TORCH_NAMES = (
    (r"^stem/(conv|norm)", r"\g<1>1"),
    (r"^stage(\d)/block(\d+)", r"layer\1.\2"),
    ("shortcut_norm", "downsample.1"),
    ("shortcut", "downsample.0"),
    ("norm", "bn"),
    ("kernel$|scale$", "weight"),
    ("mean$", "running_mean"),
    ("variance$", "running_var"),
    ("/", "."),
)


def load_pretrained(weights: str, params: Any, stats: Any) -> tuple[Any, Any]:
    """Fills trees shaped like `params` and `stats` from a file, a folder or a Hugging Face name."""
    path = _locate(weights)
    try:
        tensors = safetensors.numpy.load_file(path)
    except (safetensors.SafetensorError, OSError) as error:
        raise UserError(
            f"Cannot read {path} as safetensors ({error}). "
            "Pickled .pth files could run code, so convert them with safetensors.torch.save_file."
        ) from error

    def fill(keys: tuple, wanted: jax.ShapeDtypeStruct) -> np.ndarray:
        name = jax.tree_util.keystr(keys, simple=True, separator="/")
        for pattern, replacement in _TORCH_NAMES:
            name = re.sub(pattern, replacement, name)
        tensor = tensors.get(name)
        if tensor is not None and tensor.ndim == 4:
            tensor = tensor.transpose(2, 3, 1, 0)
        if tensor is None or tensor.shape != wanted.shape:
            raise UserError(
                f"model.weights={weights} does not fit model.backbone: it has no {name} of the right shape. "
                "Choose weights of the same architecture, or None."
            )
        unused.discard(name)
        return np.ascontiguousarray(tensor, np.float32)

    unused = {name for name in tensors if name.startswith("layer") and name.endswith("weight")}
    filled = jax.tree.map_with_path(fill, params), jax.tree.map_with_path(fill, stats)
    # A ResNet-34 has every layer of a ResNet-18, and would otherwise load as a broken one.
    if unused:
        raise UserError(f"model.weights={weights} is deeper than model.backbone, which has no {min(unused)}.")
    return filled


def _locate(weights: str) -> Path:
    path = Path(weights).expanduser()
    if path.exists():
        return path / _FILE_NAME if path.is_dir() else path
    import huggingface_hub

    try:
        return Path(huggingface_hub.hf_hub_download(weights, _FILE_NAME))
    except Exception as error:  # The hub's errors share no base class.
        raise UserError(
            f"model.weights={weights} is no file or folder, and Hugging Face did not supply it "
            f"({type(error).__name__}). Correct the name, or download its {_FILE_NAME} and give that path."
        ) from error
