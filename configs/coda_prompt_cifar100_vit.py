"""CODA-Prompt on CIFAR-100, with ViT-B/16 from ImageNet-21K, in ten tasks.

    jcil train --config coda_prompt_cifar100_vit

Published for 20 tasks of 5 classes (Sun et al., AAAI 2025): average 89.1, last 82.0.
"""

from jcil.configs._protocols import pilot_vit
from ml_collections import ConfigDict


def get_config() -> ConfigDict:
    return pilot_vit("coda_prompt", "cifar100")
