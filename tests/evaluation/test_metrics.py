import numpy as np
import pytest
from sklearn import metrics as sklearn

from jcil.evaluation.evaluator import Evaluator
from jcil.evaluation.metrics import backward_transfer, forgetting, summary, task_metrics


def tally_of(batches, labels, classes, seen):
    evaluator = Evaluator(range(seen), [classes])
    for logits, rows in zip(batches, np.split(labels, np.cumsum([*map(len, batches)])), strict=False):
        evaluator.add(0, logits, rows)
    return evaluator.tallies()[0]


@pytest.mark.parametrize("seed", range(10))
def test_metrics_are_scikit_learns(seed):
    rng, tasks = np.random.default_rng(seed), [np.arange(4), np.arange(4, 6), np.arange(6, 7)]
    labels = [np.r_[classes, rng.choice(classes, rng.integers(5, 60))] for classes in tasks]
    logits = [rng.normal(size=(len(y), 7)) + 1.5 * np.eye(7)[y] for y in labels]
    tallies = [tally_of(np.array_split(z, 3), y, c, 7) for z, y, c in zip(logits, labels, tasks, strict=True)]
    scores = task_metrics(tallies, "abcdefg")

    y, predicted = np.concatenate(labels), np.vstack(logits).argmax(axis=1)
    told_task = np.concatenate([c[0] + z[:, c].argmax(axis=1) for z, c in zip(logits, tasks, strict=True)])
    base, new = (100 * sklearn.accuracy_score(y[rows], predicted[rows]) for rows in (y < 4, y >= 4))
    np.testing.assert_array_equal(np.vstack([t.confusion for t in tallies]), sklearn.confusion_matrix(y, predicted))
    recall = 100 * sklearn.recall_score(y, predicted, average=None)
    assert scores.pop("recall") == pytest.approx(dict(zip("abcdefg", recall, strict=True)))
    assert scores == pytest.approx(
        {
            "accuracy": 100 * sklearn.accuracy_score(y, predicted),
            "balanced_accuracy": 100 * sklearn.balanced_accuracy_score(y, predicted),
            "task_il_accuracy": 100 * sklearn.accuracy_score(y, told_task),
            "base_accuracy": base,
            "new_accuracy": new,
            "harmonic_mean": 2 * base * new / (base + new),
        }
    )


def test_a_class_without_test_images_has_no_recall_and_task_0_no_new_accuracy():
    scores = task_metrics([tally_of([np.eye(3)[[0, 1, 2]]], np.array([0, 2, 2]), np.arange(3), 3)], "abc")
    assert (scores["recall"], scores["balanced_accuracy"]) == ({"a": 100, "c": 50}, 75)
    assert scores["new_accuracy"] is scores["harmonic_mean"] is None


def test_summary():
    matrix = [[80], [90, 70], [60, 50, 40]]
    assert (forgetting(matrix[:1]), forgetting(matrix[:2]), forgetting(matrix)) == (0, -10, 25)
    tasks = [
        {"classes": [name], "accuracy": accuracy, "recall": dict(zip("abc", row, strict=False))}
        for name, accuracy, row in zip("abc", (80, 80, 50), matrix, strict=True)
    ]
    assert summary(tasks, matrix) == {
        "last_accuracy": 50,
        "average_accuracy": 70,
        "forgetting": 25,
        "average_forgetting": 5,
        "backward_transfer": -20,
        "performance_drop": 30,
    }


def test_backward_transfer_is_the_change_since_each_task_was_learned():
    assert backward_transfer([[90], [95, 80], [70, 84, 10]]) == -8
    assert backward_transfer([[90]]) == 0


def test_top5_counts_ties_against_the_model():
    evaluator = Evaluator([*"abcdefg"], [np.arange(7)])
    evaluator.add(0, np.array([-np.arange(7)] * 3 + [np.zeros(7)]), np.array([0, 4, 5, 0]))
    assert evaluator.scores()["top5_accuracy"] == 50
