"""Co2L on Seq-Tiny-ImageNet: 10 tasks of 20 classes, with 200 stored images.

    jcil train --config co2l_tiny_imagenet

Published: 13.9 Class-IL and 42.4 Task-IL; with --config.method.buffer_size=500, 20.1 and 53.0.
The authors released no recipe for this set; the batch size is assumed. Run time on a GPU: not measured.
"""

from ml_collections import ConfigDict

from jcil import load_config


def get_config() -> ConfigDict:
    config = load_config("co2l_cifar10")
    config.data.update(source="tiny_imagenet", image_size=64)
    config.data.update(mean=(0.4802, 0.4480, 0.3975), std=(0.2770, 0.2691, 0.2821))
    config.scenario.update(base_classes=20, classes_per_task=20)
    config.augment.update(area=(0.1, 1.0), blur=0.5)
    config.train.epochs = 50
    config.method.update(learning_rate=0.1, warmup_peak=0.9046, probe_learning_rate=0.1)
    config.method.update(ird_temperature=0.1, ird_past_temperature=0.1)
    return config
