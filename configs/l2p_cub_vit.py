"""L2P on CUB-200, with ViT-B/16 from ImageNet-21K, in ten tasks.

jcil train --config l2p_cub_vit
"""

from jcil.configs._protocols import pilot_vit
from ml_collections import ConfigDict


def get_config() -> ConfigDict:
    return pilot_vit("l2p", "cub_pilot")
