"""The multilayer recipe on FACT's CIFAR-100 protocol.

    jcil train --config multilayer_cifar100

Goal: a last accuracy of 55, not measured. Run time on a GPU: not measured.
"""

from ml_collections import ConfigDict

from jcil import load_config


def get_config() -> ConfigDict:
    config = load_config("fact_cifar100", {"method.name": "multilayer"})
    config.train.update(base_epochs=300, batch_size=128, optimizer="muon", muon_ratio=0.12)
    config.method.update(consistency=1.0, polish=1 / 30)
    return config
