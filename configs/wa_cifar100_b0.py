"""WA on CIFAR-100, B0 Inc10: ten tasks of 10 classes.

jcil train --config wa_cifar100_b0
"""

from jcil.configs._protocols import pycil_cifar100
from ml_collections import ConfigDict


def get_config() -> ConfigDict:
    return pycil_cifar100("wa", base_classes=10)
