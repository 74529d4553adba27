"""A frozen ViT-B/16 from ImageNet under a closed-form head.

    jcil learn MODEL DATA --config frozen_vit

It downloads 346 MB of weights once, and does about three times the default's arithmetic.
"""

from ml_collections import ConfigDict

from jcil import load_config


def get_config() -> ConfigDict:
    config = load_config("frozen_dinov2")
    config.data.update(mean=(0.5,), std=(0.5,))
    config.model.update(backbone="vit_b16", weights="google/vit-base-patch16-224")
    config.method.pooled_stages = 2
    return config
