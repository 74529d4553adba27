"""EASE on ImageNet-A, with ViT-B/16 from ImageNet-21K, in ten tasks.

jcil train --config ease_imagenet_a_vit
"""

from jcil.configs._protocols import pilot_vit
from ml_collections import ConfigDict


def get_config() -> ConfigDict:
    return pilot_vit("ease", "imagenet_a")
