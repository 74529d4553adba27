"""Training augmentation in JAX, run on the device inside the training step.

`Augmentation` is the whole interface. The stages behind it are written for one image of shape [C, S, S], with
levels in 0..255, and are mapped over the batch. None of them branches or holds a key: each turns `draws`, a
few numbers uniform in [0, 1), into the parameters of arithmetic that is the same for every image.
"""

from jcil.data.augment.pipeline import Augmentation

__all__ = ["Augmentation"]
