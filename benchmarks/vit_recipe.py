"""Compares RanPAC with recipes of a tenth of its steps, on held-out training images and with a smaller network.

    python -m benchmarks.vit_recipe [TRAINING...] [KEY=VALUE...]

Each way of training the adapter on task 0 is followed by one pass over the images, which all the heads share.
A ridge head comes out the same whether the classes arrive at once or in tasks, but for the choice of its penalty.
"""

import sys
from functools import partial

import numpy as np

from jcil import Learner, load_config
from jcil.data.datasets import read_source
from jcil.data.examples import concatenate
from jcil.data.randomness import generator
from jcil.engine.loop import Monitor
from jcil.heads import Features, Ridge

SMALLER = {"model.weights": "timm/vit_small_patch16_224.augreg_in21k", "scenario.validation": 0.1}
# APER gives the features without the adapter, and then those with it: each stage's class token and mean patch.
ALL_FEATURES = {"method.name": "aper", "head.name": "ridge", "head.pooled_stages": 4}
SHORT = {"train.base_epochs": 2, "method.decay_by_step": True, "method.initial_scale": 16}
TRAININGS = {
    "ranpac": {},
    "sgd_0.03": SHORT | {"method.learning_rate": 0.03},
    "sgd_0.3": SHORT | {"method.learning_rate": 0.3},
    "adamw_0.001": SHORT | {"train.optimizer": "adamw", "method.learning_rate": 0.001},
    "adamw_0.004": SHORT | {"train.optimizer": "adamw", "method.learning_rate": 0.004},
}
HEADS = {
    "class token": [14],
    "two stages": [12, 13, 14, 15],
    "four stages": range(8, 16),
    "two stages, with and without the adapter": [4, 5, 6, 7, 12, 13, 14, 15],
}


def compare(name, overrides):
    learner = Learner(load_config("ranpac_cifar100_vit", SMALLER | ALL_FEATURES | TRAININGS[name] | overrides))
    setup = learner.method.setup
    tasks = setup.scenario.tasks(read_source(setup.data.source, setup.data.dir, setup.seed), setup.seed)
    learner.learn_examples(tasks[0].train, tasks[0].new_classes, Monitor(), [])
    train, held = (concatenate([getattr(task, part) for task in tasks]) for part in ("train", "test"))
    features = [np.vstack([*learner.model.features(each)]).reshape(len(each), 16, -1) for each in (train, held)]
    for title, parts in HEADS.items():
        fitted, scored = (each[:, parts].reshape(len(each), -1) for each in features)
        head, classes = Ridge(10_000), train.labels.max() + 1
        state = head.update(None, Features([fitted], train.labels, 0, classes, partial(generator, 0)))
        accuracy = np.mean(np.argmax(head.scores(state, scored), axis=1) == held.labels)
        print(f"| {name} | {title} | {100 * accuracy:.2f} |", flush=True)


if __name__ == "__main__":
    settings = dict(word.split("=", 1) for word in sys.argv[1:] if "=" in word)
    for training in [word for word in sys.argv[1:] if "=" not in word] or TRAININGS:
        compare(training, settings)
