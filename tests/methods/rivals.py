"""Three short tasks for each rival method, such as its reference code can repeat from the same weights.

There is no augmentation or dropout, and an epoch is one batch, so the order of the images does not matter.
"""

import numpy as np

from tests import checkpoints

CLASSES_PER_TASK, SIDE = 3, 32
PLAIN = {"data.image_size": SIDE, "data.mean": [0.0], "data.std": [1.0], "augment.crop": "none"}
PLAIN |= {"train.base_epochs": 3, "train.epochs": 3, "train.batch_size": 128}
_RESNET8A = '{"widths":[16,32,64],"depths":[1,1,1],"stem_widths":[16],"stem_type":"cifar","padded_shortcut":true}'
_RESNET14 = '{"widths":[16,32,64],"depths":[2,2,2],"stem_widths":[16],"stem_type":"cifar"}'
_STEPS = {"method.learning_rate": 1e-3, "method.base_milestones": [2 / 3], "method.milestones": [1 / 3]}
_PYCIL = {"model.backbone": "resnet", "model.architecture": _RESNET8A, **_STEPS}
_ADAPTER = {"method.learning_rate": 3.0, "method.adapter.width": 8, "method.adapter.dropout": 0}
SETTINGS = {
    "lwf": _PYCIL,
    "ewc": _PYCIL | {"method.largest_importance": 0.01, "method.penalty_weight": 1e5},
    "wa": _PYCIL | {"method.buffer_size": 18},
    "der": _PYCIL | {"method.buffer_size": 18},
    "podnet": {"model.backbone": "resnet", "model.architecture": _RESNET14, "method.learning_rate": 1e-3}
    | {"method.buffer_size": 18, "method.balancing_epochs": 2, "method.balancing_rate": 5e-4},
    "ucir": {"model.backbone": "resnet18", "method.memory_per_class": 8, "method.backbone_share": 0.01}
    | _STEPS
    | {"method.learning_rate": 0.01},
    "simplecil": {},
    "aper": _ADAPTER,
    "ranpac": _ADAPTER | {"method.random_features": 40},
    "fecam": _ADAPTER | {"method.shrinkage": 0.01},
    "ease": _ADAPTER,
    "l2p": {"method.pool_size": 4, "method.top_k": 2},
    "coda_prompt": {"method.components": 2},
}


def config(method, folder):
    settings = PLAIN | {"method.name": method} | SETTINGS[method]
    if "model.backbone" in settings:
        return settings
    return settings | {"model.weights": str(checkpoints.write_checkpoint(folder / "weights", "vit"))}


def images(task, count=8, seed=0):
    """Blocks of colour, of which half is the class's own."""
    labels = np.repeat(np.arange(CLASSES_PER_TASK) + task * CLASSES_PER_TASK, count)
    looks = np.random.default_rng(0).integers(128, size=(labels.max() + 1, 4, 4, 3))
    coarse = looks[labels] + np.random.default_rng([1, task, seed]).integers(128, size=(len(labels), 4, 4, 3))
    return coarse.repeat(SIDE // 4, 1).repeat(SIDE // 4, 2).astype(np.uint8), labels


def probes():
    return np.concatenate([images(task, 1, seed=1)[0] for task in (0, 2)])
