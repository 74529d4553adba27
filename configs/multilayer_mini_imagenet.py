"""The multilayer recipe on FACT's miniImageNet protocol, with the settings found on CIFAR-100.

    jcil train --config multilayer_mini_imagenet

Accuracy and run time on a GPU: not measured.
"""

from ml_collections import ConfigDict

from jcil import load_config


def get_config() -> ConfigDict:
    config = load_config("fact_mini_imagenet", {"method.name": "multilayer"})
    config.train.update(base_epochs=300, batch_size=128, optimizer="muon", muon_ratio=0.12)
    config.method.update(consistency=1.0, polish=1 / 30)
    return config
