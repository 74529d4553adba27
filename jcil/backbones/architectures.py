"""The shipped networks by name, and any network of their families as text that a config can hold."""

from dataclasses import fields

import msgspec

from jcil.backbones.convnet import ConvNet
from jcil.backbones.convnext import ConvNeXt
from jcil.backbones.layers import Staged
from jcil.backbones.resnet import ResNet
from jcil.backbones.transformer import VisionTransformer
from jcil.errors import UserError

FAMILIES: dict[str, type[Staged]] = {"resnet": ResNet, "vit": VisionTransformer, "convnext": ConvNeXt}
_NARROW, _WIDE = (16, 32, 64), (64, 128, 256, 512)
ARCHITECTURES: dict[str, Staged] = {
    "resnet8": ResNet(_NARROW, (1, 1, 1), (16,), "cifar"),
    "resnet20": ResNet(_NARROW, (3, 3, 3), (16,), "cifar"),
    "resnet32": ResNet(_NARROW, (5, 5, 5), (16,), "cifar"),
    "resnet32a": ResNet(_NARROW, (5, 5, 5), (16,), "cifar", padded_shortcut=True),
    "resnet18": ResNet(_WIDE, (2, 2, 2, 2)),
    "resnet18_cifar": ResNet(_WIDE, (2, 2, 2, 2), stem_type="cifar"),
    "resnet50": ResNet((256, 512, 1024, 2048), (3, 4, 6, 3), inner_widths=_WIDE),
    "mnist_convnet": ConvNet(),
    "dinov2_small": VisionTransformer(384, 12, 6, 1536, 14, layer_scale=True),
    "vit_b16": VisionTransformer(768, 12, 12, 3072, 16, epsilon=1e-12),
}


def described(network: Staged) -> tuple[str, str]:
    """Its family, and the fields that are not at their defaults as JSON."""
    values = {each.name: getattr(network, each.name) for each in fields(network) if each.name not in ("parent", "name")}
    own = {name: value for name, value in values.items() if value != getattr(type(network), name, None)}
    return next(name for name, kind in FAMILIES.items() if type(network) is kind), msgspec.json.encode(own).decode()


def from_description(family: str, description: str | None) -> Staged:
    try:
        values = msgspec.json.decode(description or "{}", type=dict[str, bool | int | float | str | tuple[int, ...]])
        return FAMILIES[family](**values)  # type: ignore[arg-type]
    except (msgspec.MsgspecError, TypeError) as error:
        raise UserError(
            f"model.architecture does not describe a {family}: {error}.\nGive model.weights instead."
        ) from None
