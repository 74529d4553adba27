import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jcil import Learner
from jcil.backbones import layers
from jcil.backbones.adapters import LowRank
from jcil.ops import processor, products
from tests import checkpoints
from tests.support import pictures, relative_error


@pytest.mark.parametrize(
    ("product", "exact", "shape"),
    [(products.matmul, jnp.matmul, (2, 32, 8)), (products.matmul_transposed, lambda x, y: x @ y.mT, (2, 8, 32))],
)
def test_a_mixed_product_and_its_gradients_are_float32s_but_for_rounding(product, exact, shape):
    x, y = (np.random.default_rng(0).normal(size=each).astype("f4") for each in [(2, 5, 32), shape])

    def outputs(dot):
        return dot(x, y), *jax.grad(lambda *pair: jnp.square(dot(*pair)).sum(), (0, 1))(x, y)

    for mixed, wanted in zip(outputs(product), outputs(exact), strict=True):
        assert mixed.dtype == np.float32
        assert 1e-4 < relative_error(mixed, wanted) < 2e-2


def test_rounding_is_to_the_nearest():
    x = np.float32(np.random.default_rng(0).normal(size=9999) * np.logspace(-30, 30, 9999))
    np.testing.assert_array_equal(jax.jit(products.to_bfloat16)(x), x.astype(jnp.bfloat16))


def test_an_int8_product_is_close_in_rows_of_any_size():
    x, kernel = (np.random.default_rng(0).normal(size=each).astype("f4") for each in [(4, 64), (64, 8)])
    x *= np.float32([[1e-6], [1], [1e6], [0]])
    product = jax.jit(products.int8_matmul)(x, **products.quantised(kernel))
    assert max(map(relative_error, product[:3], x @ kernel)) < 0.03
    assert not product[3].any()


def test_the_rough_gelu_is_as_close_as_it_says():
    x = np.linspace(-30, 30, 9999, dtype="f4")
    np.testing.assert_allclose(layers.rough_gelu(x), layers.gelu(x), atol=5e-4)


@pytest.fixture
def transformer(tmp_path):
    family = next(name for name in checkpoints.families() if "dinov2" in name)
    weights = checkpoints.write_checkpoint(tmp_path / "weights", family)
    return {"method.name": "probe", "model.weights": str(weights), "data.image_size": 32}


@pytest.mark.parametrize("precision", ["mixed", "int8"])
def test_a_model_learned_on_one_kind_of_processor_predicts_alike_on_another(
    precision, transformer, tmp_path, monkeypatch
):
    def on_processor(is_fast):
        jax.clear_caches()
        monkeypatch.setattr(processor, "has_fast_bfloat16", lambda: is_fast)
        monkeypatch.setattr(processor, "has_fast_int8", lambda: is_fast)

    on_processor(True)
    learner, (images, labels) = Learner(transformer | {"model.precision": precision}), pictures(range(3), 3, 50, 32)
    learner.learn(*pictures(range(3), side=32))
    learner.save(tmp_path / "model")
    rounded = learner.embed(images)
    on_processor(False)
    elsewhere = Learner.load(tmp_path / "model")
    assert 1e-4 < relative_error(rounded, elsewhere.embed(images)) < 0.1
    assert elsewhere.predict(images).tolist() == labels.tolist()


def test_adapters_beside_a_kernel_act_as_if_merged(transformer):
    backbone, rng = Learner(transformer).method.backbone, np.random.default_rng(0)
    (params, stats), images = backbone.init(rng), checkpoints.pattern(32)
    adapters = jax.tree.map(lambda x: rng.normal(0, 0.1, x.shape).astype("f4"), LowRank().grown({}, params, rng))
    beside, merged, plain = (
        jax.jit(backbone.infer)(each, stats, images)
        for each in (backbone.adapted(params, adapters), LowRank.merged(adapters, params), params)
    )
    assert relative_error(beside, merged) < 1e-4 < 0.01 < relative_error(plain, merged)
