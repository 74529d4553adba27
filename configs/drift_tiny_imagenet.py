"""The drift recipe on Seq-Tiny-ImageNet: ten tasks of 20 classes, with the settings found on CIFAR-10.

    jcil train --config drift_tiny_imagenet

Accuracy and run time on a GPU: not measured.
"""

from ml_collections import ConfigDict

from jcil import load_config


def get_config() -> ConfigDict:
    config = load_config("drift_cifar10")
    config.data.update(source="tiny_imagenet", image_size=64)
    config.data.update(mean=(0.4802, 0.4480, 0.3975), std=(0.2770, 0.2691, 0.2821))
    config.scenario.update(base_classes=20, classes_per_task=20)
    config.augment.auto_augment = "imagenet"
    return config
