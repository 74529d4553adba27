from functools import partial

import chex
import jax
import numpy as np
from absl.testing import parameterized

from jcil import losses
from tests.support import golden, relative_error

NAMES = (
    "virtual_class_loss",
    "mixup_virtual_loss",
    "asymmetric_supcon_loss",
    "ird_loss",
    "class_balanced_focal_loss",
    "distillation_loss",
    "margin_ranking_loss",
)
STATIC = ("num_old", "top_k")


class GoldenTest(chex.TestCase):
    @chex.variants(with_jit=True, without_jit=True)
    @parameterized.parameters(*NAMES)
    def test_value_and_gradient_are_the_authors(self, name):
        for inputs, expected in golden(name):
            ((wrt, gradient),) = expected["grad"].items()
            loss = partial(getattr(losses, name), **{key: inputs.pop(key) for key in STATIC if key in inputs})

            def of_first(first, rest, loss=loss, wrt=wrt):
                return loss(**{wrt: first}, **rest)

            value, actual = self.variant(jax.value_and_grad(of_first))(inputs.pop(wrt), inputs)
            assert value.shape == ()
            assert relative_error(value, expected["value"]) < 1e-4
            assert relative_error(actual, gradient) < 1e-4

    def test_mixup_terms(self):
        for inputs, expected in golden("mixup_virtual_loss"):
            wanted = expected["terms"]["virtual"], expected["terms"]["known"]
            np.testing.assert_allclose(losses.mixup_virtual_terms(**inputs), wanted, rtol=1e-4)
