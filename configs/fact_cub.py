"""FACT on CUB-200, from ImageNet weights: 100 base classes, then 10 tasks of 10 classes with 5 images each.

    jcil train --config fact_cub

Published last accuracy: 56.9. Run time on a GPU: not measured.
"""

from ml_collections import ConfigDict

from jcil import default_config


def get_config() -> ConfigDict:
    config = default_config("fact")
    # The canvas is as wide as a 4:3 photograph whose short side is 256.
    config.data.update(source="cub200", image_size=224, crop_fraction=224 / 256, keep_aspect=True, canvas_scale=1.5)
    config.scenario.update(base_classes=100, classes_per_task=10, shots=5)
    config.augment.update(crop="resized", flip=True, auto_augment="imagenet")
    config.model.update(backbone="resnet18", weights="timm/resnet18.tv_in1k")
    config.train.update(base_epochs=400, batch_size=256)
    config.method.update(learning_rate=0.005, gamma=0.01, alpha=2.0)
    config.method.milestones = tuple(epoch / 400 for epoch in range(50, 301, 50))
    return config
