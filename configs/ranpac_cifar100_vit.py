"""RanPAC on CIFAR-100, with ViT-B/16 from ImageNet-21K, in ten tasks.

    jcil train --config ranpac_cifar100_vit

Published last accuracy: 92.2.
"""

from jcil.configs._protocols import pilot_vit
from ml_collections import ConfigDict


def get_config() -> ConfigDict:
    return pilot_vit("ranpac", "cifar100")
