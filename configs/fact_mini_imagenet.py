"""FACT on miniImageNet: 60 base classes, then 8 tasks of 5 classes with 5 images each.

    jcil train --config fact_mini_imagenet

Published last accuracy: 50.5. Run time on a GPU: not measured.
"""

from ml_collections import ConfigDict

from jcil import default_config


def get_config() -> ConfigDict:
    config = default_config("fact")
    # A large canvas keeps the detail that small crops of the original would have.
    config.data.update(source="mini_imagenet", image_size=84, crop_fraction=84 / 92, canvas_scale=2.5)
    config.scenario.update(base_classes=60, classes_per_task=5, shots=5)
    config.augment.update(crop="resized", flip=True, auto_augment="imagenet")
    config.model.backbone = "resnet18"
    config.train.update(base_epochs=1000, batch_size=128)
    config.method.update(learning_rate=0.1, gamma=0.01, alpha=0.5, virtual_start=150 / 1000)
    return config
