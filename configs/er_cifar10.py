"""Experience replay on Seq-CIFAR-10, with Mammoth's settings.

    jcil train --config er_cifar10

Published: 44.8 Class-IL and 91.2 Task-IL. Run time on a GPU: not measured.
"""

from ml_collections import ConfigDict

from jcil import load_config


def get_config() -> ConfigDict:
    config = load_config("finetune_cifar10", {"method.name": "er"})
    config.method.update(learning_rate=0.1, cosine_decay=False, momentum=0.0, weight_decay=0.0)
    return config
