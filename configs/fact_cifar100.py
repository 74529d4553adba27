"""FACT on CIFAR-100: 60 base classes, then 8 tasks of 5 classes with 5 images each.

    jcil train --config fact_cifar100

Published last accuracy: 52.1. Run time on a GPU: not measured.
"""

from ml_collections import ConfigDict

from jcil import default_config


def get_config() -> ConfigDict:
    config = default_config("fact")
    config.data.update(source="cifar100", image_size=32)
    config.data.update(mean=(0.5071, 0.4867, 0.4408), std=(0.2675, 0.2565, 0.2761))
    config.scenario.update(base_classes=60, classes_per_task=5, shots=5)
    config.augment.update(crop="pad", flip=True, auto_augment="cifar", cutout=0.5)
    config.model.backbone = "resnet20"
    config.train.update(base_epochs=600, batch_size=256)
    config.method.update(learning_rate=0.1, gamma=0.001, alpha=0.5)
    return config
