"""LwF on CIFAR-100, B50 Inc10: 50 classes, then five tasks of 10.

jcil train --config lwf_cifar100_b50
"""

from jcil.configs._protocols import pycil_cifar100
from ml_collections import ConfigDict


def get_config() -> ConfigDict:
    return pycil_cifar100("lwf", base_classes=50)
