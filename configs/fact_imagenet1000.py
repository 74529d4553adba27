"""FACT on ImageNet-1000: 600 base classes, then 8 tasks of 50 classes with 5 images each.

    jcil train --config fact_imagenet1000

The recipe is fact_imagenet100's; task 0 streams from disk. Accuracy and run time: not measured.
"""

from ml_collections import ConfigDict

from jcil import load_config


def get_config() -> ConfigDict:
    config = load_config("fact_imagenet100")
    config.data.source = "imagenet1000"
    config.scenario.update(base_classes=600, classes_per_task=50)
    return config
