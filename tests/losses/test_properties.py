import functools

import jax
import numpy as np
import pytest

from jcil import losses

ALLOWED = np.array([[0, 0, 0, 1, 0, 1], [0, 0, 0, 0, 1, 0], [0, 0, 0, 0, 0, 0]])
COUNTS = np.array([20, 20, 20, 5, 300, 1])
LOSSES = {
    "virtual": lambda x, other, y, mask: losses.virtual_class_loss(x, y % 3, 3, ALLOWED, mask),
    "mixup": lambda x, other, y, mask: losses.mixup_virtual_loss(x, 3, mask),
    "supcon": lambda x, other, y, mask: losses.asymmetric_supcon_loss(x, y, y != 1, 0.5, 0.07, mask),
    "ird": lambda x, other, y, mask: losses.ird_loss(x, other, 0.2, 0.01, mask),
    "focal": lambda x, other, y, mask: losses.class_balanced_focal_loss(x, y, COUNTS, 0.999, 0.5, mask),
    "distillation": lambda x, other, y, mask: losses.distillation_loss(x, other, 2.0, mask),
    "margin": lambda x, other, y, mask: losses.margin_ranking_loss(x, y, 3, 0.4, 2, mask),
    "cross_entropy": lambda x, other, y, mask: losses.cross_entropy_loss(x, y, mask),
}


@pytest.fixture(params=LOSSES)
def loss(request):
    return _compiled(request.param)


@functools.cache
def _compiled(name):
    return jax.jit(jax.value_and_grad(LOSSES[name]))


def batch(seed):
    rng = np.random.default_rng(seed)
    return *rng.normal(size=(2, 12, 6)).astype(np.float32), rng.integers(6, size=12)


def test_padding_changes_nothing(loss):
    for seed in range(10):
        x, other, y = batch(seed)
        mask = np.random.default_rng(seed).permutation(12) < 8
        value, gradient = loss(x[mask], other[mask], y[mask], None)
        x[~mask], other[~mask], y[~mask] = np.nan, np.inf, [-1, 99, 0, 3]
        padded_value, padded_gradient = loss(x, other, y, mask)
        np.testing.assert_allclose(padded_value, value, rtol=1e-5)
        np.testing.assert_allclose(padded_gradient[mask], gradient, rtol=1e-4, atol=1e-5)
        assert not np.asarray(padded_gradient)[~mask].any()


def test_row_order_changes_nothing(loss):
    for seed in range(10):
        columns, order = (*batch(seed), np.arange(12) < 10), np.random.default_rng(seed).permutation(12)
        value, gradient = loss(*columns)
        shuffled_value, shuffled_gradient = loss(*(column[order] for column in columns))
        np.testing.assert_allclose(shuffled_value, value, rtol=1e-5)
        np.testing.assert_allclose(shuffled_gradient, gradient[order], rtol=1e-4, atol=1e-5)


def test_an_empty_mask_gives_zero(loss):
    value, gradient = loss(*batch(0), np.zeros(12, bool))
    assert value == 0
    assert not gradient.any()


@pytest.mark.parametrize(("scale", "rows"), [(1, 1), (1, 6), (1e4, 12), (1e12, 12), (0, 12)])
def test_lone_rows_and_huge_logits_stay_finite(loss, scale, rows):
    # Among the first six rows no label repeats, so no anchor has a positive.
    x, other, _ = batch(0)
    value, gradient = loss(np.float32(scale) * x, np.float32(scale) * other, np.arange(12) % 6, np.arange(12) < rows)
    assert 0 <= value < np.inf
    assert np.isfinite(gradient).all()
