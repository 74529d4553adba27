"""Class means on FACT's CIFAR-100 protocol.

    jcil train --config prototype_cifar100

With --config.method.borrowing=0.111 it is TEEN, whose published last accuracy is 52.6.
Run time on a GPU: not measured.
"""

from ml_collections import ConfigDict

from jcil import load_config


def get_config() -> ConfigDict:
    config = load_config("fact_cifar100", {"method.name": "prototype"})
    config.method.learning_rate = 0.1
    return config
