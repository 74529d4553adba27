"""RanPAC: an adapter from task 0, then ridge regression on random features (McDonnell et al., NeurIPS 2023)."""

from dataclasses import dataclass

from jcil.heads import Head, Ridge
from jcil.methods.adapter_tuning import AdapterTuning
from jcil.options import Natural, later


@dataclass(frozen=True)
class Ranpac(AdapterTuning):
    """The defaults are the paper's for CIFAR-100.

    Attributes:
        random_features: how many random ReLU units expand the features. The head keeps that number squared.
    """

    random_features: Natural = later(10_000, stored=True)

    takes_any_head = True

    def default_head(self) -> Head:
        return Ridge(self.random_features)
