import numpy as np

from jcil.data.sampling import equal_groups, equal_new_classes


def test_equal_groups_draws_a_rare_group_as_often_as_a_common_one():
    groups = np.repeat([0, 3], [5000, 25])
    rows = equal_groups(groups)(np.random.default_rng(0))
    assert len(rows) == 5025
    assert 0.47 < (groups[rows] == 3).mean() < 0.53


def test_equal_new_classes_never_repeats_an_exemplar():
    labels = np.repeat([2, 3, 0, 1], [91, 10, 5, 5])
    rows = equal_new_classes(labels, 2, batch_size=10)(np.random.default_rng(0))
    assert np.bincount(labels[rows]).tolist() == [5, 5, 50, 50]
    assert sorted(rows[labels[rows] < 2]) == list(range(101, 111))


def test_one_new_class_is_seen_once_and_the_short_batch_is_dropped_unless_alone():
    labels, rng = np.repeat([1, 0], [20, 5]), np.random.default_rng(0)
    assert len(set(equal_new_classes(labels, 1, batch_size=8)(rng))) == 24
    assert sorted(equal_new_classes(labels, 1, batch_size=32)(rng)) == list(range(25))
