"""L2P on CIFAR-100, with ViT-B/16 from ImageNet-21K, in ten tasks.

    jcil train --config l2p_cifar100_vit

Published for 20 tasks of 5 classes (Sun et al., AAAI 2025): average 85.9, last 79.9.
"""

from jcil.configs._protocols import pilot_vit
from ml_collections import ConfigDict


def get_config() -> ConfigDict:
    return pilot_vit("l2p", "cifar100")
