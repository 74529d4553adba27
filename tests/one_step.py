"""Saves each method's model after one step in each phase, on however many devices this process has."""

import sys

from jcil import Learner
from tests.support import METHODS, pictures, tiny_config

for method in METHODS:
    probe = {"method__probe_epochs": 1, "method__probe_whitening": False} if method == "co2l" else {}
    learner = Learner(tiny_config(method, train__base_epochs=1, train__epochs=1, **probe))
    for classes in ([0, 1], [2]):
        learner.learn(*pictures(classes, count=3))
    learner.save(f"{sys.argv[1]}/{method}")
