"""LO2LN on CCH5000 (colorectal histology): 4 classes, then one at a time.

    jcil train --config lo2ln_cch5000

Two at a time: --config.scenario.classes_per_task=2.
The paper's other orders: --config.scenario.class_order=1,5,6,0,3,2,4,7 and 1,4,5,7,2,3,6,0.
Published average accuracy over the three: 94.5 (two at a time: 94.6). Run time on a GPU: not measured.
"""

from ml_collections import ConfigDict

from jcil import default_config


def get_config() -> ConfigDict:
    config = default_config("lo2ln")
    config.seed = 1993
    config.data.update(source="cch5000", image_size=224, crop_fraction=224 / 256)
    config.scenario.update(base_classes=4, classes_per_task=1, class_order=(2, 3, 0, 4, 5, 6, 7, 1))
    config.augment.update(crop="random", flip=True)
    config.model.update(backbone="resnet18", weights="timm/resnet18.tv_in1k")
    config.train.update(base_epochs=100, epochs=100, batch_size=32)
    config.method.update(new_focal=(0.0, 0.0), auxiliary_focal=(0.99, 2.0), balanced_sampling=False)
    return config
