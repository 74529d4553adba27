"""FACT on ImageNet-100: 60 base classes, then 8 tasks of 5 classes with 5 images each.

    jcil train --config fact_imagenet100

The authors released no recipe for this set, so these are the settings that their paper gives for all.
Accuracy and run time: not measured.
"""

from ml_collections import ConfigDict

from jcil import default_config


def get_config() -> ConfigDict:
    config = default_config("fact")
    config.data.update(source="imagenet100", image_size=224, crop_fraction=224 / 256, canvas_scale=1.5)
    config.scenario.update(base_classes=60, classes_per_task=5, shots=5)
    config.augment.update(crop="resized", flip=True, auto_augment="imagenet")
    config.model.backbone = "resnet18"
    config.train.update(base_epochs=600, batch_size=256)
    config.method.update(learning_rate=0.1, gamma=0.01, alpha=0.5)
    return config
