"""LO2LN on HAM10000 (skin lesions): 3 classes, then one at a time.

    jcil train --config lo2ln_ham10000

Two at a time: --config.scenario.classes_per_task=2.
The paper's other orders: --config.scenario.class_order=5,4,0,1,3,6,2 and 1,5,0,6,2,4,3.
Published average accuracy over the three: 78.1 (two at a time: 82.0). Run time on a GPU: not measured.
"""

from ml_collections import ConfigDict

from jcil import load_config


def get_config() -> ConfigDict:
    config = load_config("lo2ln_cch5000")
    config.data.source = "ham10000"
    config.scenario.update(base_classes=3, class_order=(0, 2, 3, 4, 5, 6, 1))
    config.method.update(new_focal=(0.9, 1.0), auxiliary_focal=(0.0, 0.0), balanced_sampling=True)
    return config
