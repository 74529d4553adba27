"""Co2L on Seq-CIFAR-10: 5 tasks of 2 classes, with 200 stored images.

    jcil train --config co2l_cifar10

Published: 65.6 Class-IL and 93.4 Task-IL; with --config.method.buffer_size=500, 74.3 and 95.9.
Run time on a GPU: not measured.
"""

from ml_collections import ConfigDict

from jcil import default_config


def get_config() -> ConfigDict:
    config = default_config("co2l")
    config.data.update(source="cifar10", image_size=32, mean=(0.4914, 0.4822, 0.4465), std=(0.2023, 0.1994, 0.2010))
    config.scenario.update(base_classes=2, classes_per_task=2)
    config.augment.update(crop="resized", area=(0.2, 1.0), flip=True, jitter=0.8, grey=0.2)
    config.model.backbone = "resnet18_cifar"
    config.train.update(base_epochs=500, epochs=100, batch_size=512)
    config.method.update(buffer_size=200, learning_rate=0.5, warmup_peak=0.97555)
    return config
