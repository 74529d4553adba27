"""CODA-Prompt on ImageNet-R, with ViT-B/16 from ImageNet-21K, in ten tasks.

jcil train --config coda_prompt_imagenet_r_vit
"""

from jcil.configs._protocols import pilot_vit
from ml_collections import ConfigDict


def get_config() -> ConfigDict:
    return pilot_vit("coda_prompt", "imagenet_r")
