"""The multilayer head on FACT's CUB-200 protocol.

    jcil train --config multilayer_cub

Accuracy and run time on a GPU: not measured, and the settings are not tuned.
"""

from ml_collections import ConfigDict

from jcil import load_config


def get_config() -> ConfigDict:
    config = load_config("fact_cub", {"method.name": "multilayer"})
    # A short, gentle SGD schedule: Muon's large steps would undo the pretraining.
    config.train.base_epochs = 100
    config.method.update(learning_rate=0.005, scale=16.0)
    return config
