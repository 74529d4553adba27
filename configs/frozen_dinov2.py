"""The default for your own images: a frozen DINOv2-small under a closed-form head.

    jcil learn MODEL DATA

It downloads 88 MB of weights once, and takes about 11 images a second on 2 cores.
"""

from ml_collections import ConfigDict

from jcil import default_config


def get_config() -> ConfigDict:
    config = default_config("frozen")
    config.data.image_size = 224
    config.model.update(backbone="dinov2_small", weights="facebook/dinov2-small")
    return config
