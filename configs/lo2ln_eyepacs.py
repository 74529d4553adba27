"""LO2LN on EyePACS (grades of diabetic retinopathy): 3 classes, then one at a time.

    jcil train --config lo2ln_eyepacs

The paper's other orders: --config.scenario.class_order=0,2,3,4,1 and 4,0,1,2,3.
Published average accuracy over the three: 81.9 (balanced: 52.3). Run time on a GPU: not measured.
"""

from ml_collections import ConfigDict

from jcil import default_config


def get_config() -> ConfigDict:
    config = default_config("lo2ln")
    config.seed = 1993
    config.data.update(source="eyepacs", image_size=512)
    config.data.update(mean=(0.37376693, 0.37283142, 0.37173335), std=(0.24538085, 0.24495832, 0.23954594))
    config.scenario.update(base_classes=3, classes_per_task=1, class_order=(0, 1, 2, 3, 4))
    config.augment.update(crop="resized", area=(0.8, 1.2), rotation=180.0, shift=0.05, flip=True)
    config.model.update(backbone="resnet18", weights="timm/resnet18.tv_in1k")
    config.train.update(base_epochs=150, epochs=150, batch_size=128)
    config.method.update(base_backbone_rate=0.01, new_focal=(0.99, 1.0), auxiliary_focal=(0.9, 1.0), top_k=1)
    config.method.update(base_milestones=(50 / 150, 100 / 150), milestones=(10 / 150, 40 / 150, 80 / 150))
    return config
