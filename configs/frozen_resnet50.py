"""A frozen ResNet-50 from ImageNet under a closed-form head.

    jcil learn MODEL DATA --config frozen_resnet50

It downloads 102 MB of weights once, and does about two thirds of the default's arithmetic.
"""

from ml_collections import ConfigDict

from jcil import load_config


def get_config() -> ConfigDict:
    config = load_config("frozen_dinov2")
    config.model.update(backbone="resnet50", weights="timm/resnet50.a1_in1k")
    config.method.pooled_stages = 2
    return config
