"""The rival methods against the scores that their reference code gives in float64, after the tasks of rivals.py."""

import copy

import jax
import numpy as np
import onnxruntime
import pytest

from jcil import Learner, UserError, load_config
from jcil.data.examples import Examples
from jcil.engine.loop import Monitor
from jcil.methods import METHODS
from tests.methods import rivals
from tests.support import THOROUGH, assert_identical, golden

EXPECTED = {inputs["method"]: np.array(scores) for inputs, scores in golden("rival_scores")}
# Scores say little of an adapter's few steps, so the length of its output layer counts too.
ADAPTER_LENGTHS = {inputs["method"]: length for inputs, length in golden("rival_adapter_length")}


def learn(learner, task, monitor=None, progress=None):
    images, labels = rivals.images(task)
    progress = [] if progress is None else progress
    learner.learn_examples(Examples.of(images, labels), np.unique(labels).tolist(), monitor or Monitor(), progress)


@pytest.mark.parametrize("method", rivals.SETTINGS)
def test_scores_are_the_reference_codes_and_survive_saving_and_export(method, tmp_path):
    learner, probes = Learner(rivals.config(method, tmp_path)), rivals.probes()
    for task in range(3):
        learn(learner, task)
    scores = np.vstack([*learner.model.logits(learner.model.features(Examples.of(probes)))])
    tolerance = {"ranpac": 2e-3, "podnet": 1e-3}.get(method, 1e-4)  # These two magnify rounding.
    assert np.linalg.norm(scores - EXPECTED[method]) < tolerance * np.linalg.norm(scores - scores.mean())
    if method in ADAPTER_LENGTHS:
        length = np.linalg.norm(learner.method.adapters(learner.state)[-1]["up"])
        assert length == pytest.approx(ADAPTER_LENGTHS[method], rel=1e-3)

    learner.save(tmp_path / "model")
    (loaded := Learner.load(tmp_path / "model")).remove(4)
    loaded.export(tmp_path / "out", "onnx")
    (exported,) = onnxruntime.InferenceSession(tmp_path / "out/model.onnx").run(None, {"images": probes})
    np.testing.assert_allclose(exported, jax.nn.softmax(np.delete(scores, 4, axis=1)), atol=1e-3)


@pytest.mark.parametrize(("method", "phase"), [("podnet", 1), ("ewc", 0)])
def test_a_later_phase_resumes_exactly(method, phase, tmp_path):
    class Keeping(Monitor):
        def wants_checkpoint(self):
            return progress[phase].step == 1

        def checkpoint(self, state):
            kept.append((state, copy.deepcopy(progress)))

    learner, progress, kept = Learner(rivals.config(method, tmp_path)), [], []
    learn(learner, 0)
    catalogue = learner.catalogue
    learn(learner, 1, Keeping(), progress)
    unbroken, learner.catalogue, (learner.state, progress) = learner.state, catalogue, kept[0]
    learn(learner, 1, progress=progress)
    assert_identical(learner.state.to_tree(), unbroken.to_tree())


@pytest.mark.parametrize("method", ["wa", "fecam", "der", "podnet", "l2p", "ranpac"][: None if THOROUGH else 2])
def test_a_task_of_known_classes_only(method, tmp_path):
    learner = Learner(rivals.config(method, tmp_path))
    learner.learn(*rivals.images(0))
    before = learner.predict_proba(rivals.probes())
    learner.learn(*rivals.images(0, seed=2))
    after = learner.predict_proba(rivals.probes())
    assert np.isfinite(after).all() and after.shape == before.shape and (after != before).any()


def test_a_network_of_the_wrong_kind_is_refused(tmp_path):
    transformer = rivals.config("l2p", tmp_path)["model.weights"]
    for settings, message in [
        ({"method.name": "podnet", "model.weights": transformer}, "needs a convolutional backbone"),
        ({"method.name": "ease", "model.backbone": "vit_b16"}, "needs model.weights"),
    ]:
        with pytest.raises(UserError, match=message):
            Learner(settings).learn(*rivals.images(0))


def test_a_shipped_class_stands_for_its_name():
    assert {name: load_config({"method.name": kind}).method.name for name, kind in METHODS.items()} == {
        name: name for name in METHODS
    }
