"""A checkpoint in a file, in a folder or on the Hugging Face hub."""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import flax.linen as nn
import msgspec
import safetensors

from jcil.backbones.layers import Staged
from jcil.backbones.pretrained import timm, transformers
from jcil.backbones.pretrained.tensors import Tensors, convert
from jcil.errors import UserError

_WEIGHTS = "model.safetensors"
_FAMILIES = "ViT, DINOv2, the image towers of CLIP and SigLIP, ResNet and ConvNeXt"


@dataclass(frozen=True)
class Checkpoint:
    """`revision` pins a name on the hub to one commit."""

    name: str
    revision: str | None = None

    @cached_property
    def config(self) -> dict[str, Any] | None:
        return self._json("config.json")

    def network(self) -> Staged:
        """The architecture that its own config describes."""
        if self.config is None:
            self._open()  # A name that leads nowhere is the likelier mistake.
            raise UserError(f"model.weights={self.name} has no config.json beside it. Name its model.backbone.")
        is_timm = "architecture" in self.config
        try:
            network = timm.network(self.config, self._open()) if is_timm else transformers.network(self.config)
        except (KeyError, TypeError, ValueError, IndexError) as error:
            if isinstance(error, UserError):
                raise
            network = None
        if network is None:
            kind = self.config.get("architecture") or self.config.get("model_type")
            raise UserError(
                f"model.weights={self.name} is a {kind}. jcil loads {_FAMILIES}, from timm or Transformers."
            )
        return network

    def preprocessing(self) -> dict[str, Any]:
        """Its image size, mean, std and interpolation, as `data.*` keys."""
        config = self.config or {}
        if "architecture" in config:
            return timm.preprocessing(config)
        return transformers.preprocessing(config, self._json("preprocessor_config.json") or {})

    def commit(self) -> str | None:
        return None if self._local else self._required(_WEIGHTS).parent.name

    def licence(self) -> str | None:
        """As its model card or its config states it."""
        import huggingface_hub

        card = self._file("README.md")
        stated = (card and huggingface_hub.metadata_load(card)) or (self.config or {}).get("pretrained_cfg", {})
        licence = stated.get("license_name") or stated.get("license")
        return ", ".join(licence) if isinstance(licence, list) else licence and str(licence)

    def variables(self, module: nn.Module, shapes: dict[str, Any]) -> dict[str, Any]:
        """Fills a tree like `shapes`, in float32."""
        return convert(self._open(), module, shapes, self.name)

    @property
    def _local(self) -> Path | None:
        path = Path(self.name).expanduser()
        return path if path.exists() else None

    def _open(self) -> Tensors:
        path = self._required(_WEIGHTS)
        try:
            file = safetensors.safe_open(path, "numpy")
        except (safetensors.SafetensorError, OSError) as error:
            raise UserError(
                f"Cannot read {path} as safetensors ({error}). "
                "Pickled .pth files could run code, so convert them with safetensors.torch.save_file."
            ) from error
        # A checkpoint with a classifier, or with a text tower, has its backbone under a prefix.
        prefix = re.compile(r"^(vit|dinov2(_with_registers)?|resnet|convnext|vision_model|timm_model)\.")
        return Tensors(file, {prefix.sub("", name): name for name in file.keys()})  # noqa: SIM118

    def _json(self, name: str) -> dict[str, Any] | None:
        try:
            return msgspec.json.decode(path.read_bytes(), type=dict) if (path := self._file(name)) else None
        except msgspec.MsgspecError as error:
            raise UserError(f"{path} is damaged: {error}.") from None

    def _required(self, name: str) -> Path:
        if path := self._file(name):
            return path
        raise UserError(
            f"model.weights={self.name} has no {name}. jcil reads no other kind, since pickles could run code."
        )

    def _file(self, name: str) -> Path | None:
        if local := self._local:
            path = local / name if local.is_dir() else local if name == _WEIGHTS else local.with_name(name)
            return path if path.is_file() else None
        import huggingface_hub.constants

        # A timeout of years, which some set to mean none, overflows when the hub's client connects.
        huggingface_hub.constants.HF_HUB_ETAG_TIMEOUT = min(huggingface_hub.constants.HF_HUB_ETAG_TIMEOUT, 86_400)
        try:
            return Path(huggingface_hub.hf_hub_download(self.name, name, revision=self.revision))
        except Exception as error:  # The hub's errors share no base class.
            is_absent = isinstance(error, huggingface_hub.errors.EntryNotFoundError)
            if is_absent and name != _WEIGHTS:
                return None
            raise UserError(
                f"model.weights={self.name} is no file or folder, and Hugging Face did not supply its {name} "
                f"({type(error).__name__}). Correct the name, or download the model and give its folder."
            ) from error
