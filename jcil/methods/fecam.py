"""FeCAM: an adapter from task 0, then each class's own Mahalanobis distance (Goswami et al., NeurIPS 2023)."""

from dataclasses import dataclass

from jcil.heads import Head, Mahalanobis
from jcil.methods.adapter_tuning import AdapterTuning
from jcil.options import Positive, later


@dataclass(frozen=True)
class Fecam(AdapterTuning):
    """The defaults are PILOT's for CIFAR-100.

    Attributes:
        shrinkage: the amount that is added to each variance.
    """

    shrinkage: Positive = later(100.0)

    takes_any_head = True

    def default_head(self) -> Head:
        return Mahalanobis(self.shrinkage)
