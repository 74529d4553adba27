"""Joint training on Seq-CIFAR-10, with Mammoth's settings.

    jcil train --config joint_cifar10

Published: 92.2 Class-IL and 98.3 Task-IL. Run time on a GPU: not measured.
"""

from ml_collections import ConfigDict

from jcil import load_config


def get_config() -> ConfigDict:
    config = load_config("finetune_cifar10", {"method.name": "joint"})
    config.method.update(learning_rate=0.1, cosine_decay=False, momentum=0.0, weight_decay=0.0)
    return config
